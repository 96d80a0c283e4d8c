"""The engine's side of a durable inbox: what arrives goes in, and what is ours to run comes out."""

from __future__ import annotations

import itertools
import math
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import NoReturn

import trio

from .._base.errors import InboxError
from .._base.settings import MIB
from .._base.stats import Counters
from .._bot.routing.handling import Handlers
from .._inbox.durable import FAILURE_PAUSE, DurableInbox
from .._inbox.entry import GUILTY, Entry
from .._inbox.store import UNSORTED, Added, Addition, Pending, Room
from .._wire.envelope import MESSAGE, parse
from .acks import Acks, Ledger
from .backlog import Backlog
from .job import Job
from .lines import Lines
from .slots import Slots
from .waits import Waits, shared_line

#: The most that goes in one commit, and the most besides that one exchange brings.
PAGE = 1000
PAGE_BYTES = 8 * MIB
#: Acks have a deadline and handlers have none. So a commit of this many events, which only a burst
#: makes, holds handlers back for a moment.
BURST = 50
BURST_HOLD = 0.3
#: Lines that wait for another replica ask again this often, in case word of their turn was lost.
RECHECK = 5.0

_OUTCOMES = {
    Added.RELAYED: "relayed",
    Added.KNOWN: "duplicate",
    Added.CROWDED: "refused",
    Added.FULL: "refused",
}


@dataclass(eq=False)
class Storing:
    """Only what the store hands out is put in line, so lines follow the order of storing."""

    inbox: DurableInbox
    by_tenant: bool
    handlers: Handlers
    ledger: Ledger
    backlog: Backlog
    lines: Lines
    waits: Waits
    slots: Slots
    counters: Counters

    def __post_init__(self) -> None:
        #: Accepted, and not yet in the store. Oldest first.
        self.unstored: OrderedDict[Job, None] = OrderedDict()
        #: Set when the client stops. Once all that it accepted is stored, it takes on no more work.
        self.is_stopping = False
        self._takes_work = True
        self._stored = trio.lowlevel.ParkingLot()
        self._next_recheck = -math.inf

    def add(self, job: Job) -> None:
        self.unstored[job] = None
        self.inbox.want_exchange()

    async def wait_until_stored(self) -> None:
        while self.unstored:
            await self._stored.park()

    async def keep_exchanging(self) -> NoReturn:
        while True:
            await self.inbox.wait_until_wanted()
            oldest = list(itertools.islice(self.unstored, PAGE))
            sizes = itertools.accumulate((len(job.envelope.raw) for job in oldest), initial=0)
            jobs = [job for job, before in zip(oldest, sizes, strict=False) if before < PAGE_BYTES]
            if len(jobs) >= BURST:
                self.lines.hold(self, BURST_HOLD)
            try:
                await self.exchange(jobs)
            except InboxError:  # the inbox has logged it
                await self._sit_out_failure()
            if len(jobs) >= BURST and not self.unstored:  # none came meanwhile, so it is over
                self.lines.let_go(self)

    async def exchange(self, jobs: list[Job]) -> None:
        """Store these and acknowledge them, and put in line whatever the store has for us."""
        self._takes_work &= not self.is_stopping or bool(self.unstored)
        news = await self.inbox.exchange([self._addition(job) for job in jobs], self._room(jobs))
        for pending in news.pending:
            self._take_in(pending)
        for job, added in zip(jobs, news.added, strict=True):
            if job in self.unstored:  # a duplicate, another replica's, or one for a later page
                self._let_go(job, _OUTCOMES.get(added))
        self._stored.unpark_all()

        for key in news.unblocked:
            if blocked := self.backlog.jobs.get(key):
                self.lines.unblock(blocked)
        if trio.current_time() >= self._next_recheck:
            self._next_recheck = trio.current_time() + RECHECK
            self.lines.unblock_all()
        if self.unstored or (news.more and min(self._room([])[:2]) > 0):
            self.inbox.want_exchange()

    async def _sit_out_failure(self) -> None:
        """Until an exchange works that adds nothing, as it may be the additions that fail."""
        self._next_recheck = -math.inf
        while True:
            for job in list(self.unstored):
                self._let_go(job, "refused")
            self._stored.unpark_all()
            await trio.sleep(FAILURE_PAUSE)
            try:
                await self.exchange([])
            except InboxError:
                self.lines.hold(self.inbox)  # or their runs would wait in the slots of callbacks
            else:
                return self.lines.let_go(self.inbox)

    def _addition(self, job: Job) -> Addition:
        event = job.envelope
        if event.type != MESSAGE or self.inbox.peers is None:
            return Addition(event.key, event.type, event.raw)
        line = ""
        if self.handlers.spans_chats(MESSAGE):
            place = self.handlers.place(event)
            line = shared_line(place) if place else UNSORTED
        chat = event.scoped(event.chat_id)
        return Addition(event.key, event.type, event.raw, chat, event.actor, line)

    def _room(self, adding: list[Job]) -> Room:
        """What is added leaves its place to whatever is next in the store, usually itself."""
        events, size = self.backlog.room(self.slots.spoken_for, for_answers=self.waits.any_open)
        if not self._takes_work and not self.waits.any_open:
            events = 0
        return Room(
            min(events, PAGE) + len(adding),
            min(size, PAGE_BYTES) + sum(len(job.envelope.raw) for job in adding),
            adopting=not self.is_stopping,
        )

    def _take_in(self, pending: Pending) -> None:
        if self.inbox.has_ended(pending.key):
            return
        job = self.backlog.jobs.get(pending.key)
        if job is None:
            job = self._recover(pending)
        elif job in self.unstored and not (pending.failures or pending.starts):
            del self.unstored[job]
        elif job in self.unstored:  # a copy of one with a history
            self._let_go(job, "duplicate")
            job = self._recover(pending)
        else:
            return
        if job is not None:
            job.number, job.entry.line = pending.seq, pending.line
            job.instead = None if self._takes_work else self._leave_in_store
            job.acks.accept()
            self.waits.line_up(job, self.handlers.place(job.envelope))

    def _recover(self, pending: Pending) -> Job | None:
        entry = Entry(pending.key, pending.type, pending.payload, pending.failures, pending.starts)
        event = parse(entry.payload, by_tenant=self.by_tenant)
        if event is None or entry.starts >= GUILTY:
            guilty = f"the process died in {GUILTY} of its runs, the last two alone"
            self.inbox.set_aside(entry, guilty if event else "unreadable payload")
            return None
        event.key, arrived = entry.key, trio.current_time()
        if pending.recovered and event.sent_at:  # or messages hours apart would pass for one batch
            arrived -= max(0, time.time() - event.sent_at.timestamp())
        job = Job(event, entry, True, Acks(self.ledger), pending.seq, arrived, pending.recovered)
        self.backlog.add(job)
        return job

    def _let_go(self, job: Job, outcome: str | None) -> None:
        del self.unstored[job]
        self.backlog.remove(job)
        job.acks.refuse() if outcome == "refused" else job.acks.accept()
        if outcome is not None:
            self.counters.count(job.envelope.type, outcome)

    async def _leave_in_store(self, job: Job) -> None:
        self.backlog.remove(job)
