"""Running an event alone, to learn whether it is the one that kills the process."""

from __future__ import annotations

import trio

from .base import Job

#: The longest that others are held back: once to let them finish, once for the suspect's run.
PATIENCE = 30.0

# Bots in one process die together, so their suspects take turns.
_turns = trio.lowlevel.RunVar[trio.Lock]("lark_trio suspects")


class Isolation:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._running: set[Job] = set()
        self._closed = False
        self._opened = trio.lowlevel.ParkingLot()
        self._left = trio.lowlevel.ParkingLot()

    async def enter(self, job: Job, alone: bool) -> None:
        if alone:
            cleared = trio.Event()
            self._nursery.start_soon(self._isolate, job, cleared)
            await cleared.wait()
            return
        while self._closed:
            await self._opened.park()
        self._running.add(job)

    def leave(self, job: Job) -> None:
        self._running.discard(job)
        self._left.unpark_all()

    async def _isolate(self, job: Job, cleared: trio.Event) -> None:
        turn = _turns.get(trio.Lock())
        _turns.set(turn)
        async with turn:
            self._closed = True
            with trio.move_on_after(PATIENCE):
                while self._running:
                    await self._left.park()
            self._running.add(job)
            cleared.set()
            with trio.move_on_after(PATIENCE):
                await self._gone(job)
            self._closed = False
            self._opened.unpark_all()
            await self._gone(job)

    async def _gone(self, job: Job) -> None:
        while job in self._running:
            await self._left.park()
