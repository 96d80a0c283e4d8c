"""The SQLite inbox as a file: opening, locking, its schema and its upgrade, and the disk under it.

``docs/inbox.rst`` describes the format. Only `run` and `opened` are for Trio's thread.
"""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import trio

from .._base.errors import InboxError
from .._base.settings import MIB

T = TypeVar("T")
Purpose = Literal["serving", "keeping", "inspecting"]

APPLICATION_ID = 0x4C6B5472  # "LkTr"
BUSY_WAIT = 2.0
#: Finishing an event takes disk space too, so the last of it is not for new ones.
RESERVE = 2 * MIB
#: With less than this free, the log is kept short.
TIGHT = 32 * MIB

#: The statements that make each format of the one before.
_FORMATS = (
    (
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
    ),
    (
        """CREATE TABLE kept (
        app TEXT NOT NULL,
        name TEXT NOT NULL,
        expires REAL,
        due REAL,
        size INTEGER NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (app, name))""",
        "CREATE INDEX kept_by_expiry ON kept (app, expires) WHERE expires NOT NULL",
        "CREATE INDEX kept_by_due ON kept (app, due) WHERE due NOT NULL",
        "CREATE TABLE kept_sizes (app TEXT PRIMARY KEY, size INTEGER NOT NULL)",
        """CREATE TRIGGER count_kept AFTER INSERT ON kept BEGIN
        INSERT OR IGNORE INTO kept_sizes VALUES (new.app, 0);
        UPDATE kept_sizes SET size = size + new.size WHERE app = new.app; END""",
        """CREATE TRIGGER uncount_kept AFTER DELETE ON kept
        BEGIN UPDATE kept_sizes SET size = size - old.size WHERE app = old.app; END""",
    ),
)
FORMAT = len(_FORMATS)


class SqliteFile:
    db: sqlite3.Connection
    _path: Path

    def __init__(self, name: str) -> None:
        self.name = name
        self.app = ""
        # Its own, so that commits do not queue behind handlers' threads.
        self._thread = trio.CapacityLimiter(1)
        self._connections = ExitStack()
        self._is_tight = False

    @asynccontextmanager
    async def opened(self, app: str, purpose: Purpose) -> AsyncIterator[None]:
        self.app = app
        try:
            await self.run(self._open, purpose)
            yield
        finally:
            with trio.CancelScope(shield=True):
                await self.run(self._connections.close)

    async def run(self, fn: Callable[..., T], *args: object) -> T:
        try:
            return await trio.to_thread.run_sync(fn, *args, limiter=self._thread)
        except (sqlite3.Error, OSError) as error:
            raise InboxError(
                f"the inbox {self.name} failed ({error}): check its folder, the disk's free space "
                "and who else has it open"
            ) from None

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[sqlite3.Connection]:
        """Without `sync` it survives the process's death, but perhaps not the machine's."""
        self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        with self.db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def has_space(self, size: int) -> bool:
        """Whether so many more bytes leave the `RESERVE`. They go to the log, then to the file."""
        is_tight = shutil.disk_usage(self._path.parent).free < TIGHT + 3 * size
        if is_tight != self._is_tight:
            self._is_tight = is_tight
            self.db.execute(f"PRAGMA wal_autocheckpoint = {32 if is_tight else 1000}")
        if not is_tight:
            return True
        self.db.execute("PRAGMA wal_checkpoint")
        pages, page_size = self._pragma("freelist_count"), self._pragma("page_size")
        log = Path(f"{self._path}-wal").stat().st_size  # which is now written again from its start
        needed = max(0, 2 * size + RESERVE // 2 - log) + max(0, 2 * size - pages * page_size)
        return not needed or shutil.disk_usage(self._path.parent).free > needed + RESERVE // 2

    def _open(self, purpose: Purpose) -> None:
        path = self._path = Path(os.path.realpath(self.name))
        if path.is_file() and path.stat().st_size:
            self._check_ours()
        elif purpose == "inspecting":
            raise InboxError(f"there is no inbox at {self.name}: name it with --inbox")
        elif not path.exists():
            path.touch(0o600)  # it will hold what users wrote
        db = self.db = self._connections.enter_context(closing(_connect(str(path), BUSY_WAIT)))
        # An operator's commands work on format 1 as it is, beside a bot of that release.
        if self._version() < (1 if purpose == "inspecting" else FORMAT):
            _when_free(self._upgrade)
        if purpose == "serving":
            digest = hashlib.sha256(self.app.encode()).hexdigest()[:12]
            if not _lock(f"{path}-lock-{digest}", self._connections):
                raise InboxError(
                    f"another client of {self.app} is serving from {self.name}: stop it first, or "
                    "use a Redis inbox for replicas"
                )
        db.execute("PRAGMA fullfsync = ON")  # macOS needs it to reach the disk
        db.execute("PRAGMA journal_size_limit = 16777216")
        db.execute("PRAGMA secure_delete = FAST")  # or deleting a payload takes its size in the log
        if purpose == "serving":
            self.has_space(0)

    def _check_ours(self) -> None:
        """An immutable connection takes no lock and writes nothing, whatever the file is."""
        with closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as db:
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

    def _pragma(self, name: str) -> int:
        return int(self.db.execute(f"PRAGMA {name}").fetchone()[0])

    def _version(self) -> int:
        if (version := self._pragma("user_version")) > FORMAT:
            raise InboxError(
                f"{self.name} has format {version}, and this lark-trio knows {FORMAT} at most: "
                "upgrade lark-trio"
            )
        return version

    def _upgrade(self) -> None:
        """In one transaction, so that a crash leaves the old format whole."""
        if not self._version():
            # Marked before WAL is on, so that the mark is in the main file from its first page.
            self.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.db.execute("PRAGMA journal_mode = WAL")
        with ExitStack() as locks, self.transaction(sync=True) as db:
            version = self._version()
            others = glob.glob(f"{glob.escape(str(self._path))}-lock-*")
            if 0 < version < FORMAT and not all(_lock(other, locks) for other in others):
                raise InboxError(
                    f"an older lark-trio is serving from {self.name}, which was left as it is: "
                    "stop every bot that uses this file, then start them on the new release"
                )
            for statements in _FORMATS[version:]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT}")


def _connect(path: str, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=timeout, isolation_level=None, check_same_thread=False, cached_statements=32
    )


def _lock(path: str, holder: ExitStack) -> bool:
    """Hold an empty database beside the inbox. The system frees it when the process dies."""
    lock = holder.enter_context(closing(_connect(path, 0.2)))
    try:
        lock.execute("PRAGMA journal_mode = MEMORY")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if "locked" not in str(error):
            raise
        return False
    return True


def _when_free(fn: Callable[[], None]) -> None:
    """Switching to WAL does not wait for a lock by itself, and bots may start together."""
    deadline = time.monotonic() + 2 * BUSY_WAIT
    while True:
        try:
            return fn()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
