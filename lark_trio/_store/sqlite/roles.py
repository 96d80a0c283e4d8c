"""Who serves an app from the file: one client for each role. All of this blocks."""

from __future__ import annotations

import sqlite3

from ..contract import Profile
from . import locks
from .file import File


class Roles:
    def __init__(self, file: File) -> None:
        self._file = file
        #: Ours, once we serve.
        self.profile: Profile | None = None
        #: The other roles that have served, as of the last `look`.
        self.others: list[str] = []
        self._lock: sqlite3.Connection | None = None

    def take_over(self, profile: Profile) -> bool:
        """If another client has the role, we hold a second lock, which says that we stand by."""
        path = self._path(profile.role)
        if (lock := locks.acquire(path)) is None:
            self._lock = self._lock or locks.acquire(f"{path}-standby", shared=True)
            return False
        self.close()
        self._lock, self.profile = lock, profile
        with self._file.transaction(sync=False) as db:
            db.execute("INSERT OR IGNORE INTO roles VALUES (?, ?)", (self._file.app, profile.role))
        return True

    def close(self) -> None:
        if self._lock is not None:
            self._lock.close()

    def look(self) -> None:
        assert self.profile is not None
        query = "SELECT role FROM roles WHERE app = ? AND role != ?"
        rows = self._file.db.execute(query, (self._file.app, self.profile.role)).fetchall()
        self.others = [role for (role,) in rows]

    def is_served(self, role: str) -> bool:
        return locks.is_held(self._path(role))

    def has_other_bot(self) -> bool:
        """Whether a client that is not only for timers serves or stands by, besides us."""
        assert self.profile is not None
        path = self._path("")
        return locks.is_held(path if self.profile.role else f"{path}-standby")

    def adopt(self) -> bool:
        """Take the events of any role that we cover and nobody serves. True if there was one."""
        profile, app = self.profile, self._file.app
        assert profile is not None
        left = [r for r in self.others if profile.covers(r) and not self.is_served(r)]
        for role in left:
            with self._file.transaction(sync=False) as db:
                if not self.is_served(role):  # a client that starts now waits for us
                    db.execute("DELETE FROM roles WHERE app = ? AND role = ?", (app, role))
                    db.execute(
                        "UPDATE events SET role = ? WHERE app = ? AND role = ? "
                        "AND state IN ('pending', 'waiting', 'dead')",
                        (profile.role, app, role),
                    )
            self.others.remove(role)
        return bool(left)

    def _path(self, role: str) -> str:
        return locks.lock_path(self._file.path, self._file.app, role)
