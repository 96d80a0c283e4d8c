"""An inbox on a store: group commits, retries, recovery, and events that kill the process."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Container, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import trio

from .._base.errors import InboxError
from .._base.settings import Settings
from .._base.stats import Counters
from .._base.tasks import open_nursery
from .entry import GUILTY, Entry
from .store import Addition, Store, Update

log = logging.getLogger("lark_trio.inbox")

MAX_RETRY_DELAY = 300.0
#: Between tries of a write while the store is failing.
REWRITE_PAUSE = 0.25
#: For the last write when the client stops.
CLOSE_WAIT = 5.0


@dataclass
class _Commit:
    """Updates that are written together. Of two for one event, the later is enough."""

    updates: dict[str, Update] = field(default_factory=dict)
    written: trio.Event = field(default_factory=trio.Event)
    #: Once written: the keys of those events that another replica has taken over.
    lost: set[str] = field(default_factory=set)


class DurableInbox:
    """For one `serve`. The engine calls and awaits it, and it never calls back.

    `add` and `claim` raise `InboxError` while the store is failing. Updates wait until it is back.
    They are written in order, before any later addition, even if their caller is cancelled.
    """

    def __init__(self, store: Store, settings: Settings, counters: Counters) -> None:
        #: How often `claim` must be called, as it also renews a replica's lease.
        self.claim_interval = min(1.0, settings.timing.lease / 4)
        self._store = store
        self._settings = settings
        self._counters = counters
        self._lock = trio.Lock()
        #: Oldest first. The last takes new updates.
        self._unwritten = [_Commit()]
        self._wanted = trio.lowlevel.ParkingLot()
        #: None until the first call has succeeded.
        self._failing: bool | None = None
        #: Whether the store may hold pending events of ours that the engine does not know of.
        self._unsure = True

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        writing = trio.CancelScope(shield=True)
        async with self._store.serving(self._settings.app_id), open_nursery() as nursery:
            nursery.start_soon(self._write_updates, writing)
            try:
                yield
            finally:
                with trio.move_on_after(CLOSE_WAIT, shield=True) as flushing:
                    for commit in [commit for commit in self._unwritten if commit.updates]:
                        await commit.written.wait()
                writing.cancel()
                if flushing.cancelled_caught:
                    log.error("could not record how some events ended, so they will run again")

    async def add(self, entries: list[Entry]) -> list[bool]:
        """Store these. Tells for each whether it is ours to run, rather than a duplicate."""
        return await self._write([Addition(e.key, e.type, e.payload) for e in entries])

    async def claim(self, room: int, known: Container[str]) -> list[Entry]:
        """Pending events that nobody works on, oldest first, less those whose key is `known`."""
        async with self._lock:
            with self._watched():
                records = await self._store.claim(room, own_too=self._unsure)
        # An event whose end is yet to be written still looks pending, so it is left for next time.
        ending = {key for commit in self._unwritten for key in commit.updates if key not in known}
        self._unsure = any(record.key in ending for record in records)
        entries = [
            Entry(r.key, r.type, r.payload, r.failures, r.starts)
            for r in records
            if r.key not in known and r.key not in ending
        ]
        reason = f"the process died in {GUILTY} of its runs, the last two alone"
        self._enqueue([self._set_aside(e, reason) for e in entries if e.starts >= GUILTY])
        return [entry for entry in entries if entry.starts < GUILTY]

    async def begin(self, entries: list[Entry]) -> Container[str]:
        """Note that these are running. Returns the keys of any that are no longer ours."""
        for entry in entries:
            entry.starts += 1
        commit = self._enqueue([_pending(entry) for entry in entries])
        await commit.written.wait()
        return commit.lost

    def survived(self, entries: list[Entry]) -> None:
        """Undo `begin`: the process has outlived this much of their run."""
        for entry in entries:
            entry.starts -= 1
        self._enqueue([_pending(entry) for entry in entries])

    def finish(self, entry: Entry) -> None:
        """It is done. Nothing waits for that, so it shares a commit with the next `begin`."""
        self._enqueue([Update(entry.key, "done", entry.failures, 0)])

    async def fail(self, entries: list[Entry], reason: str, for_good: bool) -> float | None:
        """Their run failed. Returns the seconds until the next one, if there is to be one."""
        for entry in entries:
            entry.failures, entry.starts = entry.failures + 1, 0
        failures = max(entry.failures for entry in entries)
        if for_good or failures >= self._settings.limits.attempts:
            await self._enqueue([self._set_aside(e, reason) for e in entries]).written.wait()
            return None
        await self._enqueue([_pending(entry) for entry in entries]).written.wait()
        delay = self._settings.timing.retry_delay * 2.0 ** min(failures - 1, 30)
        return min(delay, MAX_RETRY_DELAY)

    def _set_aside(self, entry: Entry, reason: str) -> Update:
        log.error("set event %r aside as dead; see `lark-trio inbox list`: %r", entry.key, reason)
        self._counters.count(entry.type, "dead")
        return Update(entry.key, "dead", entry.failures, 0, reason)

    def _enqueue(self, updates: list[Update]) -> _Commit:
        commit = self._unwritten[-1]
        if updates and not commit.updates:
            self._wanted.unpark()
        for update in updates:
            commit.updates[update.key] = update
        return commit

    async def _write_updates(self, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                while not self._unwritten[0].updates:
                    await self._wanted.park()
                try:
                    await self._write([])
                except InboxError:
                    await trio.sleep(REWRITE_PAUSE)

    async def _write(self, additions: list[Addition]) -> list[bool]:
        """All updates so far, then `additions`, in one transaction."""
        async with self._lock:
            commits = [commit for commit in self._unwritten if commit.updates]
            if not commits and not additions:  # another write has taken them along
                return []
            self._unwritten = [*commits, _Commit()]
            updates = {key: update for commit in commits for key, update in commit.updates.items()}
            with self._watched():
                still_ours, are_new = await self._store.write(list(updates.values()), additions)
            del self._unwritten[:-1]
        lost = {key for key, ours in zip(updates, still_ours, strict=True) if not ours}
        for commit in commits:
            commit.lost = lost
            commit.written.set()
        return are_new

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Log once when the store begins to fail, and once when it is back."""
        try:
            yield
        except InboxError as error:
            if self._failing is False:
                log.error("%s; new events are answered 500 until it is back", error)
            self._failing = self._unsure = True  # a write that seemed to fail may have landed
            raise
        if self._failing:
            log.warning("the inbox %s works again", self._store.name)
        self._failing = False


def _pending(entry: Entry) -> Update:
    return Update(entry.key, "pending", entry.failures, entry.starts)
