"""Acks have a deadline and handlers have none, so a burst is acknowledged before it is handled."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NoReturn

import trio

from .._base.source import Reply
from .shared import Shared
from .supply import Supply

#: So many events within this time are a burst, unless the handlers have caught up meanwhile.
BURST, BURST_TIME = 100, 0.1
#: The longest that one holds handlers back.
LONGEST_HOLD = 10.0


class Bursts:
    def __init__(self, shared: Shared, supply: Supply) -> None:
        self._lines, self._backlog = shared.lines, shared.backlog
        self._supply = supply
        self._count, self._began = 0, -math.inf
        self._tell, self._bursts = trio.open_memory_channel[Reply](1)

    def note(self, reply: Reply) -> None:
        """An event has come whose ack waits for nothing but the store."""
        if self._backlog.count == 1:
            self._count, self._began = 0, reply.arrived
        self._count += 1
        if self._count == BURST:
            if reply.arrived - self._began < BURST_TIME:
                with suppress(trio.WouldBlock):
                    self._tell.send_nowait(reply)
            self._count, self._began = 0, reply.arrived

    async def put_acks_first(self) -> NoReturn:
        while True:
            reply = await self._bursts.receive()
            self._lines.hold(self, LONGEST_HOLD)
            await self._supply.wait_until(lambda: len(self._supply.unstored) < BURST)
            await reply.sent()
            self._lines.hold(self, BURST_TIME)  # more may be on their way
