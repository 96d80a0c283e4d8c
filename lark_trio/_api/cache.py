"""Answers that callers share: for a while, or only as long as their request takes."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import trio

T = TypeVar("T")

SECONDS = 300
#: Over all entries, so that a few large groups cannot outgrow it.
RECORDS = 20_000
#: For how many seconds a request that is under way takes on more callers.
MOMENT = 1


class _Entry:
    """Ages by the system's clock, which outlives a Trio run, and by Trio's, which tests move."""

    def __init__(self, records: tuple[Any, ...]) -> None:
        self.records = records
        self.size = len(records) or 1
        self._run = trio.lowlevel.current_trio_token()
        self._born = time.monotonic(), trio.current_time()

    def is_fresh(self) -> bool:
        same_run = self._run is trio.lowlevel.current_trio_token()
        ages = time.monotonic() - self._born[0], (trio.current_time() - self._born[1]) * same_run
        return max(ages) < SECONDS


class _Shared:
    def __init__(self) -> None:
        self.lock = trio.Lock()
        self.records: tuple[Any, ...] | None = None
        self._began = trio.current_time()

    def is_open(self) -> bool:
        return self.records is None and trio.current_time() - self._began < MOMENT


class Cache:
    """The oldest entries go first. A failure is not kept."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._size = 0
        self._fetching: WeakValueDictionary[Hashable, trio.Lock] = WeakValueDictionary()
        self._shared: WeakValueDictionary[Hashable, _Shared] = WeakValueDictionary()
        self._guard = threading.Lock()  # a client's API may be in use by several Trio runs

    def clear(self) -> None:
        with self._guard:
            self._entries.clear()
            self._size = 0

    async def get(
        self, key: Hashable, fetch: Callable[[], Awaitable[tuple[T, ...]]]
    ) -> tuple[T, ...]:
        """On Trio. Tasks that ask for the same key at once share one `fetch`."""
        run = trio.lowlevel.current_trio_token()
        async with self._fetching.setdefault((run, key), trio.Lock()):
            entry = self._entries.get(key)
            if entry is not None and entry.is_fresh():
                return entry.records
            records = await fetch()
            if len(records) <= RECORDS:
                self._keep(key, _Entry(records))
            return records

    async def share(
        self, key: Hashable, fetch: Callable[[], Awaitable[tuple[T, ...]]]
    ) -> tuple[T, ...]:
        """Like `get`, but nothing is kept for a task that asks after the answer has come."""
        key = trio.lowlevel.current_trio_token(), key
        shared = self._shared.get(key)
        if shared is None or not shared.is_open():
            shared = self._shared[key] = _Shared()
        async with shared.lock:
            if shared.records is None:
                shared.records = await fetch()
            return shared.records

    def _keep(self, key: Hashable, entry: _Entry) -> None:
        with self._guard:
            if key in self._entries:
                self._drop(key)
            self._entries[key] = entry
            self._size += entry.size
            while self._size > RECORDS:
                self._drop(next(iter(self._entries)))

    def _drop(self, key: Hashable) -> None:
        self._size -= self._entries.pop(key).size
