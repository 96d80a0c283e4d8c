"""One run of a handler: its timeout, its failure and the error hooks."""

from __future__ import annotations

import enum
import logging

import trio

from .._base.host import Host
from .._base.settings import Settings
from .._base.stats import Counters
from .._base.tasks import Deadlines
from .._bot.handling import Router
from .._inbox.base import Job
from .._wire.frames import FAILED
from .acks import Acks

log = logging.getLogger("lark_trio.handlers")

#: For the error hooks, and for the filters that say whether a message skips its line.
HOOK_WAIT = 30.0


class Skipped(enum.Enum):
    UNMATCHED = "no handler's filters accepted it"
    NOT_OURS = "another replica took it over"


Outcome = bytes | Exception | Skipped


class Runner:
    def __init__(
        self, router: Router, host: Host, settings: Settings, counters: Counters, acks: Acks
    ) -> None:
        self._router = router
        self._host = host
        self._timeout = settings.timing.handler_timeout
        self._counters = counters
        self._acks = acks
        self.timeouts = Deadlines[trio.CancelScope](self._timeout, trio.CancelScope.cancel)

    async def run(self, job: Job, scope: trio.CancelScope) -> Outcome:
        """Cancels `scope` if the handler takes too long. The caller then calls `timed_out`."""
        if job.inbox.durable and not await job.inbox.begin(job):
            return Skipped.NOT_OURS
        counters, started = self._counters, trio.current_time()
        counters.running += 1
        self.timeouts.add(scope, started)
        try:
            result = await self._host.call(self._router.run, job.event)
            return Skipped.UNMATCHED if result is None else result
        except Exception as error:
            self.timeouts.discard(scope)
            await self._report(job, error)
            return error
        except SystemExit as error:
            job.inbox.end(job, error)
            raise
        finally:
            self.timeouts.discard(scope)
            counters.running -= 1
            counters.handler_time.add(trio.current_time() - started)

    async def timed_out(self, job: Job) -> Exception:
        error = TimeoutError(f"cancelled after Timing.handler_timeout ({self._timeout:g} s)")
        await self._report(job, error)
        return error

    async def _report(self, job: Job, error: Exception) -> None:
        event = job.event
        told = self._acks.post_all(job.deliveries, FAILED)
        late = "" if told or job.inbox.durable else " after its ack, so it will not come again"
        log.error(
            "the handler of event %r (%r) failed%s", event.id, event.type, late, exc_info=error
        )
        if self._router.error_hooks:
            with trio.move_on_after(HOOK_WAIT) as scope:
                await self._host.call(self._router.report, event, error)
            if scope.cancelled_caught:
                log.error("the error hook for event %r took over %g s", event.id, HOOK_WAIT)

    async def skips_line(self, job: Job) -> bool:
        with trio.move_on_after(HOOK_WAIT):
            try:
                return await self._host.call(self._router.skips_line, job.event)
            except Exception:  # the filter is asked again in the line, where it fails properly
                log.debug("a filter failed on event %r", job.event.id, exc_info=True)
        return False
