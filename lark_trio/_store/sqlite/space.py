"""The disk under the file. Finishing an event takes space too, so some is claimed ahead.

The file keeps free pages, and its write-ahead log the size that making those gave it. Both are ours
even when another program fills the disk.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import sys
from contextlib import closing

from ..._base.settings import MIB

#: Free pages that are not for new events, and those that are not even for handlers' state.
RESERVE_FROM_EVENTS = MIB // 2
RESERVE_FROM_STATE = MIB // 8
#: What the file grows by, at least and at most, beyond what is needed at once.
SMALLEST_STEP, LARGEST_STEP = MIB // 4, 4 * MIB
#: About so much goes to the log between checkpoints: less once the disk is nearly full.
LOG_BYTES, TIGHT_LOG_BYTES = 8 * MIB, 3 * MIB // 16
#: A checkpoint cuts the log back to this.
LONG_LOG = 16 * MIB


class Space:
    """It blocks, and belongs to the file's thread."""

    def __init__(self, db: sqlite3.Connection, path: str) -> None:
        self._db = db
        self._path = path
        self._page = self._pragma("page_size")
        #: Bytes that are sure to be free, and those that may be in the log.
        self._free = self._logged = 0
        self._is_tight = False

    @property
    def is_roomy(self) -> bool:
        return not self._is_tight

    def has(self, size: int, reserve: int) -> bool:
        """Whether so many more bytes leave `reserve`, growing if need be. Not in a transaction."""
        if self._free < size + reserve:
            self._free = self._bytes("freelist_count")
        if self._free < size + reserve:
            step = min(max(SMALLEST_STEP, self._bytes("page_count") // 4), LARGEST_STEP)
            if not (self._grow(size + reserve + step) or self._grow(size + reserve + self._page)):
                return False
        self._free -= size
        return True

    def note_written(self, size: int) -> None:
        """After a commit. What it deleted is overwritten, which goes through the log as well."""
        self._logged += 6 * self._page + 2 * size
        if self._logged > (TIGHT_LOG_BYTES if self._is_tight else LOG_BYTES):
            self.checkpoint()

    def has_long_log(self) -> bool:
        """A server counts only what it has written itself, so other clients must see to this."""
        return os.path.getsize(f"{self._path}-wal") > LONG_LOG

    def note_failure(self) -> None:
        """The log may have had no room to grow. After a checkpoint it starts from its beginning."""
        self.look()
        self._free = 0
        self.checkpoint()

    def look(self) -> None:
        """Another program may have filled the disk."""
        was_tight = self._is_tight
        self._set_tight(not self._can_grow(LOG_BYTES))
        if self._is_tight and not was_tight:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Under the write lock: before 3.51.3, SQLite can lose pages if a write comes meanwhile."""
        self._logged = 0
        with closing(sqlite3.connect(self._path, timeout=0.1, isolation_level=None)) as guard:
            try:
                guard.execute("BEGIN IMMEDIATE")
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            except sqlite3.OperationalError:
                self._logged = LOG_BYTES  # so that the next commit tries again

    def _grow(self, free: int) -> bool:
        """Until so many bytes are free."""
        self._set_tight(not self._can_grow(4 * free))
        if self._is_tight and not self._can_grow(free):
            return False
        self.checkpoint()
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("INSERT INTO ballast VALUES (zeroblob(?))", (free,))
            db.execute("DELETE FROM ballast")
        self.checkpoint()
        self._free = self._bytes("freelist_count")
        return True

    def _can_grow(self, size: int) -> bool:
        """The new pages go to the log, and from there to the file."""
        if sys.platform != "win32":
            import resource

            limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
            if 0 <= limit < self._bytes("page_count") + size + SMALLEST_STEP:
                return False
        return shutil.disk_usage(os.path.dirname(self._path)).free > 2 * size + SMALLEST_STEP

    def _set_tight(self, is_tight: bool) -> None:
        """Overwriting all that is deleted takes its size in the log."""
        if is_tight != self._is_tight:
            self._is_tight = is_tight
            self._db.execute(f"PRAGMA secure_delete = {'FAST' if is_tight else 'ON'}")

    def _bytes(self, pages: str) -> int:
        return self._pragma(pages) * self._page

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
