"""An operator's questions and changes, for the Redis store. No call of the script takes long."""

from __future__ import annotations

import re
import time
from collections.abc import AsyncIterator
from typing import Any

from ..._base.json import Object
from ..._journal.records import DOUBT
from ..._wire.envelope import parse
from ..operating import CANCELLED, PURGED, UNKNOWN, Search, StoredEvent, StoredValue
from .coding import Answer, moment
from .server import Connection, prefix
from .upgrade import scan, upgrade, whereabouts

#: About so many keys are looked at in one call.
PAGE = 500


class RedisOperations:
    def __init__(self, connection: Connection, lease: float, rules: Object) -> None:
        self._connection = connection
        self._lease = lease
        self._rules = rules

    async def events(self, search: Search) -> list[StoredEvent]:
        found: dict[tuple[str, str], StoredEvent] = {}  # a scan may give a key twice
        for app in await self._apps(search.app, "dead" if search.state == "dead" else "format"):
            async for answer in self._search(app, search):
                for row in answer.fields["events"]:
                    found[app, row["key"]] = _event(app, row, answer)
        return list(found.values())

    async def payload(self, event: StoredEvent) -> bytes:
        return (await self._script(event.app, "payload", key=event.key)).blob(1)

    async def values(self, app: str, prefix: str) -> list[StoredValue]:
        found = {
            StoredValue(each, name, size, float(expires), float(due))
            for each in await self._apps(app, "values")
            async for answer in self._pages(each, "values", pattern=f"{_literal(prefix)}*")
            for name, size, expires, due in answer.fields["values"]
        }
        return [value for value in found if value.expires > time.time()]

    async def revive(self, event: StoredEvent) -> bool:
        payload = await self.payload(event)
        parsed = parse(payload)  # a store app's keys, and no others, name the tenant
        chat, _, line = whereabouts(payload, parsed is not None and parsed.key != event.key)
        return await self._change(event, "revive", chat=chat, line=line, doubt=DOUBT)

    async def purge(self, event: StoredEvent) -> bool:
        return await self._change(event, "purge", reason=PURGED + event.error)

    async def cancel(self, event: StoredEvent) -> bool:
        return await self._change(event, "cancel", reason=CANCELLED)

    async def _apps(self, only: str, having: str) -> list[str]:
        """Those that have such a key, each in today's format."""
        before, _, after = f"{prefix('*')}{having}".partition("*")
        keys = await scan(self._connection, f"{before}{_literal(only) or '*'}{after}")
        apps = sorted(key.removeprefix(before).removesuffix(after) for key in keys)
        for self._connection.server.app in apps:
            await upgrade(self._connection, self._lease)
        return apps

    async def _search(self, app: str, search: Search) -> AsyncIterator[Answer]:
        """By the shortest way that there is to those events."""
        wanted = {"state": search.state or "", "key": search.key, "user": search.user}
        if search.key:
            yield (answer := await self._script(app, "describe", keys=[search.key], **wanted))
            if answer.fields["events"]:
                return
        elif search.state in ("pending", "waiting", "dead"):
            keys = list((await self._script(app, "keys", state=search.state)).fields["keys"])
            for start in range(0, len(keys), PAGE):
                yield await self._script(app, "describe", keys=keys[start : start + PAGE], **wanted)
            return
        ending = f"/{_literal(search.key)}" if search.key else ""
        pattern = f"{_literal(prefix(app))}event:*{ending}"
        async for answer in self._pages(app, "search", pattern=pattern, **wanted):
            yield answer

    async def _pages(self, app: str, op: str, **request: Any) -> AsyncIterator[Answer]:
        cursor = "0"
        while True:
            yield (answer := await self._script(app, op, cursor=cursor, count=PAGE, **request))
            if (cursor := answer.fields["cursor"]) == "0":
                return

    async def _change(self, event: StoredEvent, op: str, **request: Any) -> bool:
        request |= self._rules | {"key": event.key, "now": moment(time.time())}
        return bool((await self._script(event.app, op, **request)).fields["is_made"])

    async def _script(self, app: str, op: str, **request: Any) -> Answer:
        self._connection.server.app = app
        return await self._connection.script(op, **request)


def _event(app: str, row: Object, answer: Answer) -> StoredEvent:
    """An older format knew less, and so does a server that has lost the event's hash."""
    came = float(row.get("came") or row.get("changed") or 0)
    return StoredEvent(
        app=app,
        key=row["key"],
        type=row.get("type") or "",
        state=row["state"],
        chat=row.get("chat") or "",
        user=row.get("user") or "",
        handler=row.get("handler", UNKNOWN) or "",
        failures=int(row.get("failures") or 0),
        starts=int(row.get("starts") or 0),
        error=row.get("error") or "",
        came=came,
        changed=float(row.get("changed") or came),
        seq=int(row.get("seq") or 0),
        waits={name: answer.blob(place) for name, place in row.get("waits", {}).items()},
    )


def _literal(text: str) -> str:
    return re.sub(r"[*?\[\]\\]", r"\\\g<0>", text)
