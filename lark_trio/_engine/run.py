"""One event's story, and the tasks around it."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import trio

from .._api.caller import Caller
from .._base.errors import InboxError
from .._base.settings import Settings
from .._base.stats import Counters
from .._base.status import Board
from .._base.tasks import open_nursery
from .._bot.api import Api
from .._bot.context import Context
from .._bot.handling import Handlers
from .._inbox.durable import DurableInbox
from .._inbox.memory import MemoryInbox
from .._wire.envelope import CARD_ACTION
from .acks import Ledger
from .attempts import Attempts
from .backlog import Backlog
from .conversations import Conversations
from .endings import Endings
from .intake import Intake
from .job import Job, Verdict
from .lines import Lines, Turn
from .outage import Outage
from .slots import Run, Slots
from .waits import Waits

log = logging.getLogger("lark_trio.handlers")

MAX_SUCCESSORS = 32


class Engine:
    """For one `serve`. All its tasks live in `nursery`, and end when that is cancelled."""

    def __init__(
        self,
        nursery: trio.Nursery,
        settings: Settings,
        *,
        handlers: Handlers,
        api: Api,
        caller: Caller,
        memory: MemoryInbox,
        durable: DurableInbox | None,
        board: Board,
        counters: Counters,
    ) -> None:
        limits, timing = settings.limits, settings.timing
        self._nursery = nursery
        #: The `run_event` tasks that have no turn yet.
        self._successors = 1
        self._durable = durable
        self._counters = counters
        self._ledger = ledger = Ledger(timing.ack_deadline, counters)
        self._backlog = backlog = Backlog(limits, counters)
        self._lines = lines = Lines()
        self._waits = waits = Waits(lines)
        self._slots = slots = Slots(limits.concurrency, lines, durable)
        self._outage = Outage(caller.transport, lines)
        self._attempts = Attempts(
            handlers, caller.host, timing.handler_timeout, self._outage, counters
        )
        self._endings = endings = Endings(memory, durable, backlog, handlers, counters)
        self._intake = Intake(
            limits,
            handlers,
            memory,
            durable,
            ledger,
            backlog,
            lines,
            waits,
            slots,
            endings,
            board,
            counters,
        )
        session = Conversations(nursery, backlog, lines, waits, slots, self._attempts, endings)
        self._context = Context(caller.host, api, caller, session)
        #: The `Sink` for sources.
        self.receive = self._intake.receive

    async def run_event(self) -> None:
        """One event, from its turn to its end.

        Such a task waits for the next turn, and starts its own successor once it has one. So each
        running event has a task, a queued one has none, and events start in order.

        It survives whatever a filter, middleware, handler or hook does, and a store that fails.
        """
        run = Run()
        await self._lines.wait_for_turn()
        await self._slots.take(run)
        turn = self._lines.start_turn()  # only now, so that the most urgent gets the slot
        self._start_successors()

        try:
            if turn is None:
                return
            job = turn.jobs[0]
            self._slots.begin(run, turn.jobs)
            if job.durable and not await self._is_still_ours(run, turn):
                return
            if job.place is None:
                return await self._sort(turn)
            outcome = await self._attempts.run(run, self._context)
        finally:
            self._slots.end(run)

        if outcome.error is not None:
            self._put_back(run.taken)
            retry_after = await self._endings.record_failure(turn.jobs, outcome, run.taken)
            if retry_after is not None:
                return self._lines.repeat_turn(turn, retry_after)
        elif outcome.verdict is Verdict.HANDLED or not await self._keep_for_a_wait(job):
            self._endings.record_success(turn.jobs, outcome, run.taken)
        self._lines.end_turn(turn)

    def _start_successors(self) -> None:
        """One, or one for each turn that can start, which the burst benchmark needs."""
        self._successors -= 1
        if not self._successors:
            ready = self._lines.turns_next
            self._successors = (ready and min(ready, self._slots.free, MAX_SUCCESSORS)) or 1
            for _ in range(self._successors):
                self._nursery.start_soon(self.run_event, name="run_event")

    async def _is_still_ours(self, run: Run, turn: Turn) -> bool:
        """Have the inbox note the run. If another replica has taken over, end the turn."""
        if turn.jobs[0].place is None and not turn.jobs[0].recovered:
            return True  # noting a sort only after a restart is enough to catch a deadly filter
        if lost := await self._slots.watch(run):
            log.warning("event %r was taken over by another replica", lost[0].envelope.id)
            self._endings.forget(lost)
            self._put_back([job for job in turn.jobs if job not in lost])
            self._lines.end_turn(turn)
        return not lost

    async def _sort(self, turn: Turn) -> None:
        """The turn of a message whose line depends on its filters: it moves to that line."""
        (job,) = turn.jobs
        self._waits.line_up(job, await self._attempts.sort(job, self._context))
        self._backlog.compact(job)
        self._lines.end_turn(turn)

    def _put_back(self, jobs: Iterable[Job]) -> None:
        """Return stored messages to their lines, for a replay or else for their handlers."""
        for job in jobs:
            if job.durable:
                job.envelope.shrink()  # the next run must not see what this one did to it
                self._waits.line_up(job, job.place)

    async def _keep_for_a_wait(self, job: Job) -> bool:
        """A click can overtake its wait, which only a handler that ran before it can open."""
        if job.envelope.type != CARD_ACTION:
            return False
        if not self._slots.any_working:  # then no wait is about to open, so let the user go
            job.acks.accept()
        until = functools.partial(self._slots.outlast_runs_before, job.arrived)
        return await self._waits.keep(job, until)

    async def start(self) -> None:
        """Stored events are put in line now, and wait there for `logged_in`."""
        self._lines.hold(self)
        if self._durable is not None:
            await self._intake.recover(self._durable)
            self._nursery.start_soon(self._intake.store, self._durable)
            self._nursery.start_soon(self._keep_recovering, self._durable)
            self._nursery.start_soon(self._outage.watch)
        self._nursery.start_soon(self._ledger.meet_deadlines)
        self._nursery.start_soon(self.run_event)

    def logged_in(self) -> None:
        self._lines.let_go(self)

    async def drain(self, grace: float) -> None:
        """Refuse all but what conversations wait for, and give accepted events `grace` seconds."""
        self._intake.is_open = False
        self._lines.hurry()
        async with open_nursery() as draining:
            draining.cancel_scope.relative_deadline = grace
            draining.start_soon(self._intake.let_answers_in)
            await self._lines.wait_until_idle()
            while self._intake.unstored:
                await self._intake.wait_until_stored()
                await self._lines.wait_until_idle()
            draining.cancel_scope.cancel()

    def abandon(self) -> None:
        """Cancel all runs, answer 500 to whatever is still owed an answer, and say what is left."""
        self._intake.is_open = False
        self._nursery.cancel_scope.cancel()
        self._slots.expire_all()
        unstored = set(self._intake.unstored)
        unacked, lost, kept = list[str](), list[str](), list[str]()
        for job in self._backlog.jobs.values():
            self._counters.count(job.envelope.type, "cancelled")
            if job.acks.refuse() or job in unstored:
                unacked.append(job.envelope.id)
            elif not job.envelope.is_callback:
                (kept if job.durable else lost).append(job.envelope.id)
        self._ledger.refuse_all()
        for ids, fate in (
            (unacked, "answered 500, for the platform to send again"),
            (kept, "kept in the inbox"),
            (lost, "already acked, and so LOST"),
        ):
            for start in range(0, len(ids), 100):
                log.warning("cancelled events, %s: %r", fate, ids[start : start + 100])

    async def _keep_recovering(self, inbox: DurableInbox) -> NoReturn:
        while True:
            await trio.sleep(inbox.claim_interval)
            with suppress(InboxError):  # the inbox has logged it
                await self._intake.recover(inbox)
