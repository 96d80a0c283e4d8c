"""Recording how a run ended: the acks, the counters and the inbox."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from .._base.errors import describe
from .._base.stats import Counters
from .._bot.handling import Handlers
from .._inbox.contract import Inbox
from .backlog import Backlog
from .job import Job, Outcome, Verdict

log = logging.getLogger("lark_trio.handlers")

MAX_REPORTED_TYPES = 1024


class Endings:
    def __init__(
        self,
        memory: Inbox,
        durable: Inbox | None,
        backlog: Backlog,
        handlers: Handlers,
        counters: Counters,
    ) -> None:
        self._inboxes = {False: memory, True: durable or memory}
        self._backlog = backlog
        self._handlers = handlers
        self._counters = counters
        self._reported: set[str] = set()

    async def record(
        self, jobs: list[Job], outcome: Outcome, taken: Sequence[Job] = ()
    ) -> float | None:
        """Returns the seconds until the next run, if there is to be one.

        What the run has `taken` is finished in the same commit as a success, so that after a
        crash either all of a conversation is replayed, or none of it.
        """
        if outcome.error is None:
            last = jobs[-1].envelope
            if not jobs[-1].acks.accept(outcome.result) and outcome.result and last.is_callback:
                log.warning("dropped the result for event %r, as it was answered", last.id)
            if outcome.verdict is Verdict.UNMATCHED:
                self.note_unhandled(last.type)
            await self.finish([*jobs, *taken], outcome.verdict is Verdict.HANDLED)
            return None

        await self.finish([job for job in taken if not job.durable])  # nothing can replay those
        for job in jobs:
            self._counters.count(job.envelope.type, "failed")
            job.acks.refuse()  # copies that came while the error hooks ran
        if outcome.verdict is Verdict.OUTAGE:
            return 0
        inbox, hopeless = self._inboxes[jobs[0].durable], outcome.verdict is Verdict.HOPELESS
        delay = await inbox.fail([job.entry for job in jobs], describe(outcome.error), hopeless)
        if delay is None:
            self.forget(jobs)
        return delay

    async def finish(self, jobs: list[Job], handled: bool = True) -> None:
        for job in jobs:
            job.acks.accept()
            self._counters.count(job.envelope.type, "handled" if handled else "unhandled")
        for durable, inbox in self._inboxes.items():
            if ended := [job for job in jobs if job.durable is durable]:
                await inbox.finish([job.entry for job in ended])
                self.forget(ended)

    def forget(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._backlog.remove(job)

    def note_unhandled(self, kind: str) -> None:
        if kind in self._reported or len(self._reported) >= MAX_REPORTED_TYPES:
            return
        if fix := self._handlers.advice(kind):
            self._reported.add(kind)
            log.warning("nothing handles %r, and this is said once: %s", kind, fix)
