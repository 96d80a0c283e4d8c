"""The source of a client that needs no events but its own timers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import trio

from .._base.status import LiveStatus, State


class Nothing:
    def __init__(self, check_login: Callable[[], Awaitable[None]], status: LiveStatus) -> None:
        self._check_login = check_login
        self._status = status
        self._starting = trio.CancelScope()

    async def run(self, on_open: Callable[[], None]) -> None:
        with self._starting:
            await self._check_login()
            self._status.change(State.CONNECTED)
            on_open()

    def halt(self) -> None:
        self._starting.cancel()

    close = halt

    def reconnect(self) -> None:
        """There is no connection to replace."""
