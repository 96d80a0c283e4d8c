"""An inbox on a store: group commits, retries, recovery, and events that kill the process."""

from __future__ import annotations

import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .._base.errors import InboxError, describe
from .._base.settings import MIB, Settings
from .._base.stats import Counters
from .._base.tasks import open_nursery
from .base import Job, Owner
from .isolation import Isolation
from .store import Addition, Store, Update

log = logging.getLogger("lark_trio.inbox")

#: Interrupted runs after which an event runs alone, and after which it is set aside.
SUSPECT = 2
GUILTY = 4
MAX_RETRY_DELAY = 300.0
BATCH = 1000
BATCH_BYTES = 8 * MIB
#: Acks have a deadline and handlers have none. So while events come faster than this many a
#: second, new runs are let through only this often.
BURST_RATE = 1000
BURST_HOLD = 0.25
#: For the last write when the client stops.
CLOSE_WAIT = 5.0


class _Permit:
    """A run that waits for its start to be recorded."""

    def __init__(self) -> None:
        self.recorded = trio.Event()
        self.ours = False


class DurableInbox:
    """For one `serve`. One task talks to the store, so writes keep their order."""

    durable = True
    _owner: Owner
    _isolation: Isolation

    def __init__(self, store: Store, settings: Settings, counters: Counters) -> None:
        self._store = store
        self._settings = settings
        self._counters = counters
        self._additions: list[Job] = []
        self._updates: list[tuple[Update, _Permit | None]] = []
        #: Keys that are pending in the store and known here, until their end is written.
        self._held: set[str] = set()
        self._begun: set[Job] = set()
        self._work = trio.Event()
        self._closing = False
        self._last_write = self._last_update = -math.inf

    @asynccontextmanager
    async def open(self, owner: Owner) -> AsyncIterator[None]:
        self._owner = owner
        writing = trio.CancelScope(shield=True)
        async with (
            self._store.serving(self._settings.app_id),
            open_nursery() as nursery,
            open_nursery() as suspects,
        ):
            self._isolation = Isolation(suspects)
            await self._claim(own_too=True)
            nursery.start_soon(self._write_until_closed, writing)
            try:
                yield
            finally:
                for job in self._begun:  # stopped by us, so not to be held against them
                    self._update(Update(job.key, "pending", job.failures, job.starts - 1))
                self._closing = True
                self._work.set()
                writing.deadline = trio.current_time() + CLOSE_WAIT
            suspects.cancel_scope.cancel()

    def finished(self, key: str, now: float) -> bool:
        return False

    def add(self, job: Job) -> None:
        if job.key in self._held:  # it has ended, and that is yet to be written
            self._owner.declined(job, duplicate=True)
        else:
            self._additions.append(job)
            self._work.set()

    async def begin(self, job: Job) -> bool:
        await self._isolation.enter(job, alone=job.starts >= SUSPECT)
        job.starts += 1
        self._begun.add(job)
        permit = _Permit()
        self._update(Update(job.key, "pending", job.failures, job.starts), permit)
        await permit.recorded.wait()
        if not permit.ours:
            log.warning("event %r was taken over by another replica", job.event.id)
            self._let_go(job)
            self._held.discard(job.key)
        return permit.ours

    def end(self, job: Job, error: BaseException | None) -> float | None:
        self._let_go(job)
        if error is None:
            self._update(Update(job.key, "done", job.failures, 0))
        elif isinstance(error, Exception):
            job.failures, job.starts = job.failures + 1, 0
            if job.failures < self._settings.limits.attempts:
                self._update(Update(job.key, "pending", job.failures, 0))
                delay = self._settings.timing.retry_delay * 2.0 ** min(job.failures - 1, 30)
                return min(delay, MAX_RETRY_DELAY)
            self._set_aside(job.key, job.event.type, job.failures, describe(error)[:2000])
        # Anything else, such as SystemExit, ends the process: an interrupted run.
        return None

    def _let_go(self, job: Job) -> None:
        self._begun.discard(job)
        self._isolation.leave(job)

    def _set_aside(self, key: str, kind: str, failures: int, reason: str) -> None:
        log.error("set event %r aside as dead; see `lark-trio inbox list`: %r", key, reason)
        self._counters.count(kind, "dead")
        self._update(Update(key, "dead", failures, 0, reason))

    def _update(self, update: Update, permit: _Permit | None = None) -> None:
        self._updates.append((update, permit))
        self._work.set()

    async def _write_until_closed(self, scope: trio.CancelScope) -> None:
        interval = min(1.0, self._settings.timing.lease / 4)
        next_claim = trio.current_time() + interval
        failing = False
        with scope:
            while self._updates or not self._closing:
                if not (self._updates or self._additions):
                    self._work = trio.Event()
                    with trio.move_on_at(next_claim):
                        await self._work.wait()
                try:
                    await self._write()
                    if not self._closing and (failing or trio.current_time() >= next_claim):
                        # A write that seemed to fail may have landed, so look for our own too.
                        await self._claim(own_too=failing)
                        next_claim = trio.current_time() + interval
                except InboxError as error:
                    if not failing:
                        log.error("%s; new events are answered 500 until it is back", error)
                    failing = True
                    await trio.sleep(0.25)
                else:
                    if failing:
                        log.warning("the inbox %s works again", self._store.name)
                    failing = False
        if self._updates:
            log.error("could not record how some events ended, so they will run again")

    def _next_additions(self) -> list[Job]:
        count = size = 0
        for job in [] if self._closing else self._additions[:BATCH]:
            count, size = count + 1, size + len(job.event.raw)
            if size >= BATCH_BYTES:
                break
        jobs, self._additions = self._additions[:count], self._additions[count:]
        return jobs

    async def _write(self) -> None:
        jobs, now = self._next_additions(), trio.current_time()
        burst = len(jobs) > max(16, BURST_RATE * (now - self._last_write))
        self._last_write = now
        updates = []
        if not burst or now >= self._last_update + BURST_HOLD:
            updates, self._last_update = self._updates[:], now
        if not updates and not jobs:
            return
        try:
            still_ours, to_run = await self._store.write(
                [update for update, _ in updates],
                [Addition(job.key, job.event.type, job.event.raw) for job in jobs],
            )
        except InboxError:
            for job in jobs:
                self._owner.declined(job, duplicate=False)
            raise
        del self._updates[: len(updates)]
        for (update, permit), ours in zip(updates, still_ours, strict=True):
            if update.state != "pending":
                self._held.discard(update.key)
            if permit is not None:
                permit.ours = ours
                permit.recorded.set()
        for job, new in zip(jobs, to_run, strict=True):
            if new:
                self._held.add(job.key)
                self._owner.accepted(job)
            else:
                self._owner.declined(job, duplicate=True)

    async def _claim(self, own_too: bool) -> None:
        for record in await self._store.claim(self._owner.room(), own_too):
            if record.key in self._held:
                continue
            self._held.add(record.key)
            if record.starts >= GUILTY:
                reason = f"the process died in {record.starts} of its runs, the last two alone"
                self._set_aside(record.key, record.type, record.failures, reason)
                continue
            job = self._owner.recover(record.key, record.payload)
            if job is None:
                self._set_aside(record.key, record.type, record.failures, "unreadable payload")
                continue
            job.failures, job.starts = record.failures, record.starts
            if job in self._additions:  # a redelivery, waiting to be stored a second time
                self._additions.remove(job)
            self._owner.accepted(job)
