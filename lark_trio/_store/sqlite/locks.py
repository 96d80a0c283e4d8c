"""Locks on empty databases beside the inbox. The system frees one when its process dies."""

from __future__ import annotations

import glob
import hashlib
import sqlite3
from contextlib import closing


def lock_path(inbox: str, app: str, role: str = "") -> str:
    name = f"{app}\n{role}" if role else app
    return f"{inbox}-lock-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def all_locks(inbox: str) -> list[str]:
    return glob.glob(f"{glob.escape(inbox)}-lock-*")


def acquire(path: str, shared: bool = False, wait: float = 0.1) -> sqlite3.Connection | None:
    """Held until it is closed. None if somebody else has it."""
    lock = sqlite3.connect(path, timeout=wait, isolation_level=None)
    try:
        lock.execute("PRAGMA journal_mode = MEMORY")
        lock.execute("BEGIN" if shared else "BEGIN EXCLUSIVE")
        lock.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except sqlite3.OperationalError as error:
        lock.close()
        if "locked" not in str(error):
            raise
        return None
    return lock


def is_held(path: str) -> bool:
    if (lock := acquire(path, wait=0)) is None:
        return True
    with closing(lock):
        return False
