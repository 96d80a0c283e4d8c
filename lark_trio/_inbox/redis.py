"""The Redis or Valkey store. The logic is in ``lua/``, and ``docs/inbox.rst`` has the format."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import trio

from .._base.errors import InboxError
from .._base.json import Object
from .._base.settings import Limits, Timing
from .._wire.envelope import parse
from .redis_calls import Calls, Server, prefix
from .redis_peers import RedisPeers
from .redis_shelf import RedisShelf
from .redis_upgrade import chat_and_line, scan, upgrade
from .store import Added, Addition, News, Pending, Record, Room, Update

DEAD_PAGE = 200


def _milliseconds(seconds: float) -> int:
    return max(1, int(seconds * 1000))


class RedisStore:
    def __init__(self, url: str, timing: Timing, limits: Limits) -> None:
        self._server = server = Server(url)
        self.name = server.name
        self.shelf = RedisShelf(server)
        self.peers = RedisPeers(server)
        self._calls = Calls(server, 1)
        self._timing = timing
        self._limits = limits
        #: The exchanges that were answered, and the last `seq` that they brought from each desk.
        self._round = 0
        self._cursors: dict[str, str] = {}
        #: The furthest that each cursor has been since its desk became ours.
        self._furthest: dict[str, str] = {}

    @asynccontextmanager
    async def serving(self, app: str) -> AsyncIterator[None]:
        async with self.keeping(app):
            try:
                yield
            finally:  # so that the others need not wait for the lease to run out
                with trio.move_on_after(1, shield=True), suppress(InboxError):
                    await self._calls.script("leave")

    @asynccontextmanager
    async def keeping(self, app: str) -> AsyncIterator[None]:
        async with self._server.opened(app):
            await upgrade(self._calls, self._timing.lease)
            yield

    def inspecting(self) -> AbstractAsyncContextManager[None]:
        return self._server.opened("")

    async def exchange(
        self, updates: list[Update], additions: list[Addition], room: Room | None
    ) -> News:
        limits, pins = self._limits, self.peers.pins
        while True:
            try:
                answer, payloads = await self._calls.script(
                    "exchange",
                    *(addition.payload for addition in additions),
                    additions=[(a.key, a.type, a.chat, a.actor, a.line) for a in additions],
                    updates=updates,
                    room=room,
                    pins=pins.take_changes(),
                    round=self._round,
                    cursors=self._cursors,
                    furthest=self._furthest,
                    lease=_milliseconds(self._timing.lease),
                    window=_milliseconds(self._timing.dedupe_window),
                    limits=(limits.queue_events, limits.queue_bytes, limits.concurrency),
                )
            except BaseException:
                pins.start_over()
                raise
            if not answer.get("start_over"):
                self._round, self._cursors = self._round + 1, dict(answer["cursors"])
                self._furthest = {
                    desk: max(seq, self._furthest.get(desk, seq), key=int)
                    for desk, seq in self._cursors.items()
                }
                return _news(answer, payloads)
            self._round, self._cursors = 0, {}
            pins.start_over()

    async def dead(self) -> list[Record]:
        before, _, after = f"{prefix('*')}dead".partition("*")
        records: list[Record] = []
        for key in sorted(await scan(self._calls, f"{before}*{after}")):
            self._server.app = app = key.removeprefix(before).removesuffix(after)
            first = 0
            while page := await self._dead_page(app, first):
                records += page
                first += len(page)
        return records

    async def revive(self, record: Record) -> None:
        self._server.app = record.app
        await upgrade(self._calls, self._timing.lease)
        event = parse(record.payload)  # a store app's keys, and no others, name the tenant
        chat, line = chat_and_line(record.payload, event is not None and event.key != record.key)
        await self._calls.script("revive", key=record.key, chat=chat, line=line)

    async def purge(self, record: Record) -> None:
        self._server.app = record.app
        window = _milliseconds(self._timing.dedupe_window)
        await self._calls.script("purge", key=record.key, window=window, takes_format_1=True)

    async def _dead_page(self, app: str, first: int) -> list[Record]:
        answer, payloads = await self._calls.script(
            "dead", first=first, last=first + DEAD_PAGE - 1, takes_format_1=True
        )
        rows = zip(answer["records"], payloads, strict=True)
        return [
            Record(app, key, kind, payload, int(failures), 0, error, float(changed))
            for (key, kind, failures, error, changed), payload in rows
        ]


def _news(answer: Object, payloads: list[bytes]) -> News:
    pending, unused = [], iter(payloads)
    for key, seq, line, *rest in answer["pending"]:
        if rest:
            kind, failures, starts, recovered = rest
            rest = [kind, next(unused), int(failures), int(starts), recovered]
        pending.append(Pending(key, int(seq), line, *rest))
    pending.sort(key=lambda event: event.seq)
    return News(
        [Added(verdict) for verdict in answer["added"]],
        pending,
        answer["more"],
        frozenset(answer["lost"]),
        frozenset(answer["blocked"]),
        list(answer["unblocked"]),
    )
