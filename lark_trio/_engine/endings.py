"""Recording how a run ended: the acks, the counters and the inbox."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from .._base.errors import describe
from .._base.settings import Settings
from .._base.stats import Counters
from .._bot.routing.handling import Handlers
from .._inbox.durable import DurableInbox
from .._inbox.entry import count_failure
from .._inbox.memory import MemoryInbox
from .backlog import Backlog
from .job import Job, Outcome, Verdict

log = logging.getLogger("lark_trio.handlers")

MAX_REPORTED_TYPES = 1024


class Endings:
    def __init__(
        self,
        settings: Settings,
        memory: MemoryInbox,
        durable: DurableInbox | None,
        backlog: Backlog,
        handlers: Handlers,
        counters: Counters,
    ) -> None:
        self._settings = settings
        self._memory = memory
        self._durable = durable
        self._backlog = backlog
        self._handlers = handlers
        self._counters = counters
        self._reported: set[str] = set()

    def record_success(self, jobs: list[Job], outcome: Outcome, taken: Sequence[Job] = ()) -> None:
        """What the run has `taken` ends in the same commit, so a crash replays all or none."""
        last, unmatched = jobs[-1], outcome.verdict is Verdict.UNMATCHED
        if outcome.result and not last.acks.accept(outcome.result) and last.envelope.is_callback:
            log.warning("dropped the result for event %r, as it was answered", last.envelope.id)
        if unmatched:
            self.note_unhandled(last.envelope.type)
        self._finish([*jobs, *taken], "unhandled" if unmatched else "handled")

    def record_failure(
        self, jobs: list[Job], outcome: Outcome, taken: Sequence[Job] = ()
    ) -> float | None:
        """Returns the seconds until the next run, if there is to be one."""
        assert outcome.error is not None
        self._finish([job for job in taken if not job.durable], "handled")  # nothing replays those
        for job in jobs:
            self._counters.count(job.envelope.type, "failed")
        # A copy that came while the error hooks ran is the platform's retry.
        if outcome.verdict is Verdict.OUTAGE or any(job.acks.came_again for job in jobs):
            return 0
        entries = [job.entry for job in jobs]
        hopeless, is_retried_here = outcome.verdict is Verdict.HOPELESS, jobs[0].is_retried_here
        delay = count_failure(entries, self._settings)
        if is_retried_here and not hopeless and delay is not None:
            if self._durable and jobs[0].durable:
                self._durable.failed(entries)
            return delay
        for job in jobs:
            if self._durable and job.durable:
                self._durable.set_aside(job.entry, describe(outcome.error))
            elif is_retried_here:
                log.error("gave up on %r, as a memory inbox has no dead list", job.envelope.type)
                self._counters.count(job.envelope.type, "dead")
            elif hopeless:  # otherwise the platform's redelivery is the retry
                self._memory.remember(job.envelope.key)
        self.forget(jobs)
        return None

    def record_relayed(self, click: Job) -> None:
        self._finish([click], "relayed")

    def record_refused(self, job: Job) -> None:
        job.acks.refuse()
        self._counters.count(job.envelope.type, "refused")
        self.forget([job])

    def _finish(self, jobs: list[Job], outcome: str) -> None:
        for job in jobs:
            job.acks.accept()
            self._counters.count(job.envelope.type, outcome)
            if self._durable and job.durable:
                self._durable.finish(job.entry)
            else:
                self._memory.remember(job.envelope.key)
            self._backlog.remove(job)

    def forget(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._backlog.remove(job)

    def note_unhandled(self, kind: str) -> None:
        if kind in self._reported or len(self._reported) >= MAX_REPORTED_TYPES:
            return
        if fix := self._handlers.advice(kind):
            self._reported.add(kind)
            log.warning("nothing handles %r, and this is said once: %s", kind, fix)
