"""What a running handler can ask of the engine: to answer early, and to wait for a user."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import trio

from .._base.tasks import open_nursery
from .._bot.events.context import Context, Question, Wanted
from .._bot.events.event import Event
from .._bot.routing.handling import Handling
from .._wire.envelope import Envelope
from .attempts import Attempts
from .backlog import Backlog
from .endings import Endings
from .job import Job, Outcome, Verdict
from .lines import Lines
from .slots import Run, Slots
from .waits import Waits


@dataclass(frozen=True)
class Taken:
    event: Event
    settle: Callable[[bool], None]


@dataclass
class Conversations:
    """The `Session` of one `serve`."""

    nursery: trio.Nursery
    backlog: Backlog
    lines: Lines
    waits: Waits
    slots: Slots
    attempts: Attempts
    endings: Endings

    async def answer(self, event: Envelope, result: bytes) -> bool:
        job = None if self._is_over else self.backlog.find(event)
        owed = job.acks.owed() if job else []
        if job is not None:
            job.acks.accept(result)
        for ack in owed:  # on its way before any request that relies on it
            await ack.reply.sent()
        await trio.lowlevel.checkpoint()
        return bool(owed)

    async def wait_for(
        self,
        asker: Envelope,
        context: Context,
        wanted: Wanted,
        timeout: float,
        question: Question | None,
    ) -> Taken:
        await self._check_serving()
        asking = self.backlog.find(asker)
        run = self.slots.run_of(asking) if asking else None  # None if its handler has ended
        idle = None if wanted.in_background else run
        for own in (*idle.jobs, *idle.taken) if idle else ():
            if own.envelope.is_callback:  # no click is left spinning through a long wait
                own.acks.accept()
        if question is not None:
            with self.waits.open(wanted):  # keeps clicks from handlers until the card has an id
                await self.waits.announce()
                wanted = await context.host.call(question)

        deadline = trio.current_time() + timeout
        with self.waits.open(wanted) as wait:
            while True:
                while job := wait.next_candidate(arrived_by=deadline):
                    if event := await self._vet(job, wanted, context):
                        return self._take(job, event, run)
                if trio.current_time() >= deadline:
                    raise TimeoutError(f"the user did nothing for {timeout:g} s")
                async with self.slots.resting(idle) if idle else nullcontext():
                    with trio.move_on_at(deadline):
                        await wait.until_offered()

    @property
    def _is_over(self) -> bool:
        return self.nursery.cancel_scope.cancel_called

    async def _check_serving(self) -> None:
        if self._is_over:
            await trio.lowlevel.checkpoint()
            raise RuntimeError("the client has stopped, so there is nothing to wait for")

    async def _vet(self, job: Job, wanted: Wanted, context: Context) -> Event | None:
        """Put a reserved event through the wait's filters and the handler's middleware."""
        handling = Handling.of_wait(job.envelope, context, wanted.route)
        outcomes: list[Outcome] = []

        async def attempt() -> None:
            outcomes.append(await self.attempts.vet(job, handling))

        try:
            await self._check_serving()
            async with open_nursery() as own:  # a task keeps its context variables to itself
                own.start_soon(attempt)
            await self._check_serving()
        except BaseException:
            self.waits.release(job)
            raise
        (outcome,) = outcomes
        if outcome.verdict is Verdict.HANDLED and handling.reached:
            return handling.event
        if outcome.verdict is Verdict.UNMATCHED:
            self.waits.release(job)
        elif outcome.verdict is Verdict.HANDLED:  # the middleware has turned it away
            self._finish(job, outcome)
        else:
            self._fail(job, outcome)
        return None

    def _take(self, job: Job, event: Event, run: Run | None) -> Taken:
        if run is None or run.has_ended:
            return Taken(event, functools.partial(self._settle_unowned, job))
        # It ends with the run, so that a durable inbox can replay the whole conversation.
        self.waits.take(job)
        self.slots.adopt(run, job)
        if not job.envelope.is_callback:
            job.acks.accept()
        return Taken(event, functools.partial(self._settle, job, run))

    def _settle(self, job: Job, run: Run, received: bool) -> None:
        if not received and not run.has_ended:
            self.slots.disown(run, job)
            self.waits.line_up(job, job.place)

    def _settle_unowned(self, job: Job, received: bool) -> None:
        if received and not self._is_over:
            self._finish(job, Outcome(Verdict.HANDLED))
        else:
            self.waits.release(job)

    def _finish(self, job: Job, outcome: Outcome) -> None:
        self.lines.release(job, remove=True)
        self.endings.record_success([job], outcome)

    def _fail(self, job: Job, outcome: Outcome) -> None:
        """If it is to run again, it keeps its place in line."""
        if self.endings.record_failure([job], outcome) is None:
            self.lines.release(job, remove=True)
        else:
            self.waits.release(job)
