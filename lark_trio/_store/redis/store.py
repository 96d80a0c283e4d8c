"""The Redis store's face on Trio. Each method is one call of the script."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from ..._base.errors import InboxError
from ..._base.settings import Limits, Timing
from ..._wire.envelope import TIMER
from ..contract import (
    ITEM_OVERHEAD,
    MAX_OVERDUE,
    MAX_WAITERS,
    SWEEP,
    Commit,
    Committed,
    Profile,
)
from ..operating import Operations
from .coding import Request
from .operating import RedisOperations
from .server import CALL_WAIT, Connection, Server, prefix
from .upgrade import upgrade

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

    @asynccontextmanager
    async def operated(self) -> AsyncIterator[Operations]:
        async with self.opened(""):
            yield RedisOperations(self._connection, self.lease, self._rules)
