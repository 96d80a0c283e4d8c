"""Small values that last as long as the client's inbox does."""

from __future__ import annotations

import enum
import math
from typing import Literal, NamedTuple, Protocol

import trio


class Special(enum.Enum):
    ANY = "whatever the value is"
    SAME = "the expiry that it has"


class Change(NamedTuple):
    name: str
    #: None deletes it.
    value: bytes | None
    #: The seconds for which it lasts.
    ttl: float | Literal[Special.SAME] = math.inf
    #: Of a timer: when it falls due, in seconds since the epoch.
    due: float = math.inf
    #: Nothing changes unless the value is this. That is atomic, across replicas too.
    only_if: bytes | Literal[Special.ANY] | None = Special.ANY
    #: Whether it is the client's own, such as a grant. Those have room even when state has none.
    is_own: bool = False


class Values(Protocol):
    """One app's values, by name. Called on Trio, whether or not the client serves.

    `ttl` is in seconds. A failure is an `InboxError`, after which a write may have happened or not.
    """

    def now(self) -> float:
        """The time by which values expire and fall due, in seconds since the epoch."""

    async def get(self, name: str) -> bytes | None: ...

    async def write(self, change: Change) -> bytes | None:
        """Returns the value before."""

    async def due(self, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        """The names and values that have fallen due, oldest first, and when the next one will."""

    def lock(self, name: str) -> trio.Lock:
        """For this client's tasks to take turns at a value. Other replicas do not see it."""

    async def put(self, name: str, value: bytes | None, ttl: float | None = None) -> None:
        """One of the client's own. None deletes it."""
        await self.write(Change(name, value, math.inf if ttl is None else ttl, is_own=True))

    async def swap(
        self, name: str, old: bytes | None, new: bytes | None, ttl: float | None = None
    ) -> bool:
        """`put`, if the value is still `old`."""
        change = Change(name, new, math.inf if ttl is None else ttl, only_if=old, is_own=True)
        return await self.write(change) == old
