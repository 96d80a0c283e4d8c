"""Values and logs in the memory store."""

from __future__ import annotations

import heapq
import itertools
import math
import secrets
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from .._base.errors import InboxError
from .._base.settings import Limits, Timing
from .._base.values import Append, Call, Change, Due, Last, Names, Read
from .contract import ITEM_OVERHEAD, capacity, state_full
from .rules import Kept, changed, size_of


class Agenda:
    """Names by a time of theirs. An entry that is outdated stays until it comes up."""

    def __init__(self, time_of: Callable[[str], float]) -> None:
        self._time_of = time_of
        self._heap: list[tuple[float, str]] = []
        self._tidy_at = 100

    def note(self, name: str) -> None:
        if (time := self._time_of(name)) < math.inf:
            heapq.heappush(self._heap, (time, name))
        if len(self._heap) > self._tidy_at:
            self._heap = sorted({(at, n) for at, n in self._heap if self._time_of(n) == at})
            self._tidy_at = 2 * len(self._heap) + 100

    def next_time(self) -> float:
        while self._heap and self._time_of(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def due(self, now: float, limit: int) -> tuple[list[str], float]:
        """The names whose time has come, oldest first, and the time of the next."""
        found: dict[str, None] = {}
        while len(found) < limit and self.next_time() <= now:
            found[heapq.heappop(self._heap)[1]] = None
        later = self.next_time()
        for name in found:
            self.note(name)
        return list(found), later


class _Item(NamedTuple):
    added: float
    name: str
    log: deque[bytes]


class MemoryValues:
    def __init__(self, limits: Limits, timing: Timing) -> None:
        self._limits = limits
        self._log_age = timing.log_age
        self._values: dict[str, Kept] = {}
        self._size = self._log_size = 0
        never = Kept(b"", math.inf, math.inf)
        self._expiries = Agenda(lambda name: self._values.get(name, never).expires)
        self._timers = Agenda(lambda name: self._values.get(name, never).due)
        self._logs: dict[str, deque[bytes]] = {}
        #: Of all logs, oldest first.
        self._items: deque[_Item] = deque()
        self._key = secrets.token_hex(32).encode()

    def answer(self, call: Call, now: float) -> list[bytes] | InboxError:
        while self._expiries.next_time() <= now:
            for name in self._expiries.due(now, 1000)[0]:
                self._put(name, None)
        self._cut_logs(now)
        match call:
            case Read(name):
                return [kept.value] if (kept := self._values.get(name)) else []
            case Names(prefix):
                return [name.encode() for name in self._values if name.startswith(prefix)]
            case Change():
                return self._change(call, now)
            case Due(limit):
                names, later = self._timers.due(now, limit)
                found = [part for n in names for part in (n.encode(), self._values[n].value)]
                return [repr(later).encode(), *found]
            case Append():
                return self._append(call, now)
            case Last(name, limit):
                return list(itertools.islice(reversed(self._logs.get(name, ())), limit))[::-1]
        return [self._key]

    def _change(self, change: Change, now: float) -> list[bytes] | InboxError:
        before = self._values.get(change.name)
        if change.applies_to(before.value if before else None):
            after = changed(change, before, now)
            growth = size_of(change.name, after) - size_of(change.name, before)
            if growth > 0 and self._size + growth > capacity(change, self._limits):
                return state_full(self._limits)
            self._put(change.name, after)
        return [before.value] if before else []

    def _put(self, name: str, kept: Kept | None) -> None:
        self._size += size_of(name, kept) - size_of(name, self._values.pop(name, None))
        if kept is not None:
            self._values[name] = kept
            self._expiries.note(name)
            self._timers.note(name)

    def _append(self, call: Append, now: float) -> list[bytes]:
        if call.clears and (old := self._logs.pop(call.name, None)):
            self._log_size -= sum(map(len, old))
            old.clear()
        for item in call.items:
            (log := self._logs.setdefault(call.name, deque())).append(item)
            self._items.append(_Item(now, call.name, log))
            self._log_size += len(item) + len(call.name) + ITEM_OVERHEAD
        self._cut_logs(now)
        return []

    def _cut_logs(self, now: float) -> None:
        while self._items and (
            self._log_size > self._limits.log_bytes or self._items[0].added <= now - self._log_age
        ):
            _, name, log = self._items.popleft()
            self._log_size -= len(name) + ITEM_OVERHEAD
            if log:  # or it has been cleared
                self._log_size -= len(log.popleft())
                if not log:
                    del self._logs[name]
