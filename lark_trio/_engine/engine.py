"""The engine of one `serve`: its tasks, and the order in which they start and stop."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .._base.status import LiveStatus
from .._base.tasks import Uninterrupted, open_nursery
from .events import Events
from .forwarding import Forwarding
from .intake import Intake
from .runs import Runs
from .shared import Shared
from .supply import Supply

log = logging.getLogger("lark_trio.handlers")

_REFUSED = "answered 500, to be sent again"
_CALLBACK_REFUSED = "answered 500 and lost, as the platform never sends a callback again"
_UNLESS_SENT_AGAIN = ", and lost with this process unless the platform sends them again"


@asynccontextmanager
async def open_engine(shared: Shared, status: LiveStatus) -> AsyncIterator[Engine]:
    """Commits go on while the runs unwind, so both are shielded, and ended in turn."""
    try:
        async with open_nursery() as outer:
            try:
                async with open_nursery() as inner:
                    engine = Engine(shared, status)
                    with trio.CancelScope(shield=True):
                        await inner.start(engine.run)
                    try:
                        await engine.supply.check_store()
                        Uninterrupted(outer).start_soon(engine.keep_committing)
                        await engine.supply.first_page()
                        yield engine
                    finally:
                        engine.abandon()
            finally:
                shared.inbox.close()
    finally:
        await shared.inbox.flush()


class Engine:
    supply: Supply
    _nursery: trio.Nursery

    def __init__(self, shared: Shared, status: LiveStatus) -> None:
        self._shared = shared
        self._status = status

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        """Until `abandon`, which alone can tell a run that it is not its handler who cancels it."""
        shared = self._shared
        async with open_nursery() as nursery:
            self._nursery, nursery.cancel_scope.shield = nursery, True
            deadline = shared.settings.timing.ack_deadline
            self._forwarding = Forwarding(shared.inbox, shared.ledger, nursery, deadline)
            self.supply = Supply(shared, self._forwarding)
            self._runs = Runs(shared, self.supply, nursery)
            intake = Intake(shared, self.supply, self._status)
            #: The `Sink` for sources.
            self.receive = intake.receive
            nursery.start_soon(Events(self._runs).dispatch, nursery)
            nursery.start_soon(intake.bursts.put_acks_first)
            nursery.start_soon(shared.ledger.meet_deadlines)
            nursery.start_soon(self._runs.outage.watch)
            task_status.started()

    async def keep_committing(self) -> None:
        """Until the inbox is closed. Nothing cancels a commit, as it holds the work of many."""
        with trio.CancelScope(shield=True):
            async with open_nursery() as nursery:
                nursery.start_soon(self._shared.inbox.keep_time)
                nursery.start_soon(self.supply.listen)
                nursery.start_soon(self.supply.mind_lease)
                await self.supply.keep_committing()
                nursery.cancel_scope.cancel()

    def note_link(self) -> None:
        self._runs.outage.note_link()

    async def drain(self, grace: float) -> None:
        """Give the events in hand `grace` seconds. A run that waits needs none: it is stored."""
        inbox, lines, supply = self._shared.inbox, self._shared.lines, self.supply
        inbox.is_stopping = True
        inbox.want_commit()
        lines.hurry()
        with trio.move_on_after(grace):
            await self._forwarding.wait_until_answered()
            await lines.wait_until_idle()
            while supply.unstored:
                await supply.wait_until(lambda: not supply.unstored)
                await self._forwarding.wait_until_answered()
                await lines.wait_until_idle()

    def abandon(self) -> None:
        """Cancel all runs, answer whatever is still owed an answer, and say what is left."""
        shared, supply = self._shared, self.supply
        if supply.is_closed:
            return
        supply.is_closed = shared.inbox.is_stopping = True
        self._nursery.cancel_scope.cancel()
        unstored = supply.give_up_unstored()
        left = [job for job in shared.backlog.jobs.values() if job.entry.state == "pending"]
        for job in shared.backlog.jobs.values():
            for each in (job, *job.taken):
                each.acks.accept() if shared.inbox.store.is_durable else each.acks.refuse()
        self._forwarding.accept_all()
        shared.ledger.refuse_all()
        store = shared.inbox.store
        kept = f"kept in the inbox ({store.name})" + (
            "" if store.is_durable else _UNLESS_SENT_AGAIN
        )
        for jobs, fate in (
            ([job for job in unstored if not job.envelope.is_callback], _REFUSED),
            ([job for job in unstored if job.envelope.is_callback], _CALLBACK_REFUSED),
            (left, kept),
        ):
            for job in jobs:
                shared.story.count(job.entry.key, job.entry.type, "cancelled", fate)
            for start in range(0, len(jobs), 100):
                keys = [job.entry.key for job in jobs[start : start + 100]]
                log.warning("cancelled events, %s: %r", fate, keys)
