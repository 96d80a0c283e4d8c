"""The runs under way, and their shares of `Limits.concurrency`."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .._inbox.durable import DurableInbox
from .._inbox.peers import chat_pin
from .._inbox.store import News
from .._wire.envelope import CARD_ACTION, MESSAGE, Envelope
from .isolation import Isolation
from .job import Job
from .lines import Lines

#: A conversation goes on after this long, even if the store has not noted that it does.
RESUME_WAIT = 0.5


class Run:
    """One task's work on a turn."""

    #: The turn's events, and those that its handler has taken by waiting for them.
    jobs: list[Job]
    taken: tuple[Job, ...] = ()
    #: When it began, and when its handler is cancelled.
    began = deadline = math.inf
    has_slot = has_ended = False
    #: Made when they are needed: for whoever waits for its end, and for its waits to take turns
    #: at getting a slot again.
    ended: trio.Event | None = None
    resuming: trio.Lock | None = None

    def __init__(self) -> None:
        self.jobs = []


class Slots:
    """A run has a slot while it works, and none while it waits for a user.

    For just as long, a durable inbox has it down as running, and so holds a crash against it.
    """

    def __init__(self, concurrency: int, lines: Lines, durable: DurableInbox | None) -> None:
        self._limiter = trio.CapacityLimiter(concurrency)
        self._concurrency = concurrency
        self._lines = lines
        self._durable = durable
        self._isolation = Isolation(lines)
        #: In the order in which they began.
        self._runs: dict[Run, None] = {}
        self._run_of: dict[Job, Run] = {}

    @property
    def any_working(self) -> bool:
        return self._limiter.borrowed_tokens > 0

    @property
    def free(self) -> int:
        return self._concurrency - self._limiter.borrowed_tokens

    @property
    def any_runs(self) -> bool:
        return bool(self._runs)

    def may_ask_for(self, event: Envelope) -> bool:
        """Whether a run might wait for this: any for a click, one in its chat for a message."""
        if event.type == MESSAGE:
            return any(run.jobs[0].envelope.chat_id == event.chat_id for run in self._runs)
        return event.type == CARD_ACTION and self.any_runs

    @property
    def spoken_for(self) -> int:
        """The slots that are taken, or about to be."""
        return min(self._concurrency, self._limiter.borrowed_tokens + self._lines.turns_due)

    async def take(self, run: Run) -> None:
        try:
            self._limiter.acquire_on_behalf_of_nowait(run)  # saves a pass of the scheduler
        except trio.WouldBlock:
            await self._limiter.acquire_on_behalf_of(run)
        run.has_slot = True

    def begin(self, run: Run, jobs: list[Job]) -> None:
        """`end` must follow."""
        run.jobs, run.began = jobs, trio.current_time()
        self._runs[run] = None
        for job in jobs:
            self._assign(job, run)

    async def watch(self, run: Run) -> News:
        """From now on a crash is held against its events. Returns what the store says of them."""
        if run.jobs[0].entry.is_suspect:
            self._give_back(run)
            await self._isolation.clear_the_way(run)
            await self.take(run)
        return await self._note_running(run)

    def end(self, run: Run) -> None:
        self._rest(run)
        self._runs.pop(run, None)
        for job in (*run.jobs, *run.taken):
            self._unassign(job)
        run.has_ended = True
        if run.ended is not None:
            run.ended.set()

    @asynccontextmanager
    async def resting(self, run: Run) -> AsyncIterator[None]:
        """Let other events have the slot while the block waits for a user."""
        self._rest(run)
        try:
            yield
        finally:
            run.resuming = run.resuming or trio.Lock()
            # The handler goes on even if only its wait was cancelled, and needs a slot for that.
            with trio.CancelScope(shield=True, deadline=run.deadline):
                async with run.resuming:
                    if not run.has_slot:
                        await self.take(run)
            if run.has_ended:  # the wait has outlived its handler
                self._give_back(run)
            elif run.jobs[0].durable and not self._isolation.is_working(run):
                with trio.move_on_after(RESUME_WAIT):
                    await self._note_running(run)

    def expire_all(self) -> None:
        """All runs are being cancelled, so none waits for a slot to unwind in."""
        for run in self._runs:
            run.deadline = -math.inf

    def run_of(self, job: Job) -> Run | None:
        return self._run_of.get(job)

    def adopt(self, run: Run, job: Job) -> None:
        run.taken += (job,)
        self._assign(job, run)

    def disown(self, run: Run, job: Job) -> None:
        run.taken = tuple(other for other in run.taken if other is not job)
        self._unassign(job)

    async def outlast_runs_before(self, moment: float) -> None:
        """Until all the runs that had begun by `moment` have ended."""
        while run := next((run for run in reversed(self._runs) if run.began <= moment), None):
            if run.ended is None:
                run.ended = trio.Event()
            await run.ended.wait()

    def _assign(self, job: Job, run: Run) -> None:
        self._run_of[job] = run
        # A stored message keeps its chat with this replica. A click, which is not stored, pins it.
        if self._durable and job.envelope.type == CARD_ACTION:
            self._durable.pin(chat_pin(job.envelope.scoped(job.envelope.chat_id)))

    def _unassign(self, job: Job) -> None:
        del self._run_of[job]
        if self._durable and job.envelope.type == CARD_ACTION:
            self._durable.unpin(chat_pin(job.envelope.scoped(job.envelope.chat_id)))

    async def _note_running(self, run: Run) -> News:
        assert self._durable is not None
        self._isolation.enter(run)
        is_sorted = run.jobs[0].place is not None  # sorting waits for no other replica
        return await self._durable.begin([job.entry for job in run.jobs], in_turn=is_sorted)

    def _rest(self, run: Run) -> None:
        self._give_back(run)
        if self._durable is not None:
            if self._isolation.is_working(run):
                self._durable.survived([job.entry for job in run.jobs])
            self._isolation.leave(run)

    def _give_back(self, run: Run) -> None:
        if run.has_slot:
            run.has_slot = False
            self._limiter.release_on_behalf_of(run)
