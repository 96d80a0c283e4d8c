"""Values and logs in the SQLite store. All of this blocks."""

from __future__ import annotations

import math

from ..._base.errors import InboxError
from ..._base.settings import Limits, Timing
from ..._base.values import Append, Call, Change, Due, Last, Names, Read, Tally
from ..contract import ITEM_OVERHEAD, SWEEP, capacity, state_full
from ..rules import Kept, changed, size_of
from .file import File
from .formats import DONE_AT


class SqliteValues:
    def __init__(self, file: File, limits: Limits, timing: Timing) -> None:
        self._file, self._db, self._app = file, file.db, file.app
        self._limits = limits
        self._log_age = timing.log_age

    def answer(self, call: Call, now: float) -> list[bytes] | InboxError:
        match call:
            case Read(name):
                return [kept.value] if (kept := self._read(name, now)) else []
            case Names(prefix):
                return self._column(
                    "SELECT CAST(name AS BLOB) FROM kept WHERE app = ? AND name >= ? AND name < ? "
                    "AND (expires IS NULL OR expires > ?)",
                    *(prefix, prefix + "\U0010ffff" * 2, now),
                )
            case Change():
                return self._change(call, now)
            case Due(limit):
                rows = self._db.execute(
                    "SELECT CAST(name AS BLOB), value FROM kept WHERE app = ? AND due <= ? "
                    "ORDER BY due LIMIT ?",
                    (self._app, now, limit),
                ).fetchall()
                return [repr(self.next_timer(now)).encode(), *(cell for r in rows for cell in r)]
            case Append():
                return self._append(call, now)
            case Last(name, limit):
                return self._column(
                    "SELECT item FROM logs WHERE app = ? AND name = ? AND added > ? "
                    "ORDER BY id DESC LIMIT ?",
                    *(name, now - self._log_age, limit),
                )[::-1]
            case Tally():
                return self._tally()
        return [self._file.own_key()]

    def next_timer(self, after: float) -> float:
        query = "SELECT min(due) FROM kept WHERE app = ? AND due > ?"
        ((due,),) = self._db.execute(query, (self._app, after)).fetchall()
        return math.inf if due is None else due

    def next_cut(self, now: float) -> float:
        """No item of a log is too old before then."""
        query = "SELECT added FROM logs WHERE app = ? ORDER BY id LIMIT 1"
        oldest = self._db.execute(query, (self._app,)).fetchall()
        return min([now, *(added for (added,) in oldest)]) + self._log_age

    def cut_logs(self, now: float) -> None:
        excess = self._size("log_sizes") - self._limits.log_bytes
        query = "SELECT id, added, size FROM logs WHERE app = ? ORDER BY id"
        last, rows = 0, self._db.execute(query, (self._app,))
        for count, (row, added, size) in enumerate(rows):
            if excess <= 0 and (added > now - self._log_age or count >= SWEEP):
                break
            last, excess = row, excess - size
        rows.close()
        if last:
            self._db.execute("DELETE FROM logs WHERE app = ? AND id <= ?", (self._app, last))

    def _tally(self) -> list[bytes]:
        def of(state: str, time: str, order: str) -> tuple[int, float]:
            these = f"FROM events WHERE app = :app AND state = '{state}' AND {DONE_AT} = 0"
            query = f"SELECT count(*), (SELECT {time} {these} ORDER BY {order} LIMIT 1) {these}"
            ((count, since),) = self._db.execute(query, {"app": self._app}).fetchall()
            return count, since if count else math.inf

        return Tally.answer(
            of("pending", "came", "seq"),
            of("waiting", "came", "seq"),
            of("dead", "changed", "changed"),
        )

    def _read(self, name: str, now: float) -> Kept | None:
        query = "SELECT value, expires, due FROM kept WHERE app = ? AND name = ?"
        for value, *times in self._db.execute(query, (self._app, name)).fetchall():
            kept = Kept(value, *(math.inf if time is None else time for time in times))
            if kept.expires > now:
                return kept
        return None

    def _change(self, change: Change, now: float) -> list[bytes] | InboxError:
        name, before = change.name, self._read(change.name, now)
        if change.applies_to(before.value if before else None):
            after = changed(change, before, now)
            self._sweep(now)
            if (growth := size_of(name, after) - size_of(name, before)) > 0:
                while self._size("kept_sizes") + growth > capacity(change, self._limits):
                    if not self._sweep(now):
                        return state_full(self._limits)
            self._db.execute("DELETE FROM kept WHERE app = ? AND name = ?", (self._app, name))
            if after is not None:
                times = [time if time < math.inf else None for time in after[1:]]
                self._db.execute(
                    "INSERT INTO kept VALUES (?, ?, ?, ?, ?, ?)",
                    (self._app, name, *times, size_of(name, after), after.value),
                )
        return [before.value] if before else []

    def _append(self, call: Append, now: float) -> list[bytes]:
        if call.clears:
            self._db.execute("DELETE FROM logs WHERE app = ? AND name = ?", (self._app, call.name))
        overhead = len(call.name) + ITEM_OVERHEAD
        self._db.executemany(
            "INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?)",
            [(self._app, call.name, now, len(item) + overhead, item) for item in call.items],
        )
        self.cut_logs(now)
        return []

    def _size(self, table: str) -> int:
        rows = self._db.execute(f"SELECT size FROM {table} WHERE app = ?", (self._app,))
        return sum(size for (size,) in rows)

    def _sweep(self, now: float) -> int:
        return self._db.execute(
            "DELETE FROM kept WHERE rowid IN "
            f"(SELECT rowid FROM kept WHERE app = ? AND expires <= ? LIMIT {SWEEP})",
            (self._app, now),
        ).rowcount

    def _column(self, query: str, *args: object) -> list[bytes]:
        return [cell for (cell,) in self._db.execute(query, (self._app, *args)).fetchall()]
