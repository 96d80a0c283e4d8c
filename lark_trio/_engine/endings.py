"""Recording how a run has ended: the acks, the inbox, the story and the error hooks."""

from __future__ import annotations

import logging
from typing import Literal

import trio

from .._base.errors import describe
from .._base.host import Host
from .._base.logs import log_failure
from .._base.tasks import causes
from .._bot.routing.handling import HandlerGone, Handling
from .._bot.routing.routes import Retries, name_of
from . import retries
from .containing import contain
from .job import Job, Outcome, Verdict
from .shared import Shared

log = logging.getLogger("lark_trio.handlers")

MAX_REPORTED_TYPES = 1024
#: For each error hook.
HOOK_WAIT = 30.0
_USE_AIO = (
    ". It has called a library that needs asyncio, and this client runs on Trio: make it with "
    "lark_trio.aio.Client, which has the same API, and serve it with asyncio.run"
)


def _misses_asyncio(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and "no running event loop" in describe(error)


class Endings:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._reported: set[str] = set()

    def finish(
        self, job: Job, outcome: Literal["handled", "unhandled"], result: bytes = b""
    ) -> None:
        """Nothing waits for this to be stored. If it is not, the next run repeats nothing."""
        shared, entry = self._shared, job.entry
        if (
            not job.acks.accept(result)
            and result
            and outcome == "handled"
            and job.envelope.is_callback
        ):
            log.warning("dropped the result for event %r, as it was answered", entry.key)
        entry.state, entry.starts, entry.error = "done", 0, ""
        entry.passes = outcome == "unhandled" and not result
        shared.inbox.save(entry)
        shared.let_go(job)
        if job.taken:
            shared.tell_taken(job)
        shared.story.count(entry.key, entry.type, outcome, entry.handler)
        if entry.passes:
            self._advise(entry.type)

    def note_failure(
        self, job: Job, outcome: Outcome, own: Retries, usual: Retries
    ) -> float | None:
        """Returns the seconds until the next run, if there is to be one."""
        shared, entry, error = self._shared, job.entry, outcome.error
        assert error is not None
        entry.starts, entry.error = 0, describe(error)
        pause: float | None = min(shared.settings.timing.retry_delay, 1)
        if outcome.verdict is not Verdict.BLAMELESS:
            entry.failures += 1
            pause = retries.pause_after(entry.failures, own, usual, shared.settings)
        if outcome.verdict is Verdict.FINAL:
            pause = None
        fate = " for good" if pause is None else f", and runs again in {pause:g} s"
        if type(shared.context.host) is Host and any(map(_misses_asyncio, causes(error))):
            fate += _USE_AIO
        log_failure(
            log, error, "the handler of event %r (%r) failed%s", entry.key, entry.type, fate
        )
        shared.story.count(entry.key, entry.type, "failed", entry.handler, error)
        if pause is not None:
            shared.inbox.save(entry)
        return pause

    async def give_up(self, job: Job, handling: Handling, error: BaseException) -> None:
        """The hooks run only once the store has it down as dead, so they never run twice."""
        shared, entry = self._shared, job.entry
        entry.state, entry.passes = "dead", isinstance(error, HandlerGone)
        job.acks.accept()
        try:
            result = await shared.inbox.saved(entry)
        finally:
            shared.let_go(job)
            shared.tell_taken(job)
        if entry.key in (*result.passed, *result.lost):
            return shared.story.count(entry.key, entry.type, "relayed")
        log.error(
            "set event %r aside as dead; see `lark-trio inbox list`: %r", entry.key, entry.error
        )
        limit = f"the time allowed for it ({HOOK_WAIT:g} s)"
        for hook in handling.error_hooks:
            scope = trio.CancelScope(relative_deadline=HOOK_WAIT)
            failure = await contain(shared.context.host, scope, limit, hook, handling.event, error)
            if isinstance(failure, BaseException):
                log_failure(
                    log, failure, "the error hook %s failed on event %r", name_of(hook), entry.key
                )
        shared.story.count(entry.key, entry.type, "dead", entry.error, error)

    def _advise(self, kind: str) -> None:
        if kind in self._reported or len(self._reported) >= MAX_REPORTED_TYPES:
            return
        if fix := self._shared.handlers.advice(kind):
            self._reported.add(kind)
            log.warning("nothing handles %r, and this is said once: %s", kind, fix)
