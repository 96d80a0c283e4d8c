"""Voice and video that a bot can send."""

from __future__ import annotations

import io
import math
import os
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .writing import Image


_OPUS = 'audio/ogg; codecs="opus"'
#: The brands of MP4's container that are for sound only, and QuickTime's.
_NOT_VIDEO = (b"M4A ", b"M4B ", b"qt  ")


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
    #: Its length in seconds. Without it, it is read from the file.
    duration: float | None = None

    def __post_init__(self) -> None:
        _check(self.source, self.duration)


@dataclass(frozen=True)
class Video:
    """A video to upload and send: MP4 bytes, or a path. `duration` is in seconds."""

    #: The MP4 bytes, or the path of a file that holds them.
    source: bytes | str | os.PathLike[str] = field(repr=False)
    _: KW_ONLY
    #: Its length in seconds. Without it, it is read from the file.
    duration: float | None = None
    #: The picture that is shown until it plays: an `Image`, its bytes, or a path.
    cover: Image | bytes | str | os.PathLike[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check(self.source, self.duration)


def seconds_of(item: Audio | Video, data: bytes) -> float | None:
    """How long `item`, whose content is `data`, plays. Raises `ValueError` for a wrong format."""
    from tinytag import TinyTag, TinyTagException

    try:
        found = TinyTag.get(file_obj=io.BytesIO(data), tags=False)
    except TinyTagException:
        found = TinyTag()
    kind = found.mime_type or ""
    if isinstance(item, Audio) and kind != _OPUS:
        raise ValueError(
            "a voice message must be Opus, in Ogg: convert it, as with `ffmpeg -i in.m4a -c:a "
            "libopus out.opus`, or send it as a File"
        )
    is_mp4 = "/mp4" in kind and found.duration is not None and data[8:12] not in _NOT_VIDEO
    if isinstance(item, Video) and not is_mp4:
        raise ValueError(
            "a video must be MP4: convert it, as with `ffmpeg -i in.mov out.mp4`, or send it as a "
            "File"
        )
    # An MP4 that was written as a stream says that it lasts no time.
    return (found.duration or None) if item.duration is None else item.duration
