"""Runs from their beginning to their outcome, and all that must be asked before one goes on."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Sequence

import trio

from .._base import tracing
from .._base.errors import DoNotRetry, StoreTrouble
from .._base.logs import current_labels
from .._base.tasks import causes
from .._bot.routing.handling import Handling
from .._bot.routing.hearing import Hearing
from .._bot.routing.places import Place
from .._journal.effects import journaled
from .._store.entry import GUILTY
from .._wire.envelope import Envelope, parse
from . import batches, changes, retries
from .containing import contain
from .endings import Endings
from .isolation import Isolation
from .job import Job, Outcome, Verdict
from .lines import Turn
from .outage import Outage
from .run import Run
from .shared import Shared
from .spans import traced
from .supply import Supply

#: For the filters that tell an event's line.
ROUTING_WAIT = 30.0
_HANDLED, _UNMATCHED = Outcome(Verdict.HANDLED), Outcome(Verdict.UNMATCHED)


def _must_ask(job: Job) -> bool:
    """Finding an event's line takes no turn at any that replicas share."""
    return job.entry.must_ask or (job.entry.line != "" and job.place.is_routed)


class Runs:
    """No method raises, except to pass on Ctrl-C and the engine's own cancellation."""

    def __init__(self, shared: Shared, supply: Supply, nursery: trio.Nursery) -> None:
        """The runs' tasks are in `nursery`."""
        self.shared = shared
        self.supply = supply
        self.outage = Outage(shared.context.transport, shared.lines)
        #: Those that have begun, and of these the ones that do not rest.
        self.all: set[Run] = set()
        self.at_work: set[Run] = set()
        self.endings = Endings(shared)
        self._nursery = nursery
        self._hearing = Hearing(shared.context.transport.values)
        self._isolation = Isolation(shared.lines, self.at_work)
        seconds = self._timeout = shared.settings.timing.handler_timeout
        self.limit = f"Timing.handler_timeout ({seconds:g} s)"

    @property
    def are_over(self) -> bool:
        return self._nursery.cancel_scope.cancel_called

    async def may_begin(self, turn: Turn) -> bool:
        """If another replica has its event or its line, this says no, and has put the event away.

        An event that may have run before is noted as running, so that a crash is held against it.
        """
        job = turn.job
        if job.entry.journal.is_stale and not job.is_lost:
            await self.supply.read_journal(job)
        must_ask = _must_ask(job) or (turn.later and any(map(_must_ask, turn.later)))
        if must_ask and not job.is_lost and (await self._is_blocked(turn) or turn.is_overtaken):
            self._put_back(turn, is_blocked=not turn.is_overtaken)
            return False
        if job.is_lost or (turn.later and any(other.is_lost for other in turn.later)):
            self._put_back(turn, is_blocked=False)
            return False
        return True

    async def attempt(self, turn: Turn) -> tuple[Run, Outcome | Place]:
        """Filters, middleware and the handler, under one cancel scope.

        In the turn of an event whose line is not known, it is only the filters that tell its place.
        """
        shared, job = self.shared, turn.job
        run = job.run = job.run or Run(self, job)
        run.turn = turn
        current_labels.set(run.labels)  # for the rest of the event's task, and all that it calls
        if job.entry.starts >= GUILTY:
            error = DoNotRetry(
                f"the process died in each of its last {GUILTY} runs, the last two alone"
            )
            job.run = None
            return run, Outcome(Verdict.FINAL, error=error)
        run.has_begun, began = True, trio.current_time()
        self.all.add(run)
        shared.counters.running += 1
        try:
            # No crash is held against it while it waits to run alone.
            if job.entry.is_suspect:
                with turn.without_slot(), trio.CancelScope() as run.scope:
                    await self._isolation.clear_the_way(run)
                    job.entry.note_start()
                    await shared.inbox.saved(job.entry)
            self.at_work.add(run)
            result = await (self._handle(run) if job.place.is_routed else self._route(run))
        finally:
            shared.counters.running -= 1
            self.all.remove(run)
            self._lay_off(run)
            run.has_begun = False
            if self.are_over or job.is_lost:
                self._abandon(run)
        if isinstance(result, Place) and not job.is_lost:
            return run, result
        has_failed = isinstance(result, BaseException) and not job.is_lost
        handler = run.handler
        shared.counters.count_run(handler, trio.current_time() - began, has_failed)
        job.run, job.has_run = None, True
        run.end()
        if run.is_resting:  # it has left a wait to a task that outlives it
            shared.backlog.wake(job)
            job.entry.state = "pending"
        if run.handling.route is not None:
            was_stopped = isinstance(result, bytes) and not run.handling.reached
            job.entry.handler = f"the middleware of {handler}" if was_stopped else handler
        if job.expected and isinstance(result, bytes) and not job.is_lost:
            await changes.check_all_reached(run)
        if (doom := run.replay.doom) is not None and doom is not result:
            doom.__context__ = result if isinstance(result, BaseException) else None
        return run, await self.judge(job, doom or result)

    async def judge(self, job: Job, result: object) -> Outcome:
        """`result` is what `contain` has made of a handling."""
        if job.is_lost:
            return Outcome(Verdict.LOST)
        if not isinstance(result, BaseException):
            if isinstance(result, bytes):
                return Outcome(Verdict.HANDLED, result) if result else _HANDLED
            return _UNMATCHED
        if retries.is_final(result):
            return Outcome(Verdict.FINAL, error=result)
        is_the_stores = any(isinstance(cause, StoreTrouble) for cause in causes(result))
        if is_the_stores or await self.outage.explains(result):
            return Outcome(Verdict.BLAMELESS, error=result)
        return Outcome(Verdict.FAILED, error=result)

    def hearing(self, handling: Handling) -> Callable[..., Awaitable[bytes | None]]:
        """`handling.run`, unless its event is one that the bot does not hear."""
        if self.shared.handlers.hears_all or not self._hearing.may_refuse(handling.event):
            return handling.run

        async def if_heard(*earlier: Sequence[Handling]) -> bytes | None:
            return (
                await handling.run(*earlier) if await self._hearing.hears(handling.event) else None
            )

        return if_heard

    def envelope(self, payload: bytes, key: str = "") -> Envelope:
        """Of an event that a journal holds."""
        event = parse(payload, by_tenant=self.shared.by_tenant) or parse(payload, wants_result=True)
        assert event is not None
        event.key = key or event.key
        return event

    # A run's rest

    def step_aside(self, run: Run) -> None:
        """If the store knows what it waits for, a restart need not run it until that comes."""
        shared, job = self.shared, run.job
        job.acks.accept()
        self._lay_off(run)
        run.turn.leave()
        shared.backlog.rest(job)
        job.entry.state, job.entry.line = "waiting" if run.open_waits else "pending", ""
        shared.inbox.save(job.entry)
        shared.tell_taken(job)
        shared.story.tell(run.key, job.entry.type, "waits", "; ".join(run.open_waits.values()))

    async def come_back(self, run: Run) -> None:
        shared, job, turn = self.shared, run.job, run.turn
        shared.backlog.wake(job)
        await turn.come_back()
        # An operator may have cancelled its wait. Once the store has it as pending, none can.
        must_ask = job.entry.state == "waiting"
        job.entry.state = "pending"
        job.entry.line = shared.stored_line(job, job.place) if shared.inbox.is_shared else ""
        if must_ask or job.entry.line:
            while await self._is_blocked(turn, is_beginning=False):
                await turn.come_back(is_blocked=True)
        else:
            shared.inbox.save(job.entry)
        self.at_work.add(run)
        shared.story.tell(job.entry.key, job.entry.type, "resumed")

    # Inside

    async def _route(self, run: Run) -> Place | BaseException:
        run.scope = trio.CancelScope(deadline=trio.current_time() + ROUTING_WAIT)
        limit = f"the time allowed for filters ({ROUTING_WAIT:g} s)"
        host = self.shared.context.host
        return await contain(host, run.scope, limit, journaled, run.replay, run.handling.find_place)

    async def _handle(self, run: Run) -> bytes | BaseException | None:
        shared, job = self.shared, run.job
        if run.replay.doom is not None or job.is_lost:
            return run.replay.doom
        named = run.handling.named
        earlier = self._batch(run) if run.turn.later or job.entry.journal.records else []
        if shared.story.is_heard:
            shared.story.tell(run.key, job.entry.type, "began", named or self._likely_handler(job))
        run.scope = trio.CancelScope(deadline=trio.current_time() + self._timeout)
        handle = run.handling.run if named else self.hearing(run.handling)
        call = shared.context.host, run.scope, self.limit, journaled, run.replay, handle, earlier
        if tracer := tracing.tracer():
            return await traced(tracer, run, functools.partial(contain, *call), 1 + len(earlier))
        return await contain(*call)

    def _likely_handler(self, job: Job) -> str:
        route = self.shared.handlers.plan(job.entry.type).certain
        return route.name if route else ""

    def _batch(self, run: Run) -> list[Handling]:
        """Make the run that of its batch's last message, and return the others."""
        shared, job, later = self.shared, run.job, run.turn.later
        if later and job.place.batched_by:
            batches.record(job.entry.journal, job.place.batched_by, later)
            for other in later:
                shared.take(job, other)
            known = [(other.envelope, other.run and other.run.handling) for other in later]
            later.clear()
        else:
            known = [
                (self.envelope(payload), None) for payload in batches.recorded(job.entry.journal)
            ]
        handlings = [run.handling]
        for envelope, handling in known:
            handlings.append(
                handling or shared.handlers.handling(envelope, shared.context, run, job.handler)
            )
            handlings[-1].join(run.handling)
        run.handling = handlings.pop()
        return handlings

    async def _is_blocked(self, turn: Turn, is_beginning: bool = True) -> bool:
        """Ask the store whether its events are ours, and whether its line is free."""
        inbox, entry = self.shared.inbox, turn.job.entry
        for other in turn.later:
            other.entry.asks = "ours"
            inbox.save(other.entry)
        entry.asks, entry.state = "turn" if turn.job.place.is_routed else "ours", "pending"
        if is_beginning and entry.must_ask and not entry.is_suspect:
            entry.note_start()
        try:
            return entry.key in (await inbox.saved(entry)).blocked
        except BaseException:
            self._forgive(turn.job)
            raise

    def _put_back(self, turn: Turn, is_blocked: bool) -> None:
        shared, jobs = self.shared, [turn.job, *turn.later]
        self._forgive(turn.job)
        turn.job.is_blocked = is_blocked
        for job in jobs:
            shared.let_go(job) if job.is_lost else shared.waits.line_up(job, job.place)

    def _lay_off(self, run: Run) -> None:
        self.at_work.discard(run)
        self._isolation.leave(run)
        self._forgive(run.job)

    def _forgive(self, job: Job) -> None:
        """The process has outlived this much of its run, so no crash is held against that."""
        if job.entry.is_noted:
            job.entry.starts, job.entry.is_noted = job.entry.starts - 1, False
            if not job.is_lost:
                self.shared.inbox.save(job.entry)

    def _abandon(self, run: Run) -> None:
        """What it has done is kept for whoever goes on."""
        run.end()
        if run.job.entry.journal.has_unsaved:
            self.shared.inbox.save(run.job.entry)
