"""Events, their journals and their waits in the SQLite store. All of this blocks.

It makes few statements: each one gives up the GIL, and then waits for the busy loop to yield it.
Any error ends the whole transaction, so ``OR FAIL`` saves SQLite a journal for each statement.
"""

from __future__ import annotations

import functools
import math
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

from ..contract import MAX_OVERDUE, MAX_WAITERS, Addition, Pending, Room, Update
from ..operating import CANCELLED, TAKEN
from .file import File
from .formats import DONE_AT
from .notes import name_of

T = TypeVar("T")

#: A statement has up to `FEW` variables, or exactly `MANY`, as each size is compiled and kept.
#: Both hold whole rows of 2, 3 and 6 cells. An older SQLite allows 999.
FEW = 990
MANY = 3000 if sqlite3.sqlite_version_info >= (3, 32) else FEW

_UNFINISHED = "+state IN ('pending', 'waiting')"
_LAST_SEQ = "SELECT coalesce(max(seq), 0) FROM events"
_WHOLE = (
    "SELECT key, seq, addresses, origin, type, payload, came, failures, starts, "
    "EXISTS (SELECT 1 FROM journal WHERE app = events.app AND key = events.key) "
    "FROM events CROSS JOIN payloads USING (seq) WHERE app = ? AND role = ?"
)

# These have a place for any number of rows.
_KNOWN = (
    f"{_LAST_SEQ} UNION ALL SELECT EXISTS (SELECT 1 FROM waits WHERE app = ?1) "
    "UNION ALL SELECT key FROM events WHERE app = ?1 AND key IN ({})"
)
_ADD_EVENTS = (
    "INSERT OR FAIL INTO events (app, state, came, changed, seq, role, key, type, chat, user) "
    "SELECT ?1, 'pending', ?2, ?2, * FROM (VALUES {})"
)
_ADD_PAYLOADS = "INSERT OR FAIL INTO payloads (seq, payload, addresses) VALUES {}"
# After a restart, the caller knows neither the last error nor the handler.
_UPDATE = (
    "UPDATE OR FAIL events SET state = ?1, failures = ?2, starts = ?3, "
    "error = coalesce(nullif(?4, ''), error), "
    "handler = CASE WHEN ?5 != '' OR ?1 = 'done' THEN ?5 ELSE handler END, changed = ?6 "
    f"WHERE app = ?7 AND key IN ({{}}) AND {_UNFINISHED}"
)
_VOID = "DELETE FROM journal WHERE app = ? AND key = ? AND name IN ({})"
_RECORD = "REPLACE INTO journal SELECT ?, ?, * FROM (VALUES {})"


