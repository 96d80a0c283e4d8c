"""All that a client stores besides its events: values by name, and logs."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import trio


class Special(enum.Enum):
    ANY = "whatever the value is"
    SOME = "any value but none"
    SAME = "the expiry that it has"


class Receipt(NamedTuple):
    """Records for an event's journal, stored in the same transaction as a write, or not at all."""

    key: str
    records: Mapping[str, bytes | None]


class Read(NamedTuple):
    """Answered with the value, or with nothing."""

    name: str


class Names(NamedTuple):
    """Answered with the names that begin so, in no order."""

    prefix: str


class Change(NamedTuple):
    """Answered with the value before, or with nothing."""

    name: str
    #: None deletes it.
    value: bytes | None
    #: The seconds for which it lasts.
    ttl: float | Literal[Special.SAME] = math.inf
    #: Of a timer: when it falls due, in seconds since the epoch.
    due: float = math.inf
    #: Nothing changes unless the value is this. That is atomic, across replicas too.
    only_if: bytes | Literal[Special.ANY, Special.SOME] | None = Special.ANY
    #: Whether it is the client's own, such as a grant. Those have room even when state has none.
    is_own: bool = False
    receipt: Receipt | None = None

    def applies_to(self, before: bytes | None) -> bool:
        if self.only_if is Special.SOME:
            return before is not None
        return self.only_if is Special.ANY or self.only_if == before


class Due(NamedTuple):
    """Answered with when the next timer falls due, then each name and value that has, in order."""

    limit: int


class Append(NamedTuple):
    """Adds to a log. Logs are never full: the oldest items of any of them make room."""

    name: str
    items: Sequence[bytes]
    #: Whether the log is emptied first.
    clears: bool = False
    receipt: Receipt | None = None


class Last(NamedTuple):
    """Answered with a log's newest items, oldest first."""

    name: str
    limit: int


class OwnKey(NamedTuple):
    """Answered with a random key that is kept apart from the values, if the store has one."""


class Tally(NamedTuple):
    """Answered with how many events are pending, waiting and dead, each with a time.

    That is when the first of them came or, of the dead, died. It is infinite if there is none.
    """

    @staticmethod
    def answer(*counts: tuple[int, float]) -> list[bytes]:
        return [repr(number).encode() for pair in counts for number in pair]


Call = Read | Names | Change | Due | Append | Last | OwnKey | Tally


class Values(Protocol):
    """One app's values and logs. Called on Trio, whether or not the client serves.

    `ttl` is in seconds. A failure is an `InboxError`, after which a write may have happened or not.
    """

    def now(self) -> float:
        """The time by which values expire and fall due, in seconds since the epoch."""

    async def call(self, call: Call) -> list[bytes]: ...

    def lock(self, name: str) -> trio.Lock:
        """For this client's tasks to take turns at a value. Other replicas do not see it."""

    async def get(self, name: str) -> bytes | None:
        return next(iter(await self.call(Read(name))), None)

    async def write(self, change: Change) -> bytes | None:
        """Returns the value before."""
        return next(iter(await self.call(change)), None)

    async def due(self, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        """The names and values that have fallen due, oldest first, and when the next one will."""
        later, *found = await self.call(Due(limit))
        return list(zip(map(bytes.decode, found[::2]), found[1::2], strict=True)), float(later)

    async def tally(self) -> dict[str, tuple[int, float]]:
        """By state: how many events the store has in it, and the seconds that the oldest has."""
        found = await self.call(Tally())
        ages = (max(0.0, self.now() - float(since)) for since in found[1::2])
        counts = zip(map(int, found[::2]), ages, strict=True)
        return dict(zip(("pending", "waiting", "dead"), counts, strict=True))

    async def put(self, name: str, value: bytes | None, ttl: float | None = None) -> None:
        """One of the client's own. None deletes it."""
        await self.write(Change(name, value, math.inf if ttl is None else ttl, is_own=True))

    async def swap(
        self, name: str, old: bytes | None, new: bytes | None, ttl: float | None = None
    ) -> bool:
        """`put`, if the value is still `old`."""
        change = Change(name, new, math.inf if ttl is None else ttl, only_if=old, is_own=True)
        return await self.write(change) == old
