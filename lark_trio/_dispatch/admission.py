"""The table of accepted events, and whether there is room for one more."""

from __future__ import annotations

import logging
import math

from .._base.settings import Limits
from .._base.stats import Counters
from .._bot.event import Event
from .._inbox.base import Job
from .chats import Chats
from .workers import Workers

log = logging.getLogger("lark_trio.handlers")

#: Past this share of the queue, a chat that already has a backlog gets no more of it.
CROWDED = 0.75
#: Past this many accepted events, waiting ones keep only their raw payload.
LONG_QUEUE = 2000


class Backlog:
    def __init__(self, limits: Limits, counters: Counters, workers: Workers, chats: Chats) -> None:
        self._limits = limits
        self._counters = counters
        self._workers = workers
        self._chats = chats
        self.jobs: dict[str, Job] = {}
        self._bytes = 0
        self._shed = 0
        self._warned = -math.inf

    def add(self, job: Job) -> None:
        self.jobs[job.key] = job
        self._bytes += len(job.event.raw)
        self._counters.accepted = count = len(self.jobs)
        if count > LONG_QUEUE:
            job.event._shrink()

    def remove(self, job: Job) -> None:
        del self.jobs[job.key]
        self._bytes -= len(job.event.raw)
        self._counters.accepted = len(self.jobs)

    def room(self) -> int:
        if self._bytes >= self._limits.queue_bytes:
            return 0
        return max(0, self._limits.queue_events - len(self.jobs) + self._workers.load())

    def fits(self, event: Event) -> bool:
        limits = self._limits
        by_bytes = (self._bytes + len(event.raw)) / limits.queue_bytes
        if not self.jobs or (by_bytes < CROWDED and len(self.jobs) < CROWDED * limits.queue_events):
            return True
        room = self.room()
        if by_bytes > 1 or not room:
            return False
        crowded = max(by_bytes, 1 - room / limits.queue_events) >= CROWDED
        return not crowded or event.is_callback or not self._chats.has_backlog(event._chat_id)

    def note_shed(self, now: float) -> None:
        self._shed += 1
        if now - self._warned >= 5:
            self._warned = now
            log.warning(
                "the queue is full: %d event(s) answered 500 so far, for the platform to send "
                "again. Raise Limits.concurrency, queue_events or queue_bytes, or add a replica",
                self._shed,
            )
