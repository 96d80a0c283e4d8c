"""Which queued events the open waits have their hand on."""

from __future__ import annotations

import bisect
import heapq
from collections import deque
from collections.abc import Callable, Iterator
from operator import attrgetter

import trio

from .._bot.events.wanted import Wanted
from .._bot.routing.places import Place
from .._wire.envelope import Envelope
from .job import Job
from .lines import Lines

_by_age = attrgetter("opened")


class Wait:
    """An event that it may want stays in its line, reserved, until it has decided."""

    def __init__(self, wanted: Wanted, asker: Job, opened: float, lines: Lines) -> None:
        self.wanted = wanted
        self.opened = opened
        #: Reserved for it, oldest first, and what an offer cancels.
        self.offers: deque[Job] = deque()
        self.idling = trio.CancelScope()
        self._lines = lines
        #: Nothing that was stored before its asker answers it.
        self._after = self._cursor = asker.number
        self._seen: set[str] = set()

    def offer(self, job: Job) -> bool:
        if not self._reserve(job):
            return False
        self.offers.append(job)
        self.idling.cancel()
        return True

    def next_candidate(self, came_by: float) -> Job | None:
        """The oldest event that fits and that it has not seen. The caller must release it.

        The user may have been quicker than the handler, so it looks at what is queued too.
        """
        limit = self.offers[0].number if self.offers else None
        while job := self._lines.candidates.first_after(self._cursor, self.wanted.addresses):
            if (limit is not None and job.number >= limit) or job.came > came_by:
                break
            self._cursor = job.number
            if self._reserve(job):
                return job
        while self.offers and self.offers[0].came <= came_by:
            if not (job := self.offers.popleft()).is_lost:
                return job
        return None

    def fits(self, job: Job) -> bool:
        return job.number > self._after and self.wanted.fits(job.envelope, job.came)

    def _reserve(self, job: Job) -> bool:
        if job.entry.key in self._seen or not self.fits(job) or not self._lines.reserve(job):
            return False
        self._seen.add(job.entry.key)
        return True


class Watch(Wait):
    """It only notices an event, which goes on in its line."""

    def __init__(
        self, wanted: Wanted, asker: Job, opened: float, lines: Lines, counts: Callable[[Job], bool]
    ) -> None:
        super().__init__(wanted, asker, opened, lines)
        self.noticed = trio.Event()
        self._counts = counts

    def offer(self, job: Job) -> bool:
        if job.place.awaitable and not job.is_reserved and self.fits(job) and self._counts(job):
            self.noticed.set()
        return False

    def look_at_queued(self) -> None:
        while job := self._lines.candidates.first_after(self._cursor, self.wanted.addresses):
            self._cursor = job.number
            self.offer(job)


class Waits:
    """Of several that an event fits, the newest is asked first."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        #: By address, oldest first.
        self._at: dict[str, list[Wait]] = {}

    @property
    def any_open(self) -> bool:
        return bool(self._at)

    def line_up(self, job: Job, place: Place) -> None:
        """Put an event in its line, and offer it to any wait that it fits."""
        self._lines.add(job, place)
        if self._at:
            self._offer(job)

    def release(self, job: Job) -> None:
        """Let a reserved event go on to the next wait, or to its handlers."""
        self._lines.release(job)
        self._offer(job)

    def open(self, wanted: Wanted, asker: Job, opened: float) -> Wait:
        """`close` must follow."""
        self._list(wait := Wait(wanted, asker, opened, self._lines))
        return wait

    def watch(
        self, wanted: Wanted, asker: Job, opened: float, counts: Callable[[Job], bool]
    ) -> Watch:
        """`close` must follow."""
        self._list(watch := Watch(wanted, asker, opened, self._lines, counts))
        watch.look_at_queued()
        return watch

    def narrow(self, wait: Wait, wanted: Wanted) -> None:
        """Now that its card has an id."""
        self._unlist(wait)
        wait.wanted, offers, wait.offers = wanted, wait.offers, deque()
        self._list(wait)
        for job in offers:
            if wait.fits(job) and not set(job.addresses).isdisjoint(wanted.addresses):
                wait.offers.append(job)
            else:
                self.release(job)

    def close(self, wait: Wait) -> None:
        self._unlist(wait)
        while wait.offers:
            self.release(wait.offers.popleft())

    def close_expected(self, job: Job) -> None:
        """No run of it will come to them."""
        expected, job.expected = job.expected or {}, None
        for wait in expected.values():
            self.close(wait)

    def expects(self, addresses: tuple[str, ...]) -> bool:
        return any(address in self._at for address in addresses)

    def is_for_another(self, click: Envelope) -> bool:
        """Whether its card awaits somebody else's click."""
        waits = self._at.get(click.scoped(click.card_id), ())
        return any(not wait.wanted.is_for(click) for wait in waits)

    def _offer(self, job: Job) -> None:
        for wait in self._near(job):
            if wait.offer(job):
                return

    def _near(self, job: Job) -> Iterator[Wait]:
        lists = [reversed(self._at[address]) for address in job.addresses if address in self._at]
        return iter(heapq.merge(*lists, key=_by_age, reverse=True))

    def _list(self, wait: Wait) -> None:
        for address in wait.wanted.addresses:
            bisect.insort(self._at.setdefault(address, []), wait, key=_by_age)

    def _unlist(self, wait: Wait) -> None:
        for address in wait.wanted.addresses:
            waits = self._at[address]
            del waits[waits.index(wait, bisect.bisect_left(waits, wait.opened, key=_by_age))]
            if not waits:
                del self._at[address]
