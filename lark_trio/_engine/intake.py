"""The door: a payload is turned away here, or becomes a job that is stored and put in line."""

from __future__ import annotations

import itertools
import logging
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import NoReturn

import trio

from .._base.errors import InboxError
from .._base.settings import MIB, Limits
from .._base.source import Reply
from .._base.stats import Counters
from .._base.status import Board
from .._bot.handling import Handlers
from .._inbox.durable import DurableInbox
from .._inbox.entry import Entry
from .._inbox.memory import MemoryInbox
from .._wire.envelope import CARD_ACTION, MESSAGE, Envelope, parse
from .acks import Ack, Acks, Ledger
from .backlog import Backlog
from .endings import Endings
from .job import Job
from .lines import Lines
from .slots import Slots
from .waits import Waits

log = logging.getLogger("lark_trio.handlers")

#: The most that goes in one commit.
BATCH = 1000
BATCH_BYTES = 8 * MIB
#: Acks have a deadline and handlers have none. So a commit of this many events, which only a burst
#: makes, holds handlers back for a moment.
BURST = 50
BURST_HOLD = 0.3
MAX_AT_DOOR = 1000


@dataclass(eq=False)
class Intake:
    limits: Limits
    handlers: Handlers
    memory: MemoryInbox
    durable: DurableInbox | None
    ledger: Ledger
    backlog: Backlog
    lines: Lines
    waits: Waits
    slots: Slots
    endings: Endings
    board: Board
    counters: Counters

    def __post_init__(self) -> None:
        #: False once the client is stopping.
        self.is_open = True
        #: Accepted, and not yet in the durable inbox. Oldest first.
        self.unstored: deque[Job] = deque()
        self._numbers = itertools.count()
        self._to_store = trio.lowlevel.ParkingLot()
        self._stored = trio.lowlevel.ParkingLot()
        self._at_door: deque[tuple[Envelope, Ack]] = deque()
        self._shed_count, self._warned = 0, -math.inf

    def receive(self, payload: bytes, reply: Reply) -> None:
        """The `Sink` of every source."""
        ack = Ack(reply)
        self.ledger.owe(ack)
        event = parse(payload, reply.wants_result)
        if event is None:
            log.error("answered 500 to a payload of %d bytes that is no event", len(payload))
            self._turn_away(ack, "unknown", "unreadable", ok=False)
            return
        self.board.last_event = time.time()
        if event.is_callback:
            ack.empty_result = self.handlers.empty_result
        self._admit(event, ack)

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

    def _accept(self, event: Envelope, ack: Ack) -> None:
        # A callback's answer rides on its ack, so it never goes to a durable inbox.
        durable = self.durable is not None and not event.is_callback
        entry = Entry(event.key, event.type, event.raw)
        job = Job(event, entry, durable, Acks(self.ledger), next(self._numbers), ack.reply.arrived)
        self.backlog.add(job)
        self._attach(job, ack)
        if durable:
            self.unstored.append(job)
            self._to_store.unpark()
        else:
            self._line_up(job)

    def _attach(self, job: Job, ack: Ack) -> None:
        # A durable one is answered 200 only once it is stored. One that came during a stop may
        # never run, so the platform had better send it again.
        ack.ok_if_late = not job.durable and (self.is_open or job.envelope.is_callback)
        job.acks.add(ack)

    def _add_copy(self, job: Job, ack: Ack) -> None:
        self.counters.count(job.envelope.type, "duplicate")
        self._attach(job, ack)
        if len(self.ledger) > 2 * (self.limits.queue_events + self.limits.concurrency):
            self.ledger.pay(ack, ok=False)

    def _line_up(self, job: Job) -> None:
        self.waits.line_up(job, self.handlers.place(job.envelope))

    def _turn_away(self, ack: Ack, kind: str, outcome: str, ok: bool) -> None:
        self.counters.count(kind, outcome)
        self.ledger.pay(ack, ok)

    def _may_be_awaited(self, event: Envelope) -> bool:
        return event.type in (MESSAGE, CARD_ACTION) and self.slots.any_runs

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
        if len(self._at_door) < MAX_AT_DOOR and self.slots.may_ask_for(event):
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

    # With a durable inbox

    async def store(self, inbox: DurableInbox) -> NoReturn:
        """Commit all that has come meanwhile, acknowledge it, and put it in line."""
        while True:
            while not self.unstored:
                await self._to_store.park()
            oldest = list(itertools.islice(self.unstored, BATCH))
            sizes = itertools.accumulate((len(job.envelope.raw) for job in oldest), initial=0)
            jobs = [job for job, before in zip(oldest, sizes, strict=False) if before < BATCH_BYTES]
            if len(jobs) >= BURST:
                self.lines.hold(self, BURST_HOLD)
            try:
                are_new: list[bool] | None = await inbox.add([job.entry for job in jobs])
            except InboxError:
                are_new = None
            for index, job in enumerate(jobs):
                self.unstored.popleft()
                job.acks.refuse() if are_new is None else job.acks.accept()
                if are_new and are_new[index]:
                    self._line_up(job)
                else:
                    self.counters.count(job.envelope.type, "duplicate" if are_new else "refused")
                    self.backlog.remove(job)
            self._stored.unpark_all()

    async def wait_until_stored(self) -> None:
        while self.unstored:
            await self._stored.park()

    async def recover(self, inbox: DurableInbox) -> None:
        """Put in line what the store holds and nobody works on."""
        room = self.backlog.room(self.slots.spoken_for) if self.is_open else 0
        unreadable, now, wall_clock = [], trio.current_time(), time.time()
        for entry in await inbox.claim(room, known=self.backlog.jobs):
            if (event := parse(entry.payload)) is None:
                unreadable.append(entry)
                continue
            event.key = entry.key
            # Messages that were written hours apart must not pass for one batch.
            age = max(0, wall_clock - event.sent_at.timestamp()) if event.sent_at else 0
            job = Job(event, entry, True, Acks(self.ledger), next(self._numbers), now - age, True)
            job.acks.accept()
            self.backlog.add(job)
            self._line_up(job)
        if unreadable:
            await inbox.fail(unreadable, "unreadable payload", for_good=True)
