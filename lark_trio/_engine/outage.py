"""Telling an event's own failure from the API's being out of reach, and waiting that out."""

from __future__ import annotations

import itertools
import logging
import math
from typing import NoReturn

import trio

from .._api.answers import may_be_outage
from .._api.transport import Transport
from .._base.tasks import causes
from .lines import Lines

log = logging.getLogger("lark_trio.handlers")

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 5.0


class Outage:
    def __init__(self, transport: Transport, lines: Lines) -> None:
        self._transport = transport
        self._lines = lines
        self._began = trio.Event()
        self._probing = trio.Lock()
        self._last_reached = -math.inf

    async def explains(self, error: BaseException) -> bool:
        """Whether the API as a whole is to blame. If so, stored events wait from now on."""
        if not any(map(may_be_outage, causes(error))):
            return False
        failed = trio.current_time()
        async with self._probing:  # events that fail together share one probe
            if not self._began.is_set() and self._last_reached <= failed:
                if self._transport.is_logged_in and await self._transport.is_reachable():
                    self._last_reached = trio.current_time()
                else:
                    self._lines.hold(self)
                    self._began.set()
        return self._began.is_set()

    async def watch(self) -> NoReturn:
        while True:
            await self._began.wait()
            log.warning("cannot log in or reach the API, so stored events wait until it is back")
            for tries in itertools.count():
                await trio.sleep(min(FIRST_PAUSE * 2 ** min(tries, 10), LONGEST_PAUSE))
                if await self._transport.is_reachable():
                    break
            log.warning("the API is back")
            self._began = trio.Event()
            self._lines.let_go(self)
