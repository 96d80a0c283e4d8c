"""Where an inbox keeps values: state, timers and the client's own."""

from __future__ import annotations

import heapq
import math
import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol

import trio

from .._base.errors import InboxError
from .._base.values import Change, Special

#: The most expired values that one call clears away, unless it needs their space.
SWEEP = 200


class Shelf(Protocol):
    """Times are the caller's, in seconds since the epoch."""

    async def read(self, name: str, now: float) -> bytes | None: ...

    async def write(self, change: Change, now: float, capacity: int) -> bytes | None:
        """Returns the value before. Names and values may take `capacity` bytes in all."""

    async def due(self, now: float, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        """The names and values that have fallen due, oldest first, and when the next one will."""


class Kept(NamedTuple):
    value: bytes
    expires: float
    due: float


def size_of(name: str, value: bytes | None) -> int:
    return 0 if value is None else len(name.encode()) + len(value)


def changed(change: Change, before: Kept | None, now: float) -> Kept | None:
    """What `change` makes of a value that has not expired."""
    if change.only_if is not Special.ANY and change.only_if != (before and before.value):
        return before
    if change.value is None:
        return None
    if change.ttl is Special.SAME:
        return Kept(change.value, before.expires if before else math.inf, change.due)
    return Kept(change.value, now + change.ttl, change.due)


def shelf_full(capacity: int) -> InboxError:
    return InboxError(
        f"state and timers have taken all of Limits.state_bytes ({capacity:,}), so this was not "
        "stored: give values a ttl, delete some, or raise the limit"
    )


class _Agenda:
    """Names by one of their times. An entry that is outdated stays until it comes up."""

    def __init__(self, values: dict[str, Kept], time_of: Callable[[Kept], float]) -> None:
        self._values = values
        self._time_of = time_of
        self._heap: list[tuple[float, str]] = []

    def note(self, name: str) -> None:
        if (time := self._time_of(self._values[name])) < math.inf:
            heapq.heappush(self._heap, (time, name))
        if len(self._heap) > 2 * len(self._values) + 100:
            self._heap = sorted({entry for entry in self._heap if self._holds(*entry)})

    def next_time(self) -> float:
        while self._heap and not self._holds(*self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def pop(self) -> str:
        return heapq.heappop(self._heap)[1]

    def _holds(self, time: float, name: str) -> bool:
        return name in self._values and self._time_of(self._values[name]) == time


class MemoryShelf:
    def __init__(self) -> None:
        self._values: dict[str, Kept] = {}
        self._size = 0
        self._expiries = _Agenda(self._values, lambda kept: kept.expires)
        self._timers = _Agenda(self._values, lambda kept: kept.due)
        self._lock = threading.Lock()  # a client's state can be used from several Trio runs

    async def read(self, name: str, now: float) -> bytes | None:
        await trio.lowlevel.checkpoint()
        kept = self._values.get(name)
        return kept.value if kept and kept.expires > now else None

    async def write(self, change: Change, now: float, capacity: int) -> bytes | None:
        await trio.lowlevel.checkpoint()
        with self._lock:
            while self._expiries.next_time() <= now:
                self._put(self._expiries.pop(), None)
            before = self._values.get(change.name)
            after = changed(change, before, now)
            growth = self._growth(change.name, after)
            if growth > 0 and self._size + growth > capacity:
                raise shelf_full(capacity)
            self._put(change.name, after)
        return before.value if before else None

    async def due(self, now: float, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        await trio.lowlevel.checkpoint()
        with self._lock:
            found: dict[str, bytes] = {}
            while len(found) < limit and self._timers.next_time() <= now:
                name = self._timers.pop()
                found[name] = self._values[name].value
            next_time = self._timers.next_time()
            for name in found:
                self._timers.note(name)
        return list(found.items()), next_time

    def _growth(self, name: str, kept: Kept | None) -> int:
        old = self._values.get(name)
        return size_of(name, kept.value if kept else None) - size_of(
            name, old.value if old else None
        )

    def _put(self, name: str, kept: Kept | None) -> None:
        self._size += self._growth(name, kept)
        if kept is None:
            self._values.pop(name, None)
        else:
            self._values[name] = kept
            self._expiries.note(name)
            self._timers.note(name)
