"""The Redis store's face on Trio. Each method is one call of the script."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from ..._base.errors import InboxError
from ..._base.settings import Limits, Timing
from ..._journal.records import DOUBT
from ..._wire.envelope import TIMER, parse
from ..contract import (
    ITEM_OVERHEAD,
    MAX_OVERDUE,
    MAX_WAITERS,
    SWEEP,
    Commit,
    Committed,
    Dead,
    Profile,
)
from .coding import Request, moment
from .server import CALL_WAIT, Connection, Server, prefix
from .upgrade import scan, upgrade, whereabouts

DEAD_PAGE = 200
#: How long the server holds a read of the bell, in milliseconds.
LISTEN_WAIT = int(CALL_WAIT * 400)


def _milliseconds(seconds: float) -> int:
    return max(1, int(seconds * 1000))


class RedisStore:
    is_durable = True

    def __init__(self, url: str, timing: Timing, limits: Limits) -> None:
        self._server = server = Server(url)
        self.name = server.name
        self.lease = timing.lease
        #: A commit also renews the lease.
        self.heartbeat = min(1.0, timing.lease / 4)
        self._connection, self._listening = Connection(server), Connection(server)
        self._limits = limits
        self._rules = {
            "lease": _milliseconds(timing.lease),
            "window": _milliseconds(timing.dedupe_window),
            "limits": (limits.queue_events, limits.queue_bytes, limits.concurrency),
            "logs": (limits.log_bytes, timing.log_age, ITEM_OVERHEAD),
            "sweep": SWEEP,
            "max_waiters": MAX_WAITERS,
            "max_overdue": MAX_OVERDUE,
        }
        self._profile: Profile | None = None
        #: The commits that were answered, and the last `seq` that they brought from each partition.
        self._round = 0
        self._cursors: dict[str, str] = {}
        self._last_ring = b"0"

    @asynccontextmanager
    async def opened(self, app: str) -> AsyncIterator[None]:
        async with self._server.opened(app):
            if app:
                await upgrade(self._connection, self.lease)
            try:
                yield
            finally:
                if self._profile is not None:  # so that the others need not wait for its lease
                    with trio.move_on_after(1, shield=True), suppress(InboxError):
                        await self._connection.script("leave")

    async def take_over(self, profile: Profile) -> bool:
        self._profile = profile
        return True

    def start_over(self) -> None:
        self._cursors = {}

    async def commit(self, commit: Commit) -> Committed:
        request = Request(commit, self._limits)
        blobs, fields = request.blobs, request.fields | self._rules
        if self._profile is None:
            answer = await self._connection.script("calls", *blobs, **fields)
            return Committed(answer.to_calls(self.name, self._limits))
        types, role, version = self._profile
        fields["profile"] = {"role": role, "version": version, "stopping": commit.is_stopping}
        fields["types"] = {kind: True for kind in types if kind.startswith(TIMER)}
        while True:
            answer = await self._connection.script(
                "commit", *blobs, **fields, round=self._round, cursors=self._cursors
            )
            if "cursors" in answer.fields:
                self._round, self._cursors = self._round + 1, dict(answer.fields["cursors"])
                return answer.to_commit(self.name, self._limits)
            self._round, self._cursors = 0, {}
            if "dismissed" in answer.fields:
                return Committed(was_dismissed=True)

    async def wait_for_news(self) -> None:
        """While it fails, the heartbeat's commits bring the news."""
        bell = f"{prefix(self._server.app)}bell:{self._server.me}"
        while True:
            try:
                rings = await self._listening.command(
                    lambda client: client.xread({bell: self._last_ring}, block=LISTEN_WAIT)
                )
            except InboxError:
                await trio.sleep(self.heartbeat)
                continue
            for entries in (rings or {}).values():
                self._last_ring = entries[-1].identifier
                return

    async def dead(self) -> list[Dead]:
        before, _, after = f"{prefix('*')}dead".partition("*")
        found: list[Dead] = []
        for key in sorted(await scan(self._connection, f"{before}*{after}")):
            self._server.app = app = key.removeprefix(before).removesuffix(after)
            await upgrade(self._connection, self.lease)
            first = 0
            while page := await self._dead_page(app, first):
                found += page
                first += len(page)
        return found

    async def revive(self, event: Dead) -> None:
        self._server.app = event.app
        parsed = parse(event.payload)  # a store app's keys, and no others, name the tenant
        chat, _, line = whereabouts(event.payload, parsed is not None and parsed.key != event.key)
        await self._connection.script("revive", key=event.key, chat=chat, line=line, doubt=DOUBT)

    async def purge(self, event: Dead) -> None:
        self._server.app = event.app
        await self._connection.script(
            "purge", key=event.key, now=moment(time.time()), **self._rules
        )

    async def _dead_page(self, app: str, first: int) -> list[Dead]:
        answer = await self._connection.script("dead", first=first, last=first + DEAD_PAGE - 1)
        return [
            Dead(app, key, kind, answer.blob(payload), int(failures), error, float(changed))
            for key, kind, payload, failures, error, changed in answer.fields["dead"]
        ]
