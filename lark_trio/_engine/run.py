"""One event's story, and the tasks around it."""

from __future__ import annotations

import logging
from collections.abc import Iterable

import trio

from .._api.transport import Transport
from .._base.settings import Settings
from .._base.stats import Counters
from .._base.status import Board
from .._base.tasks import open_nursery
from .._bot.api import Api
from .._bot.events.context import Context
from .._bot.routing.handling import Handlers
from .._inbox.durable import DurableInbox
from .._inbox.memory import MemoryInbox
from .._wire.envelope import CARD_ACTION
from .acks import Ledger
from .attempts import Attempts
from .backlog import Backlog
from .clicks import Clicks
from .conversations import Conversations
from .endings import Endings
from .intake import Intake
from .job import Job, Verdict
from .lines import Lines, Turn
from .outage import Outage
from .relay import Relay
from .slots import Run, Slots
from .storing import Storing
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
        transport: Transport,
        memory: MemoryInbox,
        durable: DurableInbox | None,
        board: Board,
        counters: Counters,
    ) -> None:
        limits, timing = settings.limits, settings.timing
        self._nursery = nursery
        #: The `run_event` tasks that have no turn yet.
        self._successors = 1
        self._counters = counters
        self._ledger = ledger = Ledger(timing.ack_deadline, counters)
        self._backlog = backlog = Backlog(limits, counters)
        self._lines = lines = Lines()
        self._waits = waits = Waits(lines, durable)
        self._slots = slots = Slots(limits.concurrency, lines, durable)
        self._outage = Outage(transport, lines)
        self._attempts = Attempts(
            handlers, transport.host, timing.handler_timeout, self._outage, counters
        )
        self._endings = endings = Endings(settings, memory, durable, backlog, handlers, counters)
        self._storing, self._relay = None, None
        if durable:
            by_tenant = settings.store_app
            self._storing = Storing(
                durable, by_tenant, handlers, ledger, backlog, lines, waits, slots, counters
            )
        if durable and durable.peers:
            self._relay = Relay(nursery, durable, durable.peers, timing.ack_deadline)
        self._clicks = Clicks(waits, slots, endings, self._relay)
        self._intake = Intake(
            settings,
            handlers,
            memory,
            self._storing,
            ledger,
            backlog,
            self._clicks,
            waits,
            slots,
            endings,
            board,
            counters,
        )
        session = Conversations(nursery, backlog, lines, waits, slots, self._attempts, endings)
        self._context = Context(transport.host, api, transport, session)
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
            is_click = job.envelope.type == CARD_ACTION
            if job.instead and job.place:  # it came only for a wait, and none has taken it
                self._slots.end(run)
                await job.instead(job)
                return self._lines.end_turn(turn)
            if is_click and await self._clicks.hand_over(job):
                return self._lines.end_turn(turn)
            self._slots.begin(run, turn.jobs)
            if job.durable and not await self._may_begin(run, turn):
                return
            if job.place is None:
                return await self._sort(turn)
            outcome = await self._attempts.run(run, self._context)
        finally:
            self._slots.end(run)

        if outcome.error is not None:
            self._put_back(run.taken)
            retry_after = self._endings.record_failure(turn.jobs, outcome, run.taken)
            if retry_after is not None:
                return self._lines.repeat_turn(turn, retry_after)
        elif outcome.verdict is Verdict.HANDLED or not (is_click and await self._clicks.keep(job)):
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

    async def _may_begin(self, run: Run, turn: Turn) -> bool:
        """Have the inbox note the run. If another replica has its events or its line, leave it."""
        if turn.jobs[0].place is None and not turn.jobs[0].recovered:
            return True  # noting a sort only after a restart is enough to catch a deadly filter
        news = await self._slots.watch(run)
        if lost := [job for job in turn.jobs if job.entry.key in news.lost]:
            log.info("event %r has gone to another replica", lost[0].envelope.id)
            self._endings.forget(lost)
            self._put_back([job for job in turn.jobs if job not in lost])
            self._lines.end_turn(turn)
        elif turn.jobs[0].entry.key in news.blocked or (turn.jobs[0].place and turn.is_overtaken):
            self._lines.block_turn(turn)
        else:
            return True
        return False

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

    async def start(self) -> None:
        """Stored events are put in line now, and wait there for `logged_in`."""
        self._lines.hold(self)
        if self._storing is not None:
            await self._storing.exchange([])
            self._nursery.start_soon(self._storing.keep_exchanging)
            self._nursery.start_soon(self._outage.watch)
        if self._relay is not None:
            self._nursery.start_soon(self._relay.listen, self._intake.receive_visitor)
        self._nursery.start_soon(self._ledger.meet_deadlines)
        self._nursery.start_soon(self.run_event)

    def logged_in(self) -> None:
        self._lines.let_go(self)

    async def drain(self, grace: float) -> None:
        """Refuse all but what conversations wait for, and give accepted events `grace` seconds."""
        self._intake.is_open = False
        if self._storing is not None:
            self._storing.is_stopping = True
        self._lines.hurry()
        async with open_nursery() as draining:
            draining.cancel_scope.relative_deadline = grace
            draining.start_soon(self._intake.let_answers_in)
            await self._lines.wait_until_idle()
            while self._storing and self._storing.unstored:
                await self._storing.wait_until_stored()
                await self._lines.wait_until_idle()
            if self._relay is not None:
                await self._relay.wait_until_answered()
            draining.cancel_scope.cancel()

    def abandon(self) -> None:
        """Cancel all runs, answer 500 to whatever is still owed an answer, and say what is left."""
        self._intake.is_open = False
        self._nursery.cancel_scope.cancel()
        self._slots.expire_all()
        unstored = set(self._storing.unstored if self._storing else ())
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
