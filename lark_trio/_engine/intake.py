"""The door: a payload is turned away here, or becomes a job."""

from __future__ import annotations

import functools
import itertools
import logging
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import NoReturn

import trio

from .._base.settings import Settings
from .._base.source import Reply
from .._base.stats import Counters
from .._base.status import Board
from .._bot.routing.handling import Handlers
from .._inbox.entry import Entry
from .._inbox.memory import MemoryInbox
from .._wire.envelope import CARD_ACTION, MESSAGE, Envelope, parse
from .acks import Ack, Acks, Ledger
from .backlog import Backlog
from .clicks import Clicks
from .endings import Endings
from .job import Job
from .relay import Visit
from .slots import Slots
from .storing import Storing
from .waits import Waits

log = logging.getLogger("lark_trio.handlers")

MAX_AT_DOOR = 1000


@dataclass(eq=False)
class Intake:
    settings: Settings
    handlers: Handlers
    memory: MemoryInbox
    storing: Storing | None
    ledger: Ledger
    backlog: Backlog
    clicks: Clicks
    waits: Waits
    slots: Slots
    endings: Endings
    board: Board
    counters: Counters

    def __post_init__(self) -> None:
        #: False once the client is stopping.
        self.is_open = True
        self._numbers = itertools.count()
        self._at_door: deque[tuple[Envelope, Ack]] = deque()
        self._shed_count, self._warned = 0, -math.inf

    def receive(self, payload: bytes, reply: Reply) -> None:
        """The `Sink` of every source."""
        ack = Ack(reply)
        self.ledger.owe(ack)
        event = parse(payload, reply.wants_result, self.settings.store_app)
        if event is None:
            log.error("answered 500 to a payload of %d bytes that is no event", len(payload))
            self._turn_away(ack, "unknown", "unreadable", ok=False)
            return
        if not event.is_timer:
            self.board.last_event = time.time()
        if event.is_callback:
            ack.empty_result = self.handlers.empty_result
        self._admit(event, ack)

    def receive_visitor(self, payload: bytes, visit: Visit) -> None:
        """A click that has reached another replica. Here only a wait may have it."""
        ack = Ack(visit, self.handlers.empty_result)
        self.ledger.owe(ack)
        event = parse(payload, visit.wants_result, self.settings.store_app)
        if event is None or event.key in self.backlog.jobs or not self.backlog.fits_awaited(event):
            visit.declines = True
            self.ledger.pay(ack, ok=False)
        else:
            self._accept(event, ack).instead = functools.partial(self.clicks.see_off, visit)

    def _admit(self, event: Envelope, ack: Ack) -> None:
        if (job := self.backlog.jobs.get(event.key)) is not None:
            self._add_copy(job, ack)
        elif self.memory.has_finished(event.key, ack.reply.arrived):
            self._turn_away(ack, event.type, "duplicate", ok=True)
        elif self.is_open and self.handlers.takes(event.type) and self.backlog.is_roomy(event):
            self._accept(event, ack)
        elif self.waits.expects(event):
            if self.backlog.fits_awaited(event):
                self._accept(event, ack)
            else:
                self._shed(event, ack)
        elif not self.is_open:
            self._refuse_unless_awaited(event, ack)
        elif not self.handlers.takes(event.type) and not self._may_be_awaited(event):
            self.endings.note_unhandled(event.type)
            self._turn_away(ack, event.type, "unhandled", ok=True)
        elif self.backlog.fits(event, self.slots.spoken_for):
            self._accept(event, ack)
        else:
            self._shed(event, ack)

    def _accept(self, event: Envelope, ack: Ack) -> Job:
        # A callback's answer rides on its ack, so it never goes to a durable inbox.
        durable = self.storing is not None and not event.is_callback
        entry = Entry(event.key, event.type, event.raw)
        job = Job(event, entry, durable, Acks(self.ledger), next(self._numbers), ack.reply.arrived)
        self.backlog.add(job)
        self._attach(job, ack)
        if self.storing is not None and durable:
            self.storing.add(job)
        else:
            if job.is_retried_here:  # so its source need not keep it
                job.acks.accept()
            self.waits.line_up(job, self.handlers.place(event))
        return job

    def _attach(self, job: Job, ack: Ack) -> None:
        # A durable one is answered 200 only once it is stored. One that came during a stop may
        # never run, so the platform had better send it again.
        ack.ok_if_late = not job.durable and (self.is_open or job.envelope.is_callback)
        job.acks.add(ack)

    def _add_copy(self, job: Job, ack: Ack) -> None:
        self.counters.count(job.envelope.type, "duplicate")
        self._attach(job, ack)
        limits = self.settings.limits
        if len(self.ledger) > 2 * (limits.queue_events + limits.concurrency):
            self.ledger.pay(ack, ok=False)

    def _turn_away(self, ack: Ack, kind: str, outcome: str, ok: bool) -> None:
        self.counters.count(kind, outcome)
        self.ledger.pay(ack, ok)

    def _may_be_awaited(self, event: Envelope) -> bool:
        has_replicas = self.clicks.relay is not None
        return event.type in (MESSAGE, CARD_ACTION) and (self.slots.any_runs or has_replicas)

    def _shed(self, event: Envelope, ack: Ack) -> None:
        self._turn_away(ack, event.type, "refused", ok=False)
        self._shed_count += 1
        if trio.current_time() - self._warned >= 5:
            self._warned = trio.current_time()
            log.warning(
                "the queue is full: %d event(s) answered 500 so far, for the platform to send "
                "again. Raise Limits.concurrency, queue_events or queue_bytes, or add a replica",
                self._shed_count,
            )

    # While stopping

    def _refuse_unless_awaited(self, event: Envelope, ack: Ack) -> None:
        """An answer can overtake its wait. It has until its deadline, when it is answered 500."""
        if self.clicks.relay and event.type == CARD_ACTION and self.backlog.fits_awaited(event):
            self._accept(event, ack).instead = self.clicks.while_stopping
            ack.ok_if_late = False  # so that the user learns that nothing came of it
        elif len(self._at_door) < MAX_AT_DOOR and self.slots.may_ask_for(event):
            self._at_door.append((event, ack))
        else:
            self._turn_away(ack, event.type, "refused", ok=False)

    async def let_answers_in(self) -> NoReturn:
        try:
            while True:
                await self.waits.until_one_opens()
                for _ in range(len(self._at_door)):
                    event, ack = self._at_door.popleft()
                    if ack in self.ledger:
                        self._admit(event, ack)
                    else:
                        self.counters.count(event.type, "refused")
        finally:
            for event, ack in self._at_door:
                self._turn_away(ack, event.type, "refused", ok=False)
