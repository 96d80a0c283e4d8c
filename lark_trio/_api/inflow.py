"""The text on its way from a stream's writer, on any thread, to its pump on Trio."""

from __future__ import annotations

import threading

import trio

#: Characters not yet shown at which a writer waits.
MAX_BEHIND = 200_000


class Inflow:
    """`put` is the writer's, and the rest is for Trio. Most writes need no trip there."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._chunks: list[str] = []
        self._behind = 0
        self._awaited = False
        self._failure: Exception | None = None
        self._changed = trio.lowlevel.ParkingLot()
        self.closed = False

    def put(self, chunk: str) -> bool:
        """Returns whether the writer must now run `hand_over` on Trio."""
        with self._lock:
            if self._failure is not None:
                raise self._failure
            if self.closed:
                raise RuntimeError("this stream has ended: write inside its `async with` block")
            self._chunks.append(chunk)
            self._behind += len(chunk)
            return self._awaited or self._behind > MAX_BEHIND

    async def hand_over(self) -> None:
        """Wake the pump, and wait while it is far behind."""
        self._changed.unpark_all()
        await trio.lowlevel.checkpoint()
        while self._behind > MAX_BEHIND and not self.closed:
            await self._changed.park()

    async def wait(self) -> None:
        """Until there is text to take, or there will be no more."""
        while True:
            with self._lock:
                self._awaited = not (self._chunks or self.closed)
                if not self._awaited:
                    return
            await self._changed.park()

    def take(self) -> str:
        with self._lock:
            chunks, self._chunks = self._chunks, []
        return "".join(chunks)

    def done_with(self, characters: int) -> None:
        """So many no longer count as behind."""
        with self._lock:
            self._behind -= characters
        self._changed.unpark_all()

    def close(self, failure: Exception | None = None) -> None:
        with self._lock:
            self.closed = True
            self._failure = self._failure or failure
        self._changed.unpark_all()
