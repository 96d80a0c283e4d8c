"""Running an event alone, to learn whether it is the one that kills the process."""

from __future__ import annotations

from collections.abc import Collection

import trio

from .lines import Lines

#: The longest that others are held back: once to let them finish, once for the suspect's run.
PATIENCE = 30.0

# Bots in one process die together, so their suspects take turns.
_one_suspect = trio.lowlevel.RunVar[trio.Semaphore]("lark_trio suspects")


class Isolation:
    """It holds back new turns of stored events, and nothing else: no callback, no dialogue."""

    def __init__(self, lines: Lines, at_work: Collection[object]) -> None:
        self._lines = lines
        self._at_work = at_work
        self._all_done = trio.lowlevel.ParkingLot()
        self._suspect: object = None

    async def clear_the_way(self, suspect: object) -> None:
        """Until `suspect` can run alone. `leave` must follow."""
        _one_suspect.set(turn := _one_suspect.get(trio.Semaphore(1)))
        await turn.acquire()
        self._suspect = suspect
        self._lines.hold(self)
        with trio.move_on_after(PATIENCE):
            while self._at_work:
                await self._all_done.park()
        self._lines.hold(self, PATIENCE)

    def leave(self, run: object) -> None:
        """It is no longer at work."""
        if self._suspect is not None and not self._at_work:
            self._all_done.unpark()
        if run is self._suspect:
            self._suspect = None
            self._lines.let_go(self)
            _one_suspect.get().release()
