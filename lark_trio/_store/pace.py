"""How much one commit may hold. Nothing here waits."""

from __future__ import annotations

from .._base.settings import MIB

MAX_ROWS = 1000
MAX_BYTES = 8 * MIB
#: A commit that took longer is no reason to try a larger one.
QUICK = 1.0


class Pace:
    """A commit may fail for its size alone, on a slow link or a full disk. The next is smaller."""

    def __init__(self) -> None:
        self.rows, self.bytes = MAX_ROWS, MAX_BYTES

    @property
    def is_reduced(self) -> bool:
        return self.rows < MAX_ROWS or self.bytes < MAX_BYTES

    def note_failure(self) -> None:
        self.rows, self.bytes = max(1, self.rows // 4), max(4096, self.bytes // 4)

    def note_success(self, seconds: float) -> None:
        if seconds < QUICK:
            self.rows, self.bytes = min(MAX_ROWS, 2 * self.rows), min(MAX_BYTES, 2 * self.bytes)
