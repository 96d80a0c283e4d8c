"""The SQLite store. ``docs/inbox.rst`` describes the format."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sized
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TypeVar

import trio

from .._base.errors import InboxError
from .._base.settings import Timing
from .store import Addition, Record, Update

T = TypeVar("T")

APPLICATION_ID = 0x4C6B5472  # "LkTr"
FORMAT = 1
BUSY_WAIT = 2.0
PRUNE_BATCH = 20_000

_SCHEMA = (
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        app TEXT NOT NULL,
        key TEXT NOT NULL,
        type TEXT NOT NULL,
        state TEXT NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0,
        starts INTEGER NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        changed REAL NOT NULL,
        UNIQUE (app, key))""",
    "CREATE INDEX events_by_state ON events (app, state, changed)",
    "CREATE TABLE payloads (seq INTEGER PRIMARY KEY, payload BLOB NOT NULL)",
    """CREATE TRIGGER drop_payload AFTER UPDATE OF state ON events WHEN new.state = 'done'
        BEGIN DELETE FROM payloads WHERE seq = new.seq; END""",
    f"PRAGMA user_version = {FORMAT}",
)
_RECORDS = (
    "SELECT app, key, type, payload, failures, starts, error, changed "
    "FROM events JOIN payloads USING (seq)"
)


