"""Which queued events the open waits have their eye on."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from .._bot.events.context import Wanted
from .._bot.routing.handling import Place
from .._inbox.durable import DurableInbox
from .._inbox.peers import wait_pin
from .._wire.envelope import CARD_ACTION, MESSAGE, Envelope, scoped
from .job import Job
from .lines import Lines

MAX_KEPT_CLICKS = 1000
#: A question is asked after this long, even if other replicas have not been told of its wait.
ANNOUNCE_WAIT = 1.0

_PIN_KINDS = {MESSAGE: "message", CARD_ACTION: "click"}


def shared_line(place: Place) -> str:
    """The store's name for a line that replicas must take turns at. It holds no user's text."""
    if not place.spans_chats:
        return ""
    return hashlib.blake2s(place.line.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def pins_for(event: Envelope) -> list[str]:
    """The pins of the waits that it may fit."""
    kind = _PIN_KINDS[event.type]
    return [wait_pin(kind, event.scoped(place), actor) for place, actor in _addresses(event)]


def _addresses(event: Envelope) -> Iterator[tuple[str, str]]:
    """The most particular first: for this card before this chat, this user before anyone."""
    for place in (event.card_id, event.chat_id) if event.card_id else (event.chat_id,):
        for actor in (event.actor, ""):
            yield place, actor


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

    def would_try(self, job: Job) -> bool:
        return job not in self._seen and self.wanted.fits(job.envelope)

    def _reserve(self, job: Job) -> bool:
        if not self.would_try(job) or not self._lines.reserve(job):
            return False
        self._seen.add(job)
        return True


class Waits:
    """An event that a wait may want stays in its line, reserved, until that wait has decided."""

    def __init__(self, lines: Lines, durable: DurableInbox | None) -> None:
        self._lines = lines
        #: The inbox, if other replicas may share it.
        self._shared = durable if durable and durable.peers else None
        #: By the card or the chat, and the user, that they wait for. Oldest first.
        self._open: dict[tuple[str, str], dict[Wait, None]] = {}
        self._kept: dict[Job, trio.CancelScope] = {}
        self._opened = trio.lowlevel.ParkingLot()

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def line_up(self, job: Job, place: Place | None) -> None:
        """Put an event in its line, and offer it to any wait that it fits."""
        if self._shared and job.durable and place:
            self._shared.move(job.entry, shared_line(place))
        self._lines.add(job, place)
        if self._open:
            self._offer(job)

    def release(self, job: Job) -> None:
        """Let a reserved event go on to the next wait, or to its handlers."""
        self._lines.release(job)
        self._offer(job)

    def take(self, job: Job) -> None:
        """A reserved event leaves its line, which moves on."""
        self._lines.release(job, remove=True)
        if self._shared and job.durable:
            self._shared.move(job.entry, "")

    async def announce(self) -> None:
        """Until other replicas know of the waits that are open."""
        if self._shared and not self._shared.is_down:
            with trio.move_on_after(ANNOUNCE_WAIT):
                await self._shared.wait_for_exchange()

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
        kind = _PIN_KINDS.get(wanted.type, "")
        pin = wait_pin(kind, scoped(wanted.tenant, address[0]), wanted.actor)
        if self._shared:
            self._shared.pin(pin)
        try:
            yield wait
        finally:
            if self._shared:
                self._shared.unpin(pin)
            del self._open[address][wait]
            if not self._open[address]:
                del self._open[address]
            for job in wait.offers:
                self.release(job)

    async def keep(self, click: Job, until: Callable[[], Awaitable[None]]) -> bool:
        """Keep a click that no handler wants, for a wait that may be yet to open.

        True if one has, and the click is in line for it.
        """
        if any(wait.would_try(click) for wait in self._near(click.envelope)):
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
        for address in _addresses(event):
            yield from self._open.get(address, ())
