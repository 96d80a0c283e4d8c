"""Which queued events the open waits have their eye on."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from .._bot.context import Wanted
from .._bot.handling import Place
from .._wire.envelope import Envelope
from .job import Job
from .lines import Lines

MAX_KEPT_CLICKS = 1000


class Wait:
    """One call of `wait_for_message`, `wait_for_click` or `ask`."""

    def __init__(self, wanted: Wanted, lines: Lines) -> None:
        self.wanted = wanted
        self._lines = lines
        #: The user may have been quicker than the handler.
        self._queued = deque(lines.awaitable(wanted.type, wanted.chat_id))
        #: Reserved for it since it opened.
        self.offers: deque[Job] = deque()
        self._seen: set[Job] = set()
        self._offered = trio.lowlevel.ParkingLot()

    def offer(self, job: Job) -> bool:
        if not self._reserve(job):
            return False
        self.offers.append(job)
        self._offered.unpark()
        return True

    def next_candidate(self, arrived_by: float) -> Job | None:
        """The oldest event that fits and that it has not seen. The caller must release it."""
        while self._queued:
            if self._reserve(job := self._queued.popleft()):
                return job
        in_time = self.offers and self.offers[0].arrived <= arrived_by
        return self.offers.popleft() if in_time else None

    async def until_offered(self) -> None:
        while not self.offers:
            await self._offered.park()

    def _reserve(self, job: Job) -> bool:
        if job in self._seen or not self.wanted.fits(job.envelope) or not self._lines.reserve(job):
            return False
        self._seen.add(job)
        return True


class Waits:
    """An event that a wait may want stays in its line, reserved, until that wait has decided."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        #: By the card or the chat, and the user, that they wait for. Oldest first.
        self._open: dict[tuple[str, str], dict[Wait, None]] = {}
        self._kept: dict[Job, trio.CancelScope] = {}
        self._opened = trio.lowlevel.ParkingLot()

    def line_up(self, job: Job, place: Place | None) -> None:
        """Put an event in its line, and offer it to any wait that it fits."""
        self._lines.add(job, place)
        if self._open:
            self._offer(job)

    def release(self, job: Job) -> None:
        """Let a reserved event go on to the next wait, or to its handlers."""
        self._lines.release(job)
        self._offer(job)

    def expects(self, event: Envelope) -> bool:
        return any(wait.wanted.fits(event) for wait in self._near(event))

    async def until_one_opens(self) -> None:
        await self._opened.park()

    @contextmanager
    def open(self, wanted: Wanted) -> Iterator[Wait]:
        wait, address = Wait(wanted, self._lines), (wanted.card_id or wanted.chat_id, wanted.actor)
        self._open.setdefault(address, {})[wait] = None
        for click in [click for click in self._kept if wanted.fits(click.envelope)]:
            self._kept.pop(click).cancel()
            self.line_up(click, click.place)
        self._opened.unpark_all()
        try:
            yield wait
        finally:
            del self._open[address][wait]
            if not self._open[address]:
                del self._open[address]
            for job in wait.offers:
                self.release(job)

    async def keep(self, click: Job, until: Callable[[], Awaitable[None]]) -> bool:
        """Keep a click that no handler wants, for a wait that may be yet to open.

        True if one has, and the click is in line for it.
        """
        if self.expects(click.envelope):
            self.line_up(click, click.place)
            return True
        if len(self._kept) >= MAX_KEPT_CLICKS:
            return False
        with trio.CancelScope() as claimed:
            self._kept[click] = claimed
            try:
                await until()
            finally:
                self._kept.pop(click, None)
        return claimed.cancel_called

    def _offer(self, job: Job) -> None:
        for wait in self._near(job.envelope):
            if wait.offer(job):
                return

    def _near(self, event: Envelope) -> Iterator[Wait]:
        """The most particular first: for this card before this chat, this user before anyone."""
        for place in (event.card_id, event.chat_id) if event.card_id else (event.chat_id,):
            for actor in (event.actor, ""):
                yield from self._open.get((place, actor), ())
