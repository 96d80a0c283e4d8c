"""Running an event alone, to learn whether it is the one that kills the process."""

from __future__ import annotations

import trio

from .lines import Lines

#: The longest that others are held back: once to let them finish, once for the suspect's run.
PATIENCE = 30.0

# Bots in one process die together, so their suspects take turns.
_one_suspect = trio.lowlevel.RunVar[trio.Semaphore]("lark_trio suspects")


class Isolation:
    """It holds back new turns of stored events, and nothing else: no callback, no dialogue."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._working: set[object] = set()
        self._all_done = trio.lowlevel.ParkingLot()
        self._suspect: object = None

    async def clear_the_way(self, suspect: object) -> None:
        """Until `suspect` can run alone. `leave` must follow."""
        _one_suspect.set(turn := _one_suspect.get(trio.Semaphore(1)))
        await turn.acquire()
        self._suspect = suspect
        self._lines.hold(self)
        with trio.move_on_after(PATIENCE):
            while self._working:
                await self._all_done.park()
        self._lines.hold(self, PATIENCE)

    def enter(self, run: object) -> None:
        self._working.add(run)

    def leave(self, run: object) -> None:
        """It has ended, or rests."""
        self._working.discard(run)
        if not self._working:
            self._all_done.unpark()
        if run is self._suspect:
            self._suspect = None
            self._lines.let_go(self)
            _one_suspect.get().release()
