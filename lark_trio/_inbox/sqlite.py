"""Events in the SQLite store."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sized
from contextlib import AbstractAsyncContextManager, closing
from typing import TypeVar

from .._base.settings import Timing
from .sqlite_file import SqliteFile
from .sqlite_shelf import SqliteShelf
from .store import Added, Addition, News, Pending, Record, Room, Update

T = TypeVar("T")

TIDY_INTERVAL = 0.2
PRUNE_BATCH = 5000
REVIVE_BATCH = 1000


class SqliteStore:
    peers = None

    def __init__(self, path: str, timing: Timing) -> None:
        self.name = path
        self._file = SqliteFile(path)
        self.shelf = SqliteShelf(self._file)
        self._window = timing.dedupe_window
        #: The last `seq` that was handed out, and whether no pending event comes after it.
        self._cursor = 0
        self._caught_up = False
        self._tidied = -math.inf

    def serving(self, app: str) -> AbstractAsyncContextManager[None]:
        return self._file.opened(app, "serving")

    def keeping(self, app: str) -> AbstractAsyncContextManager[None]:
        return self._file.opened(app, "keeping")

    def inspecting(self) -> AbstractAsyncContextManager[None]:
        return self._file.opened("", "inspecting")

    async def exchange(
        self, updates: list[Update], additions: list[Addition], room: Room | None
    ) -> News:
        caught_up, self._caught_up = self._caught_up, False  # a commit that fails may have landed
        news = await self._file.run(self._exchange, updates, additions, room, caught_up)
        self._cursor = news.pending[-1].seq if news.pending else self._cursor
        self._caught_up = not news.more
        return news

    async def dead(self) -> list[Record]:
        query = (
            "SELECT app, key, type, payload, failures, starts, error, changed "
            "FROM events JOIN payloads USING (seq) WHERE state = 'dead' ORDER BY seq"
        )
        return await self._file.run(lambda: [Record(*row) for row in self._file.db.execute(query)])

    async def revive(self, record: Record) -> None:
        await self._file.run(self._settle_dead, record, "revived")

    async def purge(self, record: Record) -> None:
        await self._file.run(self._settle_dead, record, "done")

    # The rest blocks, and runs in a thread. It makes few statements: each one gives up the GIL, and
    # then waits for the busy loop to yield it.

    def _exchange(
        self, updates: list[Update], additions: list[Addition], room: Room | None, caught_up: bool
    ) -> News:
        news = News()
        if additions and not self._file.has_space(sum(len(a.payload) + 500 for a in additions)):
            news.added, additions = [Added.FULL] * len(additions), []
        if time.monotonic() - self._tidied > TIDY_INTERVAL:
            self._tidied = time.monotonic()
            self._prune()
            caught_up &= not self._requeue_revived()
        if updates or additions:
            # Only an ack cannot be taken back. An update lost with the power means one more run.
            with self._file.transaction(sync=bool(additions)):
                self._update(updates)
                for some in _slices(additions):
                    self._add(some, news)
        if not caught_up:
            news.pending, news.more = self._read(room) if room else ([], True)
        return news

    def _update(self, updates: list[Update]) -> None:
        alike = defaultdict(list)
        for update in updates:
            alike[update.state, update.failures, update.starts, update.error].append(update.key)
        for values, keys in alike.items():
            for some in _slices(keys):
                self._file.db.execute(
                    "UPDATE events SET state = ?, failures = ?, starts = ?, error = ?, changed = ? "
                    f"WHERE app = ? AND key IN ({_repeat('?', some)}) AND +state = 'pending'",
                    (*values, time.time(), self._file.app, *some),
                )

    def _add(self, additions: list[Addition], news: News) -> None:
        db, app = self._file.db, self._file.app
        rows = db.execute(
            f"SELECT key FROM events WHERE app = ? AND key IN ({_repeat('?', additions)})",
            (app, *(addition.key for addition in additions)),
        )
        known = {key for (key,) in rows.fetchall()}
        news.added += [Added.KNOWN if a.key in known else Added.STORED for a in additions]
        if new := list(enumerate((a for a in additions if a.key not in known), self._next_seq())):
            db.execute(
                "INSERT INTO events (seq, app, key, type, state, changed) "
                "SELECT column1, ?, column2, column3, 'pending', ? "
                f"FROM (VALUES {_repeat('(?, ?, ?)', new)})",
                (app, time.time(), *(field for seq, a in new for field in (seq, a.key, a.type))),
            )
            db.execute(
                f"INSERT INTO payloads VALUES {_repeat('(?, ?)', new)}",
                [field for seq, addition in new for field in (seq, addition.payload)],
            )
            news.pending += [Pending(addition.key, seq) for seq, addition in new]

    def _next_seq(self) -> int:
        """Past the cursor, even if the newest rows have been pruned."""
        ((last,),) = self._file.db.execute("SELECT max(seq) FROM events").fetchall()
        return max(last or 0, self._cursor) + 1

    def _read(self, room: Room) -> tuple[list[Pending], bool]:
        query = (
            "SELECT key, seq, type, payload, failures, starts FROM payloads CROSS JOIN events "
            "USING (seq) WHERE payloads.seq > ? AND app = ? AND state = 'pending' "
            "ORDER BY payloads.seq"
        )
        page: list[Pending] = []
        size = 0
        with closing(self._file.db.execute(query, (self._cursor, self._file.app))) as rows:
            for key, seq, kind, payload, failures, starts in rows:
                if len(page) >= room.events or size >= room.bytes:
                    return page, True
                page.append(Pending(key, seq, "", kind, payload, failures, starts, recovered=True))
                size += len(payload)
        return page, False

    def _prune(self) -> None:
        stale = "SELECT seq FROM events WHERE app = ? AND state = 'done' AND changed < ? LIMIT"
        overdue = (self._file.app, time.time() - self._window)
        if self._file.db.execute(f"{stale} 1", overdue).fetchall():
            batch = PRUNE_BATCH if self._file.has_space(PRUNE_BATCH * 4096) else 50
            with self._file.transaction(sync=False) as db:
                db.execute(f"DELETE FROM events WHERE seq IN ({stale} {batch})", overdue)

    def _requeue_revived(self) -> bool:
        """They go to the back, where the cursor will reach them."""
        query = "SELECT seq FROM events WHERE app = ? AND state = 'revived' ORDER BY +seq LIMIT ?"
        if revived := self._file.db.execute(query, (self._file.app, REVIVE_BATCH)).fetchall():
            with self._file.transaction(sync=False) as db:
                moves = list(enumerate((seq for (seq,) in revived), self._next_seq()))
                db.executemany("UPDATE events SET state = 'pending', seq = ? WHERE seq = ?", moves)
                db.executemany("UPDATE payloads SET seq = ? WHERE seq = ?", moves)
        return bool(revived)

    def _settle_dead(self, record: Record, state: str) -> None:
        with self._file.transaction(sync=True) as db:
            db.execute(
                "UPDATE events SET state = ?, failures = 0, starts = 0, error = '', changed = ? "
                "WHERE app = ? AND key = ? AND state = 'dead'",
                (state, time.time(), record.app, record.key),
            )


def _slices(rows: list[T]) -> Iterator[list[T]]:
    """Few enough for the 999 variables that an older SQLite allows a statement."""
    return (rows[start : start + 330] for start in range(0, len(rows), 330))


def _repeat(placeholder: str, rows: Sized) -> str:
    return ",".join([placeholder] * len(rows))
