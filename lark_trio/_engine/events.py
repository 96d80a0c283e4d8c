"""An event's story, from its turn to its end.

It has been stored and acknowledged before that (`intake`, `supply`), and has queued (`lines`).
"""

from __future__ import annotations

from collections import deque
from typing import NoReturn

import trio

from .._base.errors import ApiError, describe
from .._base.tasks import causes
from .._bot.routing.places import Place
from .._bot.routing.routes import Retries
from .._wire.envelope import CARD_ACTION
from . import clicks, retries
from .job import Outcome, Verdict
from .lines import Turn
from .run import Run
from .runs import Runs


class Events:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._shared = runs.shared
        self._endings = runs.endings

    async def dispatch(self, nursery: trio.Nursery) -> NoReturn:
        """A running event has a task, and a queued one has none.

        Trio shuffles the tasks that start together, so each takes its turn only as it starts.
        """
        turns = deque[Turn]()

        async def run_oldest() -> None:
            await self.run_event(turns.popleft())

        try:
            while True:
                turns.append(await self._shared.lines.next_turn())
                nursery.start_soon(run_oldest, name="run_event")
        finally:
            for run in self._runs.all:
                run.cut_off()

    async def run_event(self, turn: Turn) -> None:
        """It survives whatever a filter, middleware, handler or hook does, and a failing store."""
        with turn:  # the line moves on when this is left
            if not await self._runs.may_begin(turn):
                return
            run, outcome = await self._runs.attempt(turn)
            if isinstance(outcome, Place):  # the turn was for finding its line
                return self._shared.line_up(turn.job, outcome)
            match outcome.verdict:
                case Verdict.HANDLED:
                    self._endings.finish(turn.job, "handled", outcome.result)
                    run.untie()
                case Verdict.UNMATCHED:
                    await self._turn_down(turn)
                case Verdict.LOST:
                    self._shared.let_go(turn.job)
                    self._shared.story.tell(run.key, turn.job.entry.type, "lost")
                case _:
                    await self._retry_or_give_up(run, outcome)

    async def _retry_or_give_up(self, run: Run, outcome: Outcome) -> None:
        job, route = run.job, run.handling.route
        usual = retries.IN_LINE if job.place.line else retries.OTHERS
        usual = retries.CALLBACK if job.envelope.is_callback else usual
        for each in (job, *job.taken):  # a click that was taken for an answer has not failed
            is_ok = outcome.verdict is Verdict.FINAL or (
                each is not job and each.envelope.is_callback
            )
            each.acks.accept() if is_ok else each.acks.refuse()
        own = route.handler.retries if route else Retries()
        pause = self._endings.note_failure(job, outcome, own, usual)
        if refusal := _refusal_behind(outcome.error):
            job.entry.error += f", after {describe(refusal)}"
        if pause is not None:
            job.envelope.shrink()  # the next run must not see what this one did to it
            run.turn.repeat(after=pause)
        elif outcome.error is not None:
            await self._endings.give_up(job, run.handling, outcome.error)

    async def _turn_down(self, turn: Turn) -> None:
        """No handler wants it. But a click can overtake its wait, and then stays for that."""
        job, event = turn.job, turn.job.envelope
        if event.type != CARD_ACTION:
            return self._endings.finish(job, "unhandled")
        if asker := next((run for run in self._runs.at_work if run.may_wait_for(event)), None):
            job.is_blocked = True
            self._shared.waits.line_up(job, job.place)
            turn.leave()
            await asker.until_changed()
            return self._shared.lines.unblock(job)
        self._endings.finish(job, "unhandled", await clicks.toast_for(self._shared, event))


def _refusal_behind(error: BaseException | None) -> ApiError | None:
    """The platform's log id is worth keeping, even if a group or another error hides it."""
    if error is None or isinstance(error, ApiError):
        return None
    return next((e for e in causes(error) if isinstance(e, ApiError) and e.log_id), None)
