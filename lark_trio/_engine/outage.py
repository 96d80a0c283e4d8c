"""Telling an event's own failure from the API's being out of reach, and waiting that out."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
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
        self._starting = trio.CancelScope()
        lines.hold(self._starting)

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

    def note_link(self) -> None:
        """A link is up, so the app's credentials are good."""
        self._starting.cancel()
        self._lines.let_go(self._starting)

    async def watch(self) -> NoReturn:
        """Stored events first wait for a link, or else for the API to answer."""
        with self._starting:
            await self._until_reached(lambda: self._lines.is_anything_held)
        self._lines.let_go(self._starting)
        while True:
            await self._began.wait()
            log.warning("cannot log in or reach the API, so stored events wait until it is back")
            await self._until_reached(lambda: True)
            log.warning("the API is back")
            self._began = trio.Event()
            self._lines.let_go(self)

    async def _until_reached(self, is_worth_asking: Callable[[], bool]) -> None:
        pause = FIRST_PAUSE
        while True:
            await trio.sleep(pause)
            if is_worth_asking():
                if await self._transport.is_reachable():
                    return
                pause = min(2 * pause, LONGEST_PAUSE)
