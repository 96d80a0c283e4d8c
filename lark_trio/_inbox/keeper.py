"""A client's values, in whichever inbox it has and whether or not it serves."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from .._base.clock import Clock
from .._base.settings import MIB, Settings
from .._base.values import Change, Values
from .shelf import MemoryShelf, Shelf
from .urls import load_store

T = TypeVar("T")

#: For calls from outside the handlers that are under way when the client stops.
CLOSE_WAIT = 5.0
#: Past `Limits.state_bytes`, so that a bot that has used it all can still log in and take clicks.
RESERVE = 8 * MIB


@dataclass
class _Loan:
    """The shelf of a `serve`, and the calls that are using it."""

    shelf: Shelf
    run: trio.lowlevel.TrioToken
    users: int = 0
    unused: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot)


class Keeper(Values):
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.clock = Clock()
        #: Told when a timer that has just been set will fall due. It may be called from any thread.
        self.on_timer: Callable[[float], None] | None = None
        self._settings = settings
        self._memory = MemoryShelf()
        self._loan: _Loan | None = None
        self._locks = WeakValueDictionary[object, trio.Lock]()

    def forget_all(self) -> None:
        """All that is in memory."""
        self._memory = MemoryShelf()

    @asynccontextmanager
    async def using(self, shelf: Shelf) -> AsyncIterator[None]:
        """Outside such a block, each call opens a durable inbox for itself."""
        self._loan = loan = _Loan(shelf, trio.lowlevel.current_trio_token())
        try:
            yield
        finally:
            self._loan = None
            with trio.move_on_after(CLOSE_WAIT, shield=True):
                while loan.users:
                    await loan.unused.park()

    def now(self) -> float:
        return self.clock.now()

    async def get(self, name: str) -> bytes | None:
        return await self._on_shelf(lambda shelf: shelf.read(name, self.now()))

    async def write(self, change: Change) -> bytes | None:
        capacity = self._settings().limits.state_bytes + (RESERVE if change.is_own else 0)
        before = await self._on_shelf(lambda shelf: shelf.write(change, self.now(), capacity))
        if change.due < math.inf and (tell := self.on_timer) is not None:
            tell(change.due)
        return before

    async def due(self, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        return await self._on_shelf(lambda shelf: shelf.due(self.now(), limit))

    def lock(self, name: str) -> trio.Lock:
        return self._locks.setdefault((trio.lowlevel.current_trio_token(), name), trio.Lock())

    async def _on_shelf(self, call: Callable[[Shelf], Awaitable[T]]) -> T:
        loan = self._loan
        if loan is not None and loan.run is trio.lowlevel.current_trio_token():
            loan.users += 1
            try:
                return await call(loan.shelf)
            finally:
                loan.users -= 1
                loan.unused.unpark_all()
        settings = self._settings()
        if (store := await load_store(settings)) is None:
            return await call(self._memory)
        async with store.keeping(settings.app_id):
            return await call(store.shelf)
