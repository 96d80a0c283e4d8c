"""Putting the clients' clocks forward."""

from __future__ import annotations

from datetime import timedelta
from weakref import WeakSet

import trio

from .._bot.state.scheduling import FURTHEST
from .._bot.state.storable import check_seconds
from .._client.client import BaseClient
from .._client.parts import parts_of


class TimeControls:
    _attached: WeakSet[object]
    _ahead = 0.0

    async def advance(self, seconds: float | timedelta) -> None:
        """Let time pass for timers, schedules, waits, retries and ``ttl``, and for nothing else.

        It holds for every client of this platform, later ones too. It returns once those that are
        serving have accepted the timers that fell due.
        """
        if not 0 <= (step := check_seconds("seconds", seconds)) <= FURTHEST:
            raise ValueError(f"time goes forward, by 100 years at most, and not by {step:g} s")
        bots = [parts_of(client) for client in self._attached if isinstance(client, BaseClient)]
        for parts in bots:  # an engine on another thread may be about to set a retry's time
            if parts.serving is not None:
                await parts.host.engine(trio.lowlevel.checkpoint)
        self._ahead += step
        for client in list(self._attached):
            self._set_clock(client)
        for parts in bots:
            if parts.serving is not None:
                await parts.host.engine(parts.serving.catch_up)

    def _set_clock(self, client: object) -> None:
        parts_of(client).values.clock.ahead = self._ahead
