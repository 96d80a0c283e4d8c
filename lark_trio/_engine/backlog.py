"""The table of accepted events, and whether there is room for one more."""

from __future__ import annotations

from collections import Counter

from .._base.settings import Limits
from .._base.stats import Counters
from .._wire.envelope import MESSAGE, Envelope
from .job import Job

#: Past this share of the queue, a chat that already has a backlog gets no more of it.
CROWDED = 0.75
#: Past this many accepted events, those that wait keep only their raw payload.
LONG_QUEUE = 2000


class Backlog:
    """An event is here from its arrival until its end is recorded."""

    def __init__(self, limits: Limits, counters: Counters) -> None:
        self._limits = limits
        self._counters = counters
        #: By key.
        self.jobs: dict[str, Job] = {}
        self._bytes = 0
        self._messages: Counter[str] = Counter()  # by chat

    def add(self, job: Job) -> None:
        event = job.envelope
        self.jobs[event.key] = job
        self._bytes += len(event.raw)
        self._counters.accepted = len(self.jobs)
        if event.type == MESSAGE:
            self._messages[event.chat_id] += 1
        self.compact(job)

    def remove(self, job: Job) -> None:
        event = job.envelope
        del self.jobs[event.key]
        self._bytes -= len(event.raw)
        self._counters.accepted = len(self.jobs)
        if event.type == MESSAGE and (left := self._messages.pop(event.chat_id) - 1):
            self._messages[event.chat_id] = left

    def compact(self, job: Job) -> None:
        """Call it for an event that is about to wait."""
        if len(self.jobs) > LONG_QUEUE:
            job.envelope.shrink()

    def find(self, event: Envelope) -> Job | None:
        """The job of this very event, and not of a later copy."""
        job = self.jobs.get(event.key)
        return job if job is not None and job.envelope is event else None

    def room(self, with_slots: int, for_answers: bool = False) -> tuple[int, int]:
        """How many more events and bytes fit. Those `with_slots` do not wait, and so do not count.

        There is half as much again `for_answers`, which may lie behind other events in the store.
        """
        limits, share = self._limits, 1.5 if for_answers else 1
        events = int(share * limits.queue_events) - len(self.jobs) + with_slots
        return max(0, events), max(0, int(share * limits.queue_bytes) - self._bytes)

    def is_roomy(self, event: Envelope) -> bool:
        """A quick test for the usual case. If it says no, `fits` has the last word."""
        return not self.jobs or self._share(event, 0) < CROWDED

    def fits(self, event: Envelope, with_slots: int) -> bool:
        if not self.jobs:  # however large it is
            return True
        share = self._share(event, with_slots)
        if share > 1 or not all(self.room(with_slots)):
            return False
        return share < CROWDED or event.type != MESSAGE or self._messages[event.chat_id] < 2

    def fits_awaited(self, event: Envelope) -> bool:
        """An answer ends a wait, and so makes room: it may overfill the queue, up to double."""
        return self._share(event, self._limits.concurrency) < 2

    def _share(self, event: Envelope, with_slots: int) -> float:
        return max(
            (self._bytes + len(event.raw)) / self._limits.queue_bytes,
            (len(self.jobs) - with_slots) / self._limits.queue_events,
        )
