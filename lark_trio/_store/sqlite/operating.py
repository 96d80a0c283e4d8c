"""An operator's questions and changes, for the SQLite store."""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from ..._journal.records import DOUBT
from ..operating import CANCELLED, PURGED, Search, StoredEvent, StoredValue
from .events import SqliteEvents
from .file import File

T = TypeVar("T")

_THIS = "app = :app AND key = :key"


class InThread(Protocol):
    async def __call__(self, fn: Callable[[], T], /) -> T: ...


class SqliteOperations:
    """A reader holds up no bot, so a search can afford to do without an index."""

    def __init__(self, file: File, in_thread: InThread) -> None:
        self._file = file
        self._in_thread = in_thread

    async def events(self, search: Search) -> list[StoredEvent]:
        conditions = {
            "app": "app = :app",
            "state": "state = :state",
            "key": "(key = :key OR substr(key, -length(:key) - 1) = '/' || :key)",
            "user": "user = :user",
        }
        given = search._asdict()
        where = " AND ".join(sql for name, sql in conditions.items() if given[name]) or "1"
        rows = await self._rows(
            "SELECT app, key, type, state, chat, user, handler, failures, starts, error, came, "
            "changed, seq, name, record FROM events LEFT JOIN waits USING (app, key) "
            f"LEFT JOIN journal USING (app, key, name) WHERE {where}",
            given,
        )
        found: dict[tuple[Any, ...], dict[str, bytes]] = {}
        for *columns, name, record in rows:
            found.setdefault(tuple(columns), {}).update({name: record} if record else {})
        return [replace(StoredEvent(*columns), waits=waits) for columns, waits in found.items()]

    async def payload(self, event: StoredEvent) -> bytes:
        query = f"SELECT payload FROM events CROSS JOIN payloads USING (seq) WHERE {_THIS}"
        return b"".join(payload for (payload,) in await self._rows(query, vars(event)))

    async def values(self, app: str, prefix: str) -> list[StoredValue]:
        rows = await self._rows(
            "SELECT app, name, length(value), coalesce(expires, :never), coalesce(due, :never) "
            "FROM kept WHERE :app IN ('', app) AND substr(name, 1, length(:prefix)) = :prefix "
            "AND coalesce(expires, :never) > :now",
            {"app": app, "prefix": prefix, "never": math.inf, "now": time.time()},
        )
        return [StoredValue(*row) for row in rows]

    async def revive(self, event: StoredEvent) -> bool:
        def requeue(db: sqlite3.Connection) -> None:
            query = "DELETE FROM journal WHERE app = ? AND key = ? AND substr(name, 1, 1) = ?"
            db.execute(query, (event.app, event.key, DOUBT))
            SqliteEvents(self._file).requeue(event.app, event.key)

        changes = "state = 'pending', failures = 0, starts = 0, error = ''"
        return await self._change(event, "dead", changes, requeue)

    async def purge(self, event: StoredEvent) -> bool:
        return await self._change(event, "dead", "state = 'done', error = :purged || error")

    async def cancel(self, event: StoredEvent) -> bool:
        return await self._change(event, "waiting", "state = 'dead', error = :cancelled")

    async def _rows(self, query: str, names: dict[str, Any]) -> list[Any]:
        return await self._in_thread(lambda: self._file.db.execute(query, names).fetchall())

    async def _change(
        self,
        event: StoredEvent,
        before: str,
        changes: str,
        then: Callable[[sqlite3.Connection], None] = lambda db: None,
    ) -> bool:
        query = f"UPDATE events SET {changes}, changed = :now WHERE {_THIS} AND state = :before"
        names = {"before": before, "now": time.time(), "purged": PURGED, "cancelled": CANCELLED}

        def change() -> bool:
            with self._file.transaction(sync=True) as db:
                if is_made := bool(db.execute(query, vars(event) | names).rowcount):
                    then(db)
            return is_made

        return await self._in_thread(change)
