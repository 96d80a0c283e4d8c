"""What the blocking classes share."""

from __future__ import annotations

from typing import TypeVar

from .._bridge.blocking import Blocking

#: Long enough to sit out a limit by the minute.
TIMEOUT = 90.0

Self = TypeVar("Self", bound="Face")


class Face:
    _blocking: Blocking

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """End its thread and connections now, and not when it is dropped. It can be used again."""
        self._blocking.close()
