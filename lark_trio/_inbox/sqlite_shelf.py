"""Values in the SQLite store."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

import trio

from .._base.values import Change
from .shelf import SWEEP, Kept, changed, shelf_full, size_of
from .sqlite_file import SqliteFile

T = TypeVar("T")


class SqliteShelf:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        #: Only one call at a time queues for the file, so an ack never waits behind many.
        self._turn = trio.Lock()

    async def read(self, name: str, now: float) -> bytes | None:
        kept = await self._run(self._read, name, now)
        return kept.value if kept else None

    async def write(self, change: Change, now: float, capacity: int) -> bytes | None:
        return await self._run(self._write, change, now, capacity)

    async def due(self, now: float, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        return await self._run(self._due, now, limit)

    async def _run(self, fn: Callable[..., T], *args: object) -> T:
        async with self._turn:
            return await self._file.run(fn, *args)

    # The rest blocks, and runs in a thread.

    def _read(self, name: str, now: float) -> Kept | None:
        rows = self._file.db.execute(
            "SELECT value, expires, due FROM kept WHERE app = ? AND name = ?",
            (self._file.app, name),
        ).fetchall()
        for value, *times in rows:
            kept = Kept(value, *(math.inf if time is None else time for time in times))
            if kept.expires > now:
                return kept
        return None

    def _write(self, change: Change, now: float, capacity: int) -> bytes | None:
        app, name = self._file.app, change.name
        with self._file.transaction(sync=True) as db:
            before = self._read(name, now)
            if (after := changed(change, before, now)) is not before:
                db.execute("DELETE FROM kept WHERE app = ? AND name = ?", (app, name))
                self._sweep(now)
            if after is not before and after is not None:
                size = size_of(name, after.value)
                if before is None or len(after.value) > len(before.value):
                    while self._size() + size > capacity:
                        if not self._sweep(now):
                            raise shelf_full(capacity)
                times = [time if time < math.inf else None for time in after[1:]]
                db.execute(
                    "INSERT INTO kept VALUES (?, ?, ?, ?, ?, ?)",
                    (app, name, *times, size, after.value),
                )
        return before.value if before else None

    def _due(self, now: float, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        db, app = self._file.db, self._file.app
        found = db.execute(
            "SELECT name, value FROM kept WHERE app = ? AND due <= ? ORDER BY due LIMIT ?",
            (app, now, limit),
        ).fetchall()
        ((next_time,),) = db.execute(
            "SELECT min(due) FROM kept WHERE app = ? AND due > ?", (app, now)
        ).fetchall()
        return found, math.inf if next_time is None else next_time

    def _size(self) -> int:
        rows = self._file.db.execute("SELECT size FROM kept_sizes WHERE app = ?", (self._file.app,))
        return sum(size for (size,) in rows)

    def _sweep(self, now: float) -> int:
        return self._file.db.execute(
            "DELETE FROM kept WHERE rowid IN "
            f"(SELECT rowid FROM kept WHERE app = ? AND expires <= ? LIMIT {SWEEP})",
            (self._file.app, now),
        ).rowcount
