"""The table of events in hand, and whether there is room for one more."""

from __future__ import annotations

from .._base.settings import Limits
from .._base.stats import Counters
from .._wire.envelope import MESSAGE, Envelope
from .job import Job

#: Past this share of the queue, a chat that already has a backlog gets no more of it.
CROWDED = 0.75
#: Timers can stay where they are, so they take no more than this share.
TIMERS = 0.5
#: Past this many events, those that are queued keep only their raw payload.
LONG_QUEUE = 2000


class Backlog:
    """An event is here from its arrival until its end. While its run rests, it takes no room."""

    def __init__(self, limits: Limits, counters: Counters) -> None:
        self._limits = limits
        self._counters = counters
        #: By key.
        self.jobs: dict[str, Job] = {}
        self.resting: set[Job] = set()
        #: Of those that take room.
        self.count = self._bytes = 0
        self._messages: dict[str, int] = {}  # by chat

    def add(self, job: Job) -> None:
        self.jobs[job.entry.key] = job
        self._weigh(job, 1)
        if len(self.jobs) > LONG_QUEUE:
            job.envelope.shrink()

    def remove(self, job: Job) -> None:
        """Unless that has been done."""
        if self.jobs.get(job.entry.key) is job:
            self.wake(job)
            del self.jobs[job.entry.key]
            self._weigh(job, -1)

    def rest(self, job: Job) -> None:
        self.resting.add(job)
        self._weigh(job, -1)

    def wake(self, job: Job) -> None:
        if job in self.resting:
            self.resting.remove(job)
            self._weigh(job, 1)

    def room(self, with_slots: int, for_answers: bool = False) -> tuple[int, int]:
        """How many more events and bytes fit. Those `with_slots` do not queue, and so do not count.

        There is half as much again `for_answers`, which may lie behind other events in the store.
        """
        limits, share = self._limits, 1.5 if for_answers else 1
        events = int(share * limits.queue_events) - self.count + with_slots
        return max(0, events), max(0, int(share * limits.queue_bytes) - self._bytes)

    def is_roomy(self, event: Envelope) -> bool:
        """A quick test for the usual case. If it says no, `fits` has the last word.

        An empty queue takes an event of any size.
        """
        return not self.count or self._share(event, 0) < TIMERS

    def fits(self, event: Envelope, with_slots: int) -> bool:
        share = self._share(event, with_slots)
        if share > 1 or not all(self.room(with_slots)):
            return False
        if event.is_timer and not event.is_tick:
            return share < TIMERS
        return share < CROWDED or event.type != MESSAGE or self._messages.get(event.chat_id, 0) < 2

    def fits_awaited(self, event: Envelope) -> bool:
        """Somebody waits for it, so it may overfill the queue, up to double."""
        return self._share(event, self._limits.concurrency) < 2

    def room_for_awaited(self) -> int:
        """How many more such events fit, if they are small."""
        limits = self._limits
        if self._bytes >= 2 * limits.queue_bytes:
            return 0
        return max(0, 2 * limits.queue_events + limits.concurrency - self.count)

    def _weigh(self, job: Job, sign: int) -> None:
        event = job.envelope
        self.count += sign
        self._bytes += sign * len(event.raw)
        self._counters.accepted = len(self.jobs)
        if event.type == MESSAGE and (left := self._messages.pop(event.chat_id, 0) + sign):
            self._messages[event.chat_id] = left

    def _share(self, event: Envelope, with_slots: int) -> float:
        return max(
            (self._bytes + len(event.raw)) / self._limits.queue_bytes,
            (self.count - with_slots) / self._limits.queue_events,
        )
