"""What a stream's writer says, on its way from any thread to its pump on Trio."""

from __future__ import annotations

import threading

import trio

from .answer import Item

#: Characters not yet shown at which a writer waits.
MAX_BEHIND = 200_000


class Inflow:
    """`put` is the writer's, and the rest is for Trio. Most writes need no trip there."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._said: list[Item] = []
        #: Characters that are here, and that the pump has taken and not finished with.
        self._untaken = self._unshown = 0
        self._awaited = False
        self._failure: Exception | None = None
        self._changed = trio.lowlevel.ParkingLot()
        self.closed = False

    def put(self, item: Item) -> bool:
        """Returns whether the writer must now run `hand_over` on Trio."""
        with self._lock:
            if self._failure is not None:
                raise self._failure
            if self.closed:
                raise RuntimeError("this stream has ended: write inside its `async with` block")
            self._said.append(item)
            self._untaken += 1 + len(item if isinstance(item, str) else item.text)
            return self._awaited or self._is_far_behind

    @property
    def _is_far_behind(self) -> bool:
        return self._untaken + self._unshown > MAX_BEHIND

    async def hand_over(self) -> None:
        """Wake the pump, and wait while it is far behind."""
        self._changed.unpark_all()
        await trio.lowlevel.checkpoint()
        while self._is_far_behind and not self.closed:
            await self._changed.park()

    async def wait(self) -> None:
        """Until there is something to take, or there will be no more."""
        while True:
            with self._lock:
                self._awaited = not (self._said or self.closed)
                if not self._awaited:
                    return
            await self._changed.park()

    async def rest_until(self, deadline: float) -> None:
        """Or until there will be no more, so that a long interval does not delay the end."""
        with trio.move_on_at(deadline):
            while not self.closed:
                await self._changed.park()

    def take(self) -> list[Item]:
        with self._lock:
            said, self._said = self._said, []
            self._untaken, self._unshown = 0, self._unshown + self._untaken
        return said

    def note_unshown(self, characters: int) -> None:
        """So many of those taken still count as behind."""
        self._unshown = characters
        self._changed.unpark_all()

    def close(self, failure: Exception | None = None) -> None:
        with self._lock:
            self.closed = True
            self._failure = self._failure or failure
        self._changed.unpark_all()