class SqliteEvents:
    def __init__(self, file: File) -> None:
        self._cursor, self._app = file.cursor, file.app
        self.role = ""
        #: False only if no wait is stored, which saves looking for any.
        self.may_have_waits = True

    # Writing

    def known(self, keys: Sequence[str]) -> tuple[set[str], int]:
        """Those of one or more that are stored, and `last_seq`.

        It also notices another client's first wait.
        """
        found: set[str] = set()
        for query, some in _statements(_KNOWN, keys):
            (last,), (has_waits,), *rows = self._cursor.execute(query, (self._app, *some))
            found.update(*rows)
            self.may_have_waits |= has_waits == 1
        return found, last

    def last_seq(self) -> int:
        return int(self._cursor.execute(_LAST_SEQ).fetchall()[0][0])

    def add(self, rows: Sequence[tuple[int, str, Addition]], now: float) -> None:
        """Each with its `seq` and its role."""
        events: list[object] = []
        payloads: list[object] = []
        for seq, role, new in rows:
            events += seq, role, new.key, new.type, new.chat, new.user
            payloads += seq, new.payload, "\n".join(new.addresses)
        for query, cells in _statements(_ADD_EVENTS, events, 6):
            self._cursor.execute(query, (self._app, now, *cells))
        for query, cells in _statements(_ADD_PAYLOADS, payloads, 3):
            self._cursor.execute(query, cells)

    def claim_results(self, seqs: Sequence[int]) -> None:
        """Of callbacks that we have stored for another role, and whose acks we owe."""
        rows = [(name_of(self.role), seq) for seq in seqs]
        self._cursor.executemany("UPDATE payloads SET origin = ? WHERE seq = ?", rows)

    def update(self, updates: Sequence[Update], now: float) -> list[str]:
        """Returns the keys of those that have ended already."""
        alike: dict[tuple[str, int, int, str, str], list[str]] = {}
        lost = []
        for update in updates:
            if update.records or update.waits or update.takes or update.asks:
                if not self.is_unfinished(update.key):
                    lost.append(update.key)
                    continue
                self.record(update.key, update.records)
                self._set_waits(update)
                alike["done", 0, 0, "", TAKEN + update.key] = [*update.takes]
            status = update.state, update.failures, update.starts, update.error, update.handler
            alike.setdefault(status, []).append(update.key)
        for values, keys in alike.items():
            for query, some in _statements(_UPDATE, keys):
                self._cursor.execute(query, (*values, now, self._app, *some))
        return lost

    def is_unfinished(self, key: str) -> bool:
        return bool(
            self._rows(f"SELECT 1 FROM events WHERE app = ? AND key = ? AND {_UNFINISHED}", key)
        )

    def record(self, key: str, records: Mapping[str, bytes | None]) -> None:
        void = [name for name, record in records.items() if record is None]
        kept = [cell for pair in records.items() if pair[1] is not None for cell in pair]
        for query, cells in (*_statements(_VOID, void), *_statements(_RECORD, kept, 2)):
            self._rows(query, key, *cells)

    def _set_waits(self, update: Update) -> None:
        for name, wait in update.waits.items():
            self._rows("DELETE FROM waits WHERE app = ? AND key = ? AND name = ?", update.key, name)
            if wait is not None:
                self.may_have_waits = True
                rows = [
                    (self._app, update.key, name, a, wait.deadline) for a in wait.addresses or [""]
                ]
                self._cursor.executemany("INSERT INTO waits VALUES (?, ?, ?, ?, ?)", rows)

    def requeue(self, app: str, key: str, role: str | None = None) -> None:
        """To the back, where a cursor will reach it. With no `role`, it keeps its own."""
        where, seq = "WHERE app = ? AND key = ?", next_seq(self.last_seq())
        self._cursor.execute(
            f"UPDATE payloads SET seq = ? WHERE seq = (SELECT seq FROM events {where})",
            (seq, app, key),
        )
        self._cursor.execute(
            f"UPDATE events SET seq = ?, state = 'pending', role = coalesce(?, role) {where}",
            (seq, role, app, key),
        )

    def prune(self, before: float, limit: int) -> None:
        self._rows(
            "DELETE FROM events WHERE seq IN "
            f"(SELECT seq FROM events WHERE app = ? AND state = 'done' AND {DONE_AT} < ? LIMIT ?)",
            *(before, limit),
        )

    # Reading

    def first_done(self, now: float) -> float:
        """When the first of those that are kept was done. If none is, none will be before `now`."""
        query = f"SELECT changed FROM events WHERE app = ? AND state = 'done' ORDER BY {DONE_AT}"
        return min([now, *(changed for (changed,) in self._rows(f"{query} LIMIT 1"))])

    def read(self, cursor: int, room: Room) -> tuple[list[Pending], bool]:
        """The pending events after `cursor`, and whether there are more."""
        query = (
            f"{_WHOLE} AND state = 'pending' AND {DONE_AT} = 0 AND events.seq > ? "
            "ORDER BY events.seq"
        )
        page: list[Pending] = []
        size = 0
        with closing(
            self._cursor.connection.execute(query, (self._app, self.role, cursor))
        ) as rows:
            for row in rows:
                if len(page) >= room.events or size >= room.bytes:
                    return page, True
                page.append(event := self._whole(*row))
                size += len(event.payload) + sum(len(record) for _, record in event.journal)
        return page, False

    def fetch(self, keys: Sequence[str]) -> list[Pending]:
        query = f"{_WHOLE} AND key = ? AND {_UNFINISHED}"
        return [self._whole(*row) for key in keys for row in self._rows(query, self.role, key)]

    def waiters(self, addresses: Sequence[str]) -> list[tuple[str, str]]:
        """The key and the role of each event with a wait there, newest first."""
        query = (
            "SELECT key, role FROM waits CROSS JOIN events USING (app, key) "
            f"WHERE app = ? AND address = ? ORDER BY waits.rowid DESC LIMIT {MAX_WAITERS}"
        )
        return [row for address in addresses for row in self._rows(query, address)]

    def overdue(self, now: float) -> tuple[list[str], float]:
        """Our events with a wait past its deadline, and the earliest deadline to come."""
        keys = self._rows(
            "SELECT key FROM waits CROSS JOIN events USING (app, key) "
            f"WHERE app = ? AND deadline <= ? AND role = ? ORDER BY deadline LIMIT {MAX_OVERDUE}",
            *(now, self.role),
        )
        ((later,),) = self._rows(
            "SELECT min(deadline) FROM waits WHERE app = ? AND deadline > ?", now
        )
        return [key for (key,) in keys], math.inf if later is None else later

    def cancelled(self) -> list[str]:
        """The keys of those whose wait an operator has ended."""
        query = "SELECT key FROM events WHERE app = ? AND state = 'dead' AND error = ?"
        return [key for (key,) in self._rows(query, CANCELLED)]

    def count_waiting(self) -> int:
        self.may_have_waits = bool(self._rows("SELECT 1 FROM waits WHERE app = ? LIMIT 1"))
        return int(
            self._rows("SELECT count(*) FROM events WHERE app = ? AND state = 'waiting'")[0][0]
        )

    def _whole(self, key: str, seq: int, addresses: str, origin: str, *rest: Any) -> Pending:
        *fields, has_journal = rest
        query = "SELECT name, record FROM journal WHERE app = ? AND key = ?"
        found = self.waiters(addresses.split("\n")) if addresses and self.may_have_waits else ()
        waiters = [waiter for waiter, role in found if role == self.role]
        fields.append(self._rows(query, key) if has_journal else ())
        fields.append("" if origin == name_of(self.role) else origin)
        return Pending(key, seq, waiters, True, "", *fields)

    def _rows(self, query: str, *args: object) -> list[Any]:
        """For a statement whose first variable is the app."""
        return self._cursor.execute(query, (self._app, *args)).fetchall()


def next_seq(last: int) -> int:
    """It follows the clock, so that it passes any cursor even if the newest rows were pruned."""
    return max(last + 1, time.time_ns() // 1000)


def _statements(form: str, cells: Sequence[T], columns: int = 1) -> list[tuple[str, Sequence[T]]]:
    """As many as it takes, each with its share of whole rows."""
    if len(cells) <= FEW:
        return [(_filled(form, len(cells), columns), cells)] if cells else []
    size = MANY if len(cells) >= MANY else FEW
    return [(_filled(form, size, columns), cells[:size]), *_statements(form, cells[size:], columns)]


@functools.lru_cache(maxsize=64)
def _filled(form: str, cells: int, columns: int) -> str:
    row = "?" if columns == 1 else f"({','.join('?' * columns)})"
    return form.format(",".join([row] * (cells // columns)))
