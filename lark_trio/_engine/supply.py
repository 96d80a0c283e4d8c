"""The engine's side of the inbox: what arrives goes in, and what is ours to run comes out."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from .._base.errors import InboxError
from .._base.story import Outcome
from .._bot.events.wanted import addresses_of
from .._journal.records import Journal
from .._store.contract import Added, Addition, Committed, Pending, Room
from .._store.entry import Entry
from .._store.inbox import FAILURE_PAUSE
from .._wire.envelope import CALLBACKS, Envelope, parse
from .._wire.whose import user_of
from .acks import Acks
from .forwarding import Forwarding
from .job import Job
from .questions import expect_waits
from .shared import Shared

log = logging.getLogger("lark_trio.inbox")

#: Lines that wait for another replica ask again this often.
RECHECK = 5.0
#: The most waiting events that one commit reads.
FETCH = 200
#: The share of a lease for which we trust it.
TRUST = 0.9

_OUTCOMES: dict[Added, Outcome] = {
    Added.RELAYED: "relayed",
    Added.FORWARDED: "relayed",
    Added.KNOWN: "duplicate",
    Added.REFUSED: "refused",
    Added.FULL: "refused",
}


class _Arrived(Struct):
    """What has been taken in from the store, and is yet to be put in line."""

    jobs: list[Job] = field(default_factory=list)
    #: The keys of the events with a wait that one of those may answer.
    waiters: list[str] = field(default_factory=list)


class Supply:
    """Only what the store hands out is put in line, so lines follow the order of storing."""

    def __init__(self, shared: Shared, forwarding: Forwarding) -> None:
        self._shared = shared
        self._inbox = shared.inbox
        self._forwarding = forwarding
        #: Accepted and not yet in the store, oldest first, and whether each is wanted here.
        self.unstored: dict[Job, bool] = {}
        self.is_closed = False
        #: Told when the first timer falls due.
        self.on_timer: Callable[[float], None] = lambda due: None
        #: What the last commit said.
        self.last = Committed(more=True)
        #: Counts the times that we have let go of all events, and the last that the store knows of.
        self._losses = self._losses_told = 0
        self._trusted_until = math.inf
        self._committed = trio.lowlevel.ParkingLot()
        self._next_recheck = -math.inf

    def add(self, job: Job, is_wanted: bool) -> None:
        self._shared.backlog.add(job)
        self.unstored[job] = is_wanted
        self._inbox.want_commit()

    def acks_when_stored(self, event: Envelope) -> bool:
        """All else is the same for every store. If it is not durable, the ack awaits a run."""
        return event.is_timer or (self._inbox.store.is_durable and not event.is_callback)

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """It is tested after each commit."""
        while not condition():
            await self._committed.park()

    async def next_commit(self) -> None:
        """Until one has been made that began after this call."""
        for _ in range(2):
            self._inbox.want_commit()
            await self._committed.park()

    async def read_journal(self, job: Job) -> None:
        """After a write whose answer was lost, only the store knows whether it was made."""
        entry = job.entry
        entry.is_fetched = True
        for event in (await self._inbox.saved(entry)).fetched:
            if event.key == entry.key:
                entry.journal, job.run = Journal(event.journal), None

    def give_up_unstored(self) -> list[Job]:
        jobs = list(self.unstored)
        self.unstored.clear()
        for job in jobs:
            job.acks.refuse()
            self._shared.backlog.remove(job)
        return jobs

    async def check_store(self) -> None:
        """One that fails now is an error. This reads nothing, as a page may be too large."""
        with trio.CancelScope(shield=True):
            await self._commit()

    async def first_page(self) -> None:
        """Until what was stored before has begun to queue, or reading that has failed."""
        await self._committed.park()

    async def keep_committing(self) -> None:
        """Until the inbox is closed."""
        inbox = self._inbox
        while not inbox.is_closed:
            try:
                await self._exchange()
            except InboxError:  # the inbox has logged it
                await self._sit_out_failure()
            await inbox.wait_until_wanted(self.last.next_deadline)

    async def listen(self) -> NoReturn:
        while True:
            await self._inbox.store.wait_for_news()
            self._inbox.want_commit()

    async def mind_lease(self) -> NoReturn:
        """Our runs end before another replica may begin them."""
        while True:
            await trio.sleep_until(self._trusted_until)
            if trio.current_time() >= self._trusted_until:
                self._lose_all()
                await self.wait_until(lambda: trio.current_time() < self._trusted_until)

    async def _exchange(self) -> None:
        """Store and acknowledge what has come, and put in line whatever the store has for us."""
        shared, losses = self._shared, self._losses
        jobs, additions, size = self._oldest_unstored()
        room = self._room(len(jobs), size)
        result = await self._commit(additions, room)
        arrived = _Arrived()
        if losses == self._losses:
            self._take_in(result.pending, arrived)
        if self.unstored:
            await self._see_off_the_rest(jobs, result, arrived)
        if self._forwarding.incoming:
            await self._fetch_forwarded(arrived)
        overdue = self._not_in_hand(result.overdue) if result.overdue else []
        if arrived.waiters or overdue:  # whoever waits for these must be ready for them first
            asleep = [key for key in arrived.waiters if key not in shared.backlog.jobs]
            keys = [*dict.fromkeys(asleep), *overdue[: room.events if room else 0]]
            await self._fetch(keys, woken := _Arrived())
            arrived.jobs[:0] = woken.jobs
        for job in arrived.jobs:
            place = shared.handlers.place(job.envelope, handler := job.handler)
            if not job.is_lost:  # and one that has begun to run is no wait's answer
                shared.line_up(job, replace(place, awaitable=False) if handler else place)
        if self._committed:
            self._committed.unpark_all()
        is_behind = (result.more or overdue) and self._has_room()
        if is_behind or self.unstored or self._forwarding.incoming:
            self._inbox.want_commit()

    async def _see_off_the_rest(
        self, jobs: list[Job], result: Committed, arrived: _Arrived
    ) -> None:
        """Those of `jobs` that were not handed out: duplicates, others', or for a later page."""
        verdicts = list(zip(jobs, result.added or [Added.REFUSED] * len(jobs), strict=True))
        if result.more:  # a callback does not queue behind what the store has yet to hand out
            left = [j for j, added in verdicts if added is Added.STORED and j in self.unstored]
            await self._fetch([j.entry.key for j in left if j.envelope.is_callback], arrived)
        for job, added in verdicts:
            if job in self.unstored:
                self._see_off(job, added)

    async def _fetch_forwarded(self, arrived: _Arrived) -> None:
        """Like our own callbacks, those from other replicas go ahead of what is still stored."""
        backlog = self._shared.backlog
        keys, self._forwarding.incoming = self._forwarding.incoming, []
        keys = [key for key in keys if key not in backlog.jobs and key not in self._inbox.ended]
        await self._fetch(keys[: backlog.room_for_awaited()], arrived)

    async def _commit(
        self,
        additions: Sequence[Addition] = (),
        room: Room | None = None,
        fetch: Sequence[str] = (),
    ) -> Committed:
        result = await self._inbox.commit(additions, room, fetch)
        shared, began = self._shared, self._inbox.began
        self._trusted_until = began + TRUST * self._inbox.store.lease
        if result.was_dismissed:
            self._lose_all()
            self._inbox.want_commit()
        if room is not None:
            self.last = result
        for key in result.lost:
            if (job := shared.backlog.jobs.get(key)) and job not in self.unstored:
                self._lose(job)
        for key in result.unblocked:
            if job := shared.backlog.jobs.get(key):
                shared.lines.unblock(job)
        if began >= self._next_recheck:
            self._next_recheck = began + RECHECK
            shared.lines.unblock_shared()
        for note in result.notes:
            self._forwarding.read(note)
        if result.next_timer < math.inf:
            self.on_timer(result.next_timer)
        return result

    async def _sit_out_failure(self, fetch: Sequence[str] = ()) -> Committed:
        """Until a commit works that adds nothing, as it may be the additions that fail."""
        self._next_recheck = -math.inf
        while True:
            for job in list(self.unstored):
                self._see_off(job, Added.REFUSED)
            self._committed.unpark_all()
            await trio.sleep(FAILURE_PAUSE)
            if self._inbox.is_closed:
                return Committed()
            try:
                result = await self._commit(fetch=fetch)
            except InboxError:
                self._shared.lines.hold(self._inbox)  # their runs could record nothing
            else:
                self._shared.lines.let_go(self._inbox)
                self._inbox.want_commit()
                return result

    # What goes in

    def _oldest_unstored(self) -> tuple[list[Job], list[Addition], int]:
        """Enough for one commit, and their bytes."""
        jobs: list[Job] = []
        additions, size, pace = [], 0, self._inbox.pace
        for job, is_wanted in self.unstored.items():
            if len(jobs) >= pace.rows or size >= pace.bytes:
                break
            jobs.append(job)
            additions.append(self._addition(job, is_wanted))
            size += len(job.envelope.raw)
        return jobs, additions, size

    def _addition(self, job: Job, is_wanted: bool) -> Addition:
        shared, event, line = self._shared, job.envelope, ""
        if self._inbox.is_shared and shared.handlers.plan(event.type).spans_chats:
            line = shared.stored_line(job, shared.handlers.place(event))
        where = event.scoped(event.chat_id), user_of(event), job.addresses, line
        return Addition(event.key, event.type, event.raw, *where, event.is_callback, is_wanted)

    def _see_off(self, job: Job, added: Added) -> None:
        del self.unstored[job]
        self._shared.backlog.remove(job)
        if (outcome := _OUTCOMES.get(added)) == "refused":
            job.acks.refuse()
        elif added is Added.FORWARDED:
            job.acks.note_stored()
            self._forwarding.await_result(job.entry.key, job.acks)
        else:
            job.acks.accept()
        if outcome is not None:
            self._shared.story.count(job.entry.key, job.entry.type, outcome)

    # What comes out

    def _room(self, adding: int = 0, adding_bytes: int = 0) -> Room | None:
        """What is added leaves its place to whatever is next in the store, usually itself."""
        shared, pace = self._shared, self._inbox.pace
        if self._losses != self._losses_told:
            if any(job.is_lost for job in shared.backlog.jobs.values()):
                return None  # their runs are unwinding, and they may be handed out again
            self._losses_told = self._losses
            self._inbox.store.start_over()
        events, size = shared.backlog.room(shared.lines.slots_spoken_for, shared.waits.any_open)
        return Room(min(events, pace.rows) + adding, min(size, pace.bytes) + adding_bytes)

    def _has_room(self) -> bool:
        room = None if self.is_closed else self._room()
        return room is not None and room.events > 0 and room.bytes > 0

    def _not_in_hand(self, overdue: Sequence[str]) -> list[str]:
        known, keys = self._shared.backlog.jobs, () if self._inbox.is_stopping else overdue
        return [k for k in dict.fromkeys(keys) if k not in known and k not in self._inbox.ended]

    def _take_in(self, events: Sequence[Pending], arrived: _Arrived) -> None:
        """All but those that we have in line already, or are through with."""
        shared, inbox = self._shared, self._inbox
        for event in () if self.is_closed else events:
            job = shared.backlog.jobs.get(event.key)
            if event.key in inbox.ended or (job is not None and job not in self.unstored):
                continue
            if job is not None:
                del self.unstored[job]
                job.acks.accept() if self.acks_when_stored(job.envelope) else job.acks.note_stored()
            elif (job := self._recover(event)) is None:
                continue
            entry, job.number, job.came = job.entry, event.seq, event.came or inbox.began_at
            entry.line, entry.must_ask = event.line, event.asks
            entry.failures, entry.starts = event.failures, event.starts
            if event.journal:
                entry.journal = Journal(event.journal)
                expect_waits(job, shared.waits)
            shared.story.tell(entry.key, entry.type, "stored")
            arrived.jobs.append(job)
            arrived.waiters += event.waiters

    def _recover(self, stored: Pending) -> Job | None:
        shared, entry = self._shared, Entry(stored.key, stored.type)
        event = parse(
            stored.payload, stored.type in CALLBACKS or stored.origin != "", shared.by_tenant
        )
        if event is None:
            entry.state, entry.error = "dead", "unreadable payload"
            shared.story.count(entry.key, entry.type, "dead", entry.error)
            self._inbox.save(entry)
            return None
        event.key, arrived = entry.key, trio.current_time()
        if stored.asks and event.sent_at:  # or messages hours apart would pass for one batch
            arrived -= max(0, time.time() - event.sent_at.timestamp())
        acks = self._forwarding.acks_for(entry.key, stored.origin) if stored.origin else None
        job = Job(event, entry, acks or Acks(shared.ledger), addresses_of(event), arrived)
        job.acks.note_stored() if acks else job.acks.accept()
        job.is_for_later = self._inbox.is_stopping and acks is None
        shared.backlog.add(job)
        return job

    async def _fetch(self, keys: list[str], arrived: _Arrived) -> None:
        """Take in these events, wherever they lie."""
        losses = self._losses
        while keys and losses == self._losses and not self.is_closed:
            page, keys = keys[: (size := min(FETCH, self._inbox.pace.rows))], keys[size:]
            try:
                result = await self._commit(fetch=page)
            except InboxError:
                result = await self._sit_out_failure(page)
            if losses == self._losses:
                self._take_in(result.fetched, arrived)

    # What is no longer ours

    def _lose_all(self) -> None:
        if jobs := [job for job in self._shared.backlog.jobs.values() if job not in self.unstored]:
            log.warning(
                "the lease has run out, so %d event(s) are left to their next owner", len(jobs)
            )
        self._losses += 1
        for job in jobs:
            self._lose(job)

    def _lose(self, job: Job) -> None:
        """One whose turn is under way is let go at the end of that."""
        job.is_lost = True
        job.acks.accept()
        if job.run is not None and job.run.has_begun:
            job.run.cut_off()
        else:
            self._shared.let_go(job)
