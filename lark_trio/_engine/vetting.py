"""Putting a possible answer through its wait's filters and its handler's middleware."""

from __future__ import annotations

from typing import TYPE_CHECKING

import trio

from .._base.tasks import open_nursery
from .._bot.events.context import Question
from .._bot.events.event import Event
from .._bot.events.typed import make_event
from .._bot.routing.handling import Handling
from .._bot.routing.routes import Handler, Plan, Retries, Route
from .._journal.effects import Here, digest
from . import retries
from .containing import contain
from .job import Job, Outcome, Verdict

if TYPE_CHECKING:
    from .run import Run


async def vet(run: Run, at: Here, job: Job, question: Question) -> Event | None:
    """The event for the waiting code, which is still reserved. Otherwise it is seen to here."""
    runs, shared, at = run.runs, run.runs.shared, at.inside(digest(job.entry.key))
    route = (run.route or _NO_ROUTE).to_wait(question.filters, question.middleware)
    try:
        while True:
            handling = Handling(
                make_event(job.envelope, shared.context, run), Plan([route]), route.scopes
            )
            outcome = await _attempt(run, at, job, handling)
            if outcome.error is None:
                break
            pause = runs.endings.note_failure(job, outcome, Retries(), retries.IN_LINE)
            if pause is None:
                shared.lines.remove(job)
                await runs.endings.give_up(job, handling, outcome.error)
                return None
            job.envelope.shrink()
            at.replay.repeat_inside(at.prefix)
            with shared.inbox.clock.move_on_at(shared.inbox.clock.now() + pause):
                await trio.sleep_forever()
    except BaseException:
        shared.waits.release(job)
        raise
    if outcome.verdict is not Verdict.HANDLED:
        at.replay.void_inside(at.prefix)
        shared.waits.release(job)
    elif handling.reached:
        return handling.event
    else:  # the middleware has turned it away
        runs.endings.finish(job, "handled", outcome.result)
    return None


async def _attempt(run: Run, at: Here, job: Job, handling: Handling) -> Outcome:
    runs, results = run.runs, list[object]()
    handle, seconds = runs.hearing(handling), runs.shared.settings.timing.handler_timeout

    async def inside() -> bytes | None:
        with at.entered():
            return await handle()

    async def attempt() -> None:
        scope = trio.CancelScope(relative_deadline=seconds)
        results.append(await contain(runs.shared.context.host, scope, runs.limit, inside))

    async with open_nursery() as own:  # a task keeps its context variables to itself
        own.start_soon(attempt)
    return await runs.judge(job, results[0])


async def _nothing(event: Event) -> None: ...


#: For a wait in a filter, which comes before any route is chosen.
_NO_ROUTE = Route(Handler(_nothing, (), ()), (), (), ())
