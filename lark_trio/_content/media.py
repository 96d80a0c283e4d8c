"""Voice and video that a bot can send."""

from __future__ import annotations

import math
import os
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .writing import Image


def _check(source: object, duration: object) -> None:
    if not isinstance(source, bytes | bytearray | str | os.PathLike):
        raise TypeError(f"the source must be bytes or a path, not {type(source).__name__}")
    if duration is None:
        return
    if isinstance(duration, bool) or not isinstance(duration, int | float):
        raise TypeError(f"duration must be a number of seconds, not {type(duration).__name__}")
    if not 0 <= duration < math.inf:
        raise ValueError(f"duration must be 0 or more seconds, not {duration!r}")


@dataclass(frozen=True)
class Audio:
    """A voice message to upload and send: Opus bytes, or a path. `duration` is in seconds."""

    #: The Opus bytes, or the path of a file that holds them.
    source: bytes | str | os.PathLike[str] = field(repr=False)
    _: KW_ONLY
    #: Its length in seconds. Without it, the chat shows none.
    duration: float | None = None

    def __post_init__(self) -> None:
        _check(self.source, self.duration)


@dataclass(frozen=True)
class Video:
    """A video to upload and send: MP4 bytes, or a path. `duration` is in seconds."""

    #: The MP4 bytes, or the path of a file that holds them.
    source: bytes | str | os.PathLike[str] = field(repr=False)
    _: KW_ONLY
    #: Its length in seconds. Without it, the chat shows none.
    duration: float | None = None
    #: The picture that is shown until it plays: an `Image`, its bytes, or a path.
    cover: Image | bytes | str | os.PathLike[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check(self.source, self.duration)