class SqliteStore:
    _db: sqlite3.Connection

    def __init__(self, path: str, timing: Timing) -> None:
        self.name = path
        self._window = timing.dedupe_window
        self._app = ""
        # Its own, so that commits do not queue behind handlers' threads.
        self._thread = trio.CapacityLimiter(1)
        self._connections: list[sqlite3.Connection] = []

    def serving(self, app: str) -> AbstractAsyncContextManager[None]:
        self._app = app
        return self._opened(serving=True)

    def inspecting(self) -> AbstractAsyncContextManager[None]:
        return self._opened(serving=False)

    async def write(
        self, updates: list[Update], additions: list[Addition]
    ) -> tuple[list[bool], list[bool]]:
        return [True] * len(updates), await self._run(self._write, updates, additions)

    async def claim(self, room: int, own_too: bool) -> list[Record]:
        return await self._run(self._claim, room, own_too)

    async def dead(self) -> list[Record]:
        return await self._run(self._select, "state = 'dead' ORDER BY seq")

    async def revive(self, record: Record) -> None:
        await self._run(self._settle_dead, record, "revived")

    async def purge(self, record: Record) -> None:
        await self._run(self._settle_dead, record, "done")

    @asynccontextmanager
    async def _opened(self, serving: bool) -> AsyncIterator[None]:
        try:
            await self._run(self._open, serving)
            yield
        finally:
            with trio.CancelScope(shield=True):
                await self._run(self._close)

    async def _run(self, fn: Callable[..., T], *args: object) -> T:
        try:
            return await trio.to_thread.run_sync(fn, *args, limiter=self._thread)
        except (sqlite3.Error, OSError) as error:
            raise InboxError(
                f"the inbox {self.name} failed ({error}): check its folder, the disk's free space "
                "and who else has it open"
            ) from None

    # The rest blocks, and runs in a thread.

    def _connect(self, path: str, timeout: float) -> sqlite3.Connection:
        db = sqlite3.connect(
            path,
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=16,
        )
        self._connections.append(db)
        return db

    def _close(self) -> None:
        while self._connections:
            self._connections.pop().close()

    def _open(self, serving: bool) -> None:
        path = Path(os.path.realpath(self.name))
        if path.is_file() and path.stat().st_size:
            self._check_ours(path)
        elif not serving:
            raise InboxError(f"there is no inbox at {self.name}: name it with --inbox")
        elif not path.exists():
            path.touch(0o600)  # it will hold what users wrote
        if serving:
            self._lock(path)
        db = self._db = self._connect(str(path), BUSY_WAIT)
        if not self._version():
            _when_free(self._create)
        db.execute("PRAGMA fullfsync = ON")  # macOS needs it to reach the disk
        db.execute("PRAGMA journal_size_limit = 16777216")

    def _check_ours(self, path: Path) -> None:
        """An immutable connection takes no lock and writes nothing, whatever the file is."""
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
            try:
                # Lets the header be read while a checkpoint is still growing the file.
                db.execute("PRAGMA writable_schema = ON")
                found = db.execute("PRAGMA application_id").fetchone()[0]
            except sqlite3.DatabaseError:
                found = None
        if found != APPLICATION_ID:
            raise InboxError(
                f"{self.name} is not a lark-trio inbox, and was left untouched: name another file"
            )

    def _lock(self, path: Path) -> None:
        """Hold an empty database beside the inbox. The system frees it when the process dies."""
        digest = hashlib.sha256(self._app.encode()).hexdigest()[:12]
        try:
            lock = self._connect(f"{path}-lock-{digest}", 0.2)
            lock.execute("PRAGMA journal_mode = MEMORY")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            raise InboxError(
                f"another client of {self._app} is serving from {self.name}: stop it first, or "
                "use a Redis inbox for replicas"
            ) from None

    def _version(self) -> int:
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise InboxError(
                f"{self.name} has format {version}, and this lark-trio knows {FORMAT} at most: "
                "upgrade lark-trio"
            )
        return version

    def _create(self) -> None:
        # Marked before WAL is on, so that the mark is in the main file from its first page.
        self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self._db.execute("PRAGMA journal_mode = WAL")
        with self._transaction(sync=True) as db:
            if not self._version():
                for statement in _SCHEMA:
                    db.execute(statement)

    @contextmanager
    def _transaction(self, sync: bool) -> Iterator[sqlite3.Connection]:
        """Without `sync` it survives the process's death, but perhaps not the machine's."""
        self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _write(self, updates: list[Update], additions: list[Addition]) -> list[bool]:
        """In few statements: each one gives up the GIL, and waits for the busy loop to yield it."""
        now = time.time()
        alike = defaultdict(list)
        for update in {update.key: update for update in updates}.values():
            alike[update[1:]].append(update.key)
        # Only an ack cannot be taken back. An update lost with the power means one more run.
        with self._transaction(sync=bool(additions)) as db:
            for values, keys in alike.items():
                for some in _slices(keys):
                    db.execute(
                        "UPDATE events SET state = ?, failures = ?, starts = ?, error = ?, "
                        f"changed = ? WHERE app = ? AND key IN ({_repeat('?', some)})",
                        (*values, now, self._app, *some),
                    )
            return [ours for some in _slices(additions) for ours in self._add(some, now)]

    def _add(self, additions: list[Addition], now: float) -> list[bool]:
        db = self._db
        known = dict(
            db.execute(
                "SELECT key, state FROM events "
                f"WHERE app = ? AND key IN ({_repeat('?', additions)})",
                (self._app, *(addition.key for addition in additions)),
            )
        )
        if new := [addition for addition in additions if addition.key not in known]:
            last = db.execute(
                "INSERT INTO events (app, key, type, state, changed) "
                "SELECT ?, column1, column2, 'pending', ? "
                f"FROM (VALUES {_repeat('(?, ?)', new)})",
                (self._app, now, *(field for row in new for field in row[:2])),
            ).lastrowid
            assert last is not None
            numbered = enumerate((row.payload for row in new), last - len(new) + 1)
            db.execute(
                f"INSERT INTO payloads VALUES {_repeat('(?, ?)', new)}",
                [field for row in numbered for field in row],
            )
        return [known.get(addition.key, "pending") == "pending" for addition in additions]

    def _claim(self, room: int, own_too: bool) -> list[Record]:
        overdue = (self._app, time.time() - self._window)
        stale = "SELECT seq FROM events WHERE app = ? AND state = 'done' AND changed < ? LIMIT"
        records = self._select(
            "app = ? AND state = 'revived' ORDER BY seq LIMIT ?", self._app, room
        )
        if records or self._db.execute(f"{stale} 1", overdue).fetchall():
            with self._transaction(sync=False) as db:
                db.execute(f"DELETE FROM events WHERE seq IN ({stale} {PRUNE_BATCH})", overdue)
                db.executemany(
                    "UPDATE events SET state = 'pending' WHERE app = ? AND key = ?",
                    [(record.app, record.key) for record in records],
                )
        if own_too:  # all of them: they fitted the queue when they were accepted
            return self._select("app = ? AND state = 'pending' ORDER BY seq", self._app)
        return records

    def _select(self, where: str, *args: object) -> list[Record]:
        return [Record(*row) for row in self._db.execute(f"{_RECORDS} WHERE {where}", args)]

    def _settle_dead(self, record: Record, state: str) -> None:
        with self._transaction(sync=True) as db:
            db.execute(
                "UPDATE events SET state = ?, failures = 0, starts = 0, error = '', changed = ? "
                "WHERE app = ? AND key = ? AND state = 'dead'",
                (state, time.time(), record.app, record.key),
            )


def _slices(rows: list[T]) -> Iterator[list[T]]:
    """Few enough for the 999 variables that an older SQLite allows a statement."""
    return (rows[start : start + 400] for start in range(0, len(rows), 400))


def _repeat(placeholder: str, rows: Sized) -> str:
    return ",".join([placeholder] * len(rows))


def _when_free(fn: Callable[[], None]) -> None:
    """Switching to WAL does not wait for a lock by itself, and bots may start together."""
    for tries_left in range(40, -1, -1):
        try:
            return fn()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or not tries_left:
                raise
            time.sleep(0.05)
