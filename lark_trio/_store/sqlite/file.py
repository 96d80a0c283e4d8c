"""The SQLite inbox as a file: opening it, upgrading it, and its key. All of this blocks."""

from __future__ import annotations

import os
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ..._base.errors import InboxError
from . import locks
from .formats import FORMAT, STEPS
from .space import LONG_LOG, Space

APPLICATION_ID = 0x4C6B5472  # "LkTr"
BUSY_WAIT = 2.0
#: Of a new file. A lone event changes four pages, and each is written whole.
PAGE_SIZE = 2048


class File:
    """It is open from when it is made until `close`."""

    def __init__(self, name: str, app: str) -> None:
        self.name, self.app = name, app
        self.path = os.path.realpath(name)
        if os.path.isfile(self.path) and os.path.getsize(self.path):
            if not is_inbox(self.path):
                raise InboxError(
                    f"{name} is not a lark-trio inbox, and was left untouched: name another file"
                )
        elif not app:
            raise InboxError(f"there is no inbox at {name}: name it with --inbox")
        elif not os.path.exists(self.path):
            Path(self.path).touch(0o600)  # it will hold what users wrote
        self.db = db = sqlite3.connect(
            self.path,
            timeout=BUSY_WAIT,
            isolation_level=None,
            cached_statements=64,
            check_same_thread=False,  # `Thread` lets one at a time use it
        )
        #: For statements that are run to their end at once, which saves making one for each.
        self.cursor = db.cursor()
        self._syncs: bool | None = None
        try:
            db.execute("PRAGMA secure_delete = ON")
            if self._version() < FORMAT:
                _when_free(self._upgrade)
            self.space = Space(db, self.path)
            db.execute("PRAGMA fullfsync = ON")  # macOS needs it to reach the disk
            db.execute(f"PRAGMA journal_size_limit = {LONG_LOG}")
            db.execute("PRAGMA wal_autocheckpoint = 0")
        except BaseException:
            db.close()
            raise

    def close(self, has_served: bool) -> None:
        """The log holds what was deleted. A server empties it, and so does the last connection."""
        with closing(self.db), suppress(sqlite3.Error, OSError):
            if has_served or self.space.has_long_log():
                self.db.execute("PRAGMA busy_timeout = 200")
                self.space.checkpoint()
            if has_served:
                self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def transaction(self, sync: bool) -> sqlite3.Connection:
        """For a `with`. Without `sync` it survives the process, but perhaps not the machine."""
        if sync != self._syncs:
            self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync
        self.cursor.execute("BEGIN IMMEDIATE")
        return self.db

    def own_key(self) -> bytes:
        """In a file of its own, so that a copy of the inbox gives nobody its users' tokens."""
        path = Path(f"{self.path}-key")
        if not path.exists():
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}-") as draft:
                draft.write(secrets.token_hex(32).encode())
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # of two that race, the first wins
                    os.link(draft.name, path)
        return path.read_bytes().strip()

    def _version(self) -> int:
        if (version := int(self.db.execute("PRAGMA user_version").fetchone()[0])) > FORMAT:
            raise InboxError(
                f"{self.name} has format {version}, and this lark-trio knows {FORMAT} at most: "
                "upgrade lark-trio"
            )
        return version

    def _upgrade(self) -> None:
        """In one transaction, so that a crash leaves the old format whole."""
        if not self._version():
            self.db.execute(f"PRAGMA page_size = {PAGE_SIZE}")
            # Marked before WAL is on, so that the mark is in the main file from its first page.
            self.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.db.execute("PRAGMA journal_mode = WAL")
        with ExitStack() as held, self.transaction(sync=True) as db:
            version = self._version()
            for other in locks.all_locks(self.path) if 0 < version < FORMAT else ():
                if (lock := locks.acquire(other)) is None:
                    raise InboxError(
                        f"an older lark-trio is serving from {self.name}, which was left as it is: "
                        "stop every bot that uses this file, then start them on the new release"
                    )
                held.enter_context(closing(lock))
            for step in (step for steps in STEPS[version:] for step in steps):
                db.execute(step) if isinstance(step, str) else step(db)
            db.execute(f"PRAGMA user_version = {FORMAT}")


def holds(path: str, app: str) -> bool:
    """Whether there is an inbox at `path` that this app has used, in any format."""
    if not os.path.isfile(path) or not is_inbox(path := os.path.realpath(path)):
        return False
    if os.path.exists(locks.lock_path(path, app)):
        return True
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_WAIT)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            return any(
                db.execute(f"SELECT 1 FROM {table} WHERE app = ?", (app,)).fetchone()
                for table in tables & {"events", "kept", "logs", "roles"}
            )
    except sqlite3.Error as error:
        raise InboxError(f"cannot tell whether {path} is this app's inbox: {error}") from None


def is_inbox(path: str) -> bool:
    """An immutable connection takes no lock and writes nothing, whatever the file is."""
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as db:
        try:
            # Lets the header be read while a checkpoint is still growing the file.
            db.execute("PRAGMA writable_schema = ON")
            return bool(db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)
        except sqlite3.DatabaseError:
            return False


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
