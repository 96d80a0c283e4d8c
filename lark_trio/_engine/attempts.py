"""Calling the user's code, so that whatever it does fails one event and nothing else."""

from __future__ import annotations

import logging
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from .._api.answers import is_final
from .._base.errors import DoNotRetry
from .._base.host import Host
from .._base.logs import log_failure
from .._base.stats import Counters
from .._base.tasks import leaves
from .._bot.events.context import Context
from .._bot.routing.handling import Handlers, Handling, Place
from .._bot.routing.routes import name_of
from .job import Job, Outcome, Verdict
from .outage import Outage
from .slots import Run

log = logging.getLogger("lark_trio.handlers")

T = TypeVar("T")

#: For each error hook, and for the filters that tell a message's line.
HOOK_WAIT = 30.0
_HANDLER_TIMEOUT = "Timing.handler_timeout"

_HANDLED, _UNMATCHED = Outcome(Verdict.HANDLED), Outcome(Verdict.UNMATCHED)


def _success(result: bytes | None) -> Outcome:
    return (
        Outcome(Verdict.HANDLED, result) if result else _UNMATCHED if result is None else _HANDLED
    )


class Attempts:
    """No method raises, except to pass on Ctrl-C and the engine's own cancellation."""

    def __init__(
        self,
        handlers: Handlers,
        host: Host,
        timeout: float,
        outage: Outage,
        counters: Counters,
    ) -> None:
        self._handlers = handlers
        self._host = host
        self._timeout = timeout
        self._outage = outage
        self._counters = counters

    async def sort(self, job: Job, context: Context) -> Place:
        """Ask a message's filters which line it belongs in."""
        handling = self._handling(job, context)
        place = await self._contain(HOOK_WAIT, "the time allowed for filters", handling.sort)
        return handling.unsorted(place) if isinstance(place, BaseException) else place

    async def run(self, run: Run, context: Context) -> Outcome:
        """Filters, middleware and the handler, under one cancel scope."""
        jobs, counters = run.jobs, self._counters
        handling = self._handling(jobs[-1], context)
        earlier = [self._handling(job, context).event for job in jobs[:-1]] if jobs[1:] else ()
        started = trio.current_time()
        run.deadline = started + self._timeout
        counters.running += 1
        try:
            result = await self._contain(self._timeout, _HANDLER_TIMEOUT, handling.run, earlier)
            if not isinstance(result, BaseException):
                return _success(result)
            outcome = await self._report(jobs, handling, result)
        finally:
            counters.running -= 1
            counters.handler_time.add(trio.current_time() - started)
        for job in jobs:
            job.handling = self._handling(job, context).again()
            if job.durable:
                job.handling.note_history(ran_before=True)
        return outcome

    async def vet(self, job: Job, handling: Handling) -> Outcome:
        """Like `run`, for the filters and middleware in front of a wait."""
        result = await self._contain(self._timeout, _HANDLER_TIMEOUT, handling.run)
        if isinstance(result, BaseException):
            return await self._report([job], handling, result)
        return _success(result)

    def _handling(self, job: Job, context: Context) -> Handling:
        if job.handling is None:
            job.handling = self._handlers.handling(job.envelope, context)
            if job.durable:
                job.handling.note_history(ran_before=job.recovered)
        return job.handling

    async def _contain(
        self, seconds: float, limit: str, fn: Callable[..., Awaitable[T]], *args: object
    ) -> T | BaseException:
        """Run user code on its own loop, and return what it returns or raises."""
        try:
            with trio.move_on_after(seconds):
                return await self._host.call(fn, *args)
            return TimeoutError(f"cancelled after {limit} ({seconds:g} s)")
        except BaseException as error:
            kinds = {type(leaf) for leaf in leaves(error)}
            if any(issubclass(kind, KeyboardInterrupt) for kind in kinds):
                raise
            if trio.current_effective_deadline() > -math.inf:
                return error
            if kinds != {trio.Cancelled}:
                log_failure(log, error, "a handler failed as it was being cancelled")
        # The engine is being cancelled. Raised afresh, that does not keep the handler's frames.
        await trio.sleep_forever()

    async def _report(self, jobs: list[Job], handling: Handling, error: BaseException) -> Outcome:
        """Answer at once, log, and call the error hooks."""
        event, verdict = handling.event, await self._judge(jobs[-1], error)
        if verdict is Verdict.HOPELESS:
            for job in jobs:
                job.acks.accept()
            fate = " for good"
        elif all([job.acks.refuse() or job.is_retried_here for job in jobs]):  # noqa: C419
            fate = ""
        else:
            fate = " after its ack, so it will not come again"
        log_failure(log, error, "the handler of event %r (%r) failed%s", event.id, event.type, fate)
        for hook in handling.error_hooks:
            result = await self._contain(HOOK_WAIT, "the time allowed for it", hook, event, error)
            if isinstance(result, BaseException):
                name = name_of(hook)
                log_failure(log, result, "the error hook %s failed on event %r", name, event.id)
        return Outcome(verdict, error=error)

    async def _judge(self, job: Job, error: BaseException) -> Verdict:
        found = leaves(error)
        if any(isinstance(leaf, DoNotRetry) for leaf in found):
            return Verdict.HOPELESS
        if job.is_retried_here and all(map(is_final, found)):
            return Verdict.HOPELESS
        if job.durable and await self._outage.explains(error):
            return Verdict.OUTAGE
        return Verdict.FAILED
