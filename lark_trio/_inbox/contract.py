"""What every inbox does. The engine calls and awaits it, and it never calls back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

#: Interrupted runs after which an event runs alone, and after which it is set aside.
SUSPECT = 2
GUILTY = 4


@dataclass(eq=False, slots=True)
class Entry:
    """An event as an inbox knows it."""

    key: str
    type: str
    payload: bytes
    #: Failed runs, and runs since the last of those that the process did not survive.
    failures: int = 0
    starts: int = 0

    @property
    def is_suspect(self) -> bool:
        return self.starts >= SUSPECT


class Inbox(Protocol):
    async def finish(self, entries: list[Entry]) -> None:
        """These are done, so a copy of one is a duplicate."""

    async def fail(self, entries: list[Entry], reason: str, for_good: bool) -> float | None:
        """Their run failed. Returns the seconds until the next one, if there is to be one."""
