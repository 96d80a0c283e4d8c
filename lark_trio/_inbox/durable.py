"""An inbox on a store: what becomes of each event is gathered here, and written in groups."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

import trio

from .._base.errors import InboxError
from .._base.settings import Settings
from .._base.stats import Counters
from .entry import Entry
from .store import Added, Addition, News, Room, Store, Update

log = logging.getLogger("lark_trio.inbox")

#: Between exchanges while the store is failing.
FAILURE_PAUSE = 0.25
#: For the last one when the client stops.
CLOSE_WAIT = 5.0


@dataclass
class _Commit:
    """Updates that are written together. Of two for one event, the later is enough."""

    updates: dict[str, Update] = field(default_factory=dict)
    written: trio.Event = field(default_factory=trio.Event)
    #: Once written: what the store said.
    news: News = field(default_factory=News)


class DurableInbox:
    """For one `serve`. The engine calls and awaits it, and it never calls back.

    One task must keep calling `exchange`. Updates go with the next one that succeeds, in order and
    before any later addition, even if their caller is cancelled.
    """

    def __init__(self, store: Store, settings: Settings, counters: Counters) -> None:
        self.peers = store.peers
        self._store = store
        self._app = settings.app_id
        self._counters = counters
        #: An exchange also renews a replica's lease.
        self._heartbeat = min(1.0, settings.timing.lease / 4)
        #: Oldest first. The last takes new updates.
        self._unwritten = [_Commit()]
        self._wanted = trio.Event()
        #: What has failed last. None until the first exchange has succeeded.
        self._trouble: Literal["", "adding", "all"] | None = None

    @property
    def is_down(self) -> bool:
        return self._trouble == "all"

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with self._store.serving(self._app):
            try:
                yield
            finally:
                with trio.move_on_after(CLOSE_WAIT, shield=True) as flushing:
                    while any(commit.updates for commit in self._unwritten):
                        try:
                            await self.exchange([], None)
                        except InboxError:
                            await trio.sleep(FAILURE_PAUSE)
                if flushing.cancelled_caught:
                    log.error("could not record how some events ended, so they will run again")

    # Exchanges

    def want_exchange(self) -> None:
        self._wanted.set()

    async def wait_until_wanted(self) -> None:
        with trio.move_on_after(self._heartbeat):
            await self._wanted.wait()

    async def wait_for_exchange(self) -> None:
        """Until the store knows all that has changed so far, pins included."""
        self.want_exchange()
        await self._unwritten[-1].written.wait()

    async def exchange(self, additions: list[Addition], room: Room | None) -> News:
        """All updates so far, then `additions`, in one transaction. It may raise `InboxError`."""
        self._wanted = trio.Event()
        commits = self._unwritten
        updates = {key: update for commit in commits for key, update in commit.updates.items()}
        self._unwritten = [*commits, _Commit()]
        try:
            news = await self._store.exchange(list(updates.values()), additions, room)
        except BaseException as error:
            last = self._unwritten[-1]
            if not last.updates and not last.written.statistics().tasks_waiting:
                self._unwritten.pop()  # so that a long outage leaves no long list
            if isinstance(error, InboxError):
                self._note_trouble("adding" if additions else "all", str(error))
            raise
        del self._unwritten[:-1]
        for commit in commits:
            commit.news = news
            commit.written.set()
        if Added.FULL in news.added:
            self._note_trouble("adding", f"the inbox {self._store.name} is out of space")
        elif additions or self._trouble != "adding":
            if self._trouble:
                log.warning("the inbox %s works again", self._store.name)
            self._trouble = ""
        return news

    def has_ended(self, key: str) -> bool:
        """Whether the store has it down as pending only because its end is yet to be written."""
        update = self._unwritten[-1].updates.get(key)
        return update is not None and update.state != "pending"

    # Updates

    async def begin(self, entries: list[Entry], in_turn: bool) -> News:
        """Note that these are running. The news tells if they are lost, or `in_turn`, blocked."""
        for entry in entries:
            entry.starts += 1
        first = _pending(entries[0], "turn" if in_turn else "ours")
        commit = self._enqueue([first, *(_pending(entry, "ours") for entry in entries[1:])])
        await commit.written.wait()
        return commit.news

    def survived(self, entries: list[Entry]) -> None:
        """Undo `begin`: the process has outlived this much of their run."""
        for entry in entries:
            entry.starts -= 1
        self._enqueue([_pending(entry) for entry in entries])

    def move(self, entry: Entry, line: str) -> None:
        if line != entry.line:
            entry.line = line
            self._enqueue([_pending(entry)])

    def finish(self, entry: Entry) -> None:
        """It is done. Nothing waits for that, so it shares a commit with the next `begin`."""
        self._enqueue([Update(entry.key, "done", entry.failures)])

    def failed(self, entries: list[Entry]) -> None:
        """They are to run again."""
        self._enqueue([_pending(entry) for entry in entries])

    def set_aside(self, entry: Entry, reason: str) -> None:
        log.error("set event %r aside as dead; see `lark-trio inbox list`: %r", entry.key, reason)
        self._counters.count(entry.type, "dead")
        self._enqueue([Update(entry.key, "dead", entry.failures, error=reason)])

    def pin(self, pin: str) -> None:
        """Until `unpin`, other replicas send us what fits it."""
        if self.peers is not None:
            self.peers.pins.add(pin)
            self.want_exchange()

    def unpin(self, pin: str) -> None:
        if self.peers is not None:
            self.peers.pins.remove(pin)
            self.want_exchange()

    def _enqueue(self, updates: list[Update]) -> _Commit:
        commit = self._unwritten[-1]
        for update in updates:
            commit.updates[update.key] = update
        self._wanted.set()
        return commit

    def _note_trouble(self, kind: Literal["adding", "all"], cause: str) -> None:
        if self._trouble == "":
            log.error("%s; new events are answered 500 until it is back", cause)
        self._trouble = kind


def _pending(entry: Entry, asks: Literal["", "ours", "turn"] = "") -> Update:
    return Update(entry.key, "pending", entry.failures, entry.starts, "", entry.line, asks)
