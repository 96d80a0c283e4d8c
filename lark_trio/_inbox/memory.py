"""The default inbox. It remembers only what is finished, so a failure waits for a redelivery."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import trio


class MemoryInbox:
    def __init__(self, max_ids: int, window: float) -> None:
        self._max_ids = max_ids
        self._window = window
        self._expiry: dict[str, float] = {}
        self._order: deque[str] = deque()
        # Each Trio run has a clock of its own, so this one stands still between serves.
        self._offset = 0.0
        self._closed_at = 0.0

    @contextmanager
    def open(self) -> Iterator[None]:
        self._offset = self._closed_at - trio.current_time()
        try:
            yield
        finally:
            self._closed_at = self._now()

    def has_finished(self, key: str, now: float) -> bool:
        order, expiry = self._order, self._expiry
        now += self._offset
        while order and expiry[order[0]] <= now:
            del expiry[order.popleft()]
        return key in expiry

    def remember(self, key: str) -> None:
        if key not in self._expiry:
            if len(self._order) >= self._max_ids:
                del self._expiry[self._order.popleft()]
            self._expiry[key] = self._now() + self._window
            self._order.append(key)

    def _now(self) -> float:
        return trio.current_time() + self._offset
