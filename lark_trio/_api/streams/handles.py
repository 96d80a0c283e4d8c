"""Finding a stream's card again."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

MAX_REMEMBERED = 2000
#: As long as the platform drops a repeated reply. Later, an answer should be seen to arrive.
REMEMBER_FOR = 3600.0


@dataclass
class Handle:
    """All that it takes to go on in a card."""

    card_id: str
    message_id: str = ""
    sequence: int = 0
    made: float = field(default_factory=time.time)


class Handles:
    """A client's latest cards, by the seed of their streams."""

    def __init__(self) -> None:
        self._by_seed: dict[str, Handle] = {}

    def keep(self, seed: str, handle: Handle) -> None:
        self._by_seed[seed] = handle
        if len(self._by_seed) > MAX_REMEMBERED:
            del self._by_seed[next(iter(self._by_seed))]

    def mark_recalled(self, seed: str) -> None:
        """So that a later run does not look for that card, which nobody can see."""
        self.keep(seed, Handle(card_id=""))

    def take(self, seed: str) -> Handle | None:
        handle = self._by_seed.pop(seed, None)
        return handle if handle and time.time() - handle.made < REMEMBER_FOR else None
