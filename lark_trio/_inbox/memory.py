"""The default inbox. It remembers only what is finished, so a failure waits for a redelivery."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .base import Job, Owner


class MemoryInbox:
    durable = False
    _owner: Owner

    def __init__(self, max_ids: int, window: float) -> None:
        self._max_ids = max_ids
        self._window = window
        self._expiry: dict[str, float] = {}
        self._order: deque[str] = deque()
        # Each Trio run has a clock of its own, so this one stands still between serves.
        self._offset = 0.0
        self._closed_at = 0.0

    @asynccontextmanager
    async def open(self, owner: Owner) -> AsyncIterator[None]:
        self._owner = owner
        self._offset = self._closed_at - trio.current_time()
        try:
            yield
        finally:
            self._closed_at = trio.current_time() + self._offset
            del self._owner

    def finished(self, key: str, now: float) -> bool:
        order, expiry = self._order, self._expiry
        now += self._offset
        while order and expiry[order[0]] <= now:
            del expiry[order.popleft()]
        return key in expiry

    def add(self, job: Job) -> None:
        self._owner.accepted(job)

    async def begin(self, job: Job) -> bool:
        return True

    def end(self, job: Job, error: BaseException | None) -> None:
        if error is None and job.key not in self._expiry:
            if len(self._order) >= self._max_ids:
                del self._expiry[self._order.popleft()]
            self._expiry[job.key] = trio.current_time() + self._offset + self._window
            self._order.append(job.key)
