"""The store in memory. It lasts as long as its client, from one `serve` to the next."""

from __future__ import annotations

import itertools
import math
import threading
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field

import trio

from .._base.errors import InboxError
from .._base.settings import Limits, Timing
from .._base.values import Append, Call, Change, Tally
from .contract import (
    MAX_OVERDUE,
    MAX_WAITERS,
    Added,
    Addition,
    Commit,
    Committed,
    Pending,
    Profile,
    Room,
    StoredWait,
    Update,
    not_ours,
)
from .memory_values import Agenda, MemoryValues


@dataclass(slots=True)
class _Event:
    added: Addition
    seq: int
    came: float
    last: Update | None = None
    journal: dict[str, bytes] = field(default_factory=dict)
    waits: dict[str, StoredWait] = field(default_factory=dict)


class MemoryStore:
    name = "memory"
    is_durable = False
    lease = heartbeat = math.inf

    def __init__(self, limits: Limits, timing: Timing) -> None:
        self._limits = limits
        self._window = timing.dedupe_window
        self._values = MemoryValues(limits, timing)
        self._lock = threading.Lock()  # a client's state can be used from several Trio runs
        #: By key: the events that are pending or waiting, and when each of the others ended.
        self._events: dict[str, _Event] = {}
        self._done: OrderedDict[str, float] = OrderedDict()
        #: No operator can reach them, so they are only counted.
        self._dead = 0
        self._first_death = math.inf
        self._waiting: set[str] = set()
        #: By address: the keys and names of the waits there, oldest first.
        self._addresses: dict[str, dict[tuple[str, str], None]] = {}
        self._deadlines = Agenda(self._deadline_of)
        self._seqs = itertools.count(1)
        self.start_over()

    def opened(self, app: str) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def take_over(self, profile: Profile) -> bool:
        self.start_over()
        return True

    def start_over(self) -> None:
        #: The last `seq` that was handed out, and whether no pending event comes after it.
        self._cursor, self._caught_up = 0, False

    async def wait_for_news(self) -> None:
        await trio.sleep_forever()

    async def commit(self, commit: Commit) -> Committed:
        await trio.lowlevel.checkpoint()
        now = commit.now
        with self._lock:
            for update in commit.updates:
                self._update(update, now)
            result = Committed([self._call(call, now) for call in commit.calls])
            for update in commit.ends:
                self._update(update, now)
            while self._done and next(iter(self._done.values())) <= now - self._window:
                self._done.popitem(last=False)
            result.added = [self._add(addition, now, result) for addition in commit.additions]
            result.fetched = [
                self._whole(self._events[k]) for k in commit.fetch if k in self._events
            ]
            result.waiting, result.more = len(self._waiting), not self._caught_up
            if commit.room is not None:
                self._hand_out(commit.room, now, result)
        return result

    def _add(self, addition: Addition, now: float, result: Committed) -> Added:
        key = addition.key
        if key in self._events or key in self._done:
            return Added.KNOWN
        waiters = self._waiters(addition)
        if not addition.is_wanted and not waiters:
            return Added.REFUSED
        event = self._events[key] = _Event(addition, next(self._seqs), now)
        if self._caught_up:
            result.pending.append(Pending(key, event.seq, waiters))
            self._cursor = event.seq
        return Added.STORED

    def _update(self, update: Update, now: float) -> None:
        if (event := self._events.get(key := update.key)) is None:
            return
        event.last = update
        _write(event.journal, update.records)
        for name, wait in update.waits.items():
            self._set_wait(event, name, wait)
        for taken in update.takes:
            self._update(Update(taken, "done"), now)
        (self._waiting.add if update.state == "waiting" else self._waiting.discard)(key)
        if update.state in ("done", "dead"):
            for name in list(event.waits):
                self._set_wait(event, name, None)
            del self._events[key]
            self._remember(key, now)
            if update.state == "dead":
                self._dead, self._first_death = self._dead + 1, min(self._first_death, now)

    def _remember(self, key: str, now: float) -> None:
        self._done[key] = now
        if len(self._done) > self._limits.dedupe_ids:
            self._done.popitem(last=False)

    def _call(self, call: Call, now: float) -> list[bytes] | InboxError:
        if isinstance(call, Tally):
            return self._tally()
        if not isinstance(call, Change | Append) or call.receipt is None:
            return self._values.answer(call, now)
        if (event := self._events.get(call.receipt.key)) is None:
            return not_ours()
        answer = self._values.answer(call, now)
        if not isinstance(answer, InboxError) and (
            isinstance(call, Append) or call.applies_to(next(iter(answer), None))
        ):
            _write(event.journal, call.receipt.records)
        return answer

    def _tally(self) -> list[bytes]:
        def of(is_waiting: bool) -> tuple[int, float]:
            came = [e.came for k, e in self._events.items() if (k in self._waiting) == is_waiting]
            return len(came), min(came, default=math.inf)

        return Tally.answer(of(False), of(True), (self._dead, self._first_death))

    def _hand_out(self, room: Room, now: float, result: Committed) -> None:
        if not self._caught_up:
            later = [e for e in self._events.values() if e.seq > self._cursor]
            size = 0
            for event in (e for e in later if e.added.key not in self._waiting):
                if len(result.pending) >= room.events or size >= room.bytes:
                    return
                result.pending.append(self._whole(event))
                self._cursor, size = event.seq, size + len(event.added.payload)
            self._caught_up, result.more = True, False
        result.overdue, later_deadline = self._deadlines.due(now, MAX_OVERDUE)
        result.next_deadline = later_deadline if later_deadline > now else math.inf

    def _whole(self, event: _Event) -> Pending:
        added, last = event.added, event.last or Update("", "pending")
        history = event.came, last.failures, last.starts, list(event.journal.items())
        return Pending(
            added.key,
            event.seq,
            self._waiters(added),
            True,
            "",
            added.type,
            added.payload,
            *history,
        )

    def _waiters(self, addition: Addition) -> list[str]:
        return [
            key
            for address in (addition.addresses if self._addresses else ())
            for key, _ in itertools.islice(reversed(self._addresses.get(address, {})), MAX_WAITERS)
        ]

    def _set_wait(self, event: _Event, name: str, wait: StoredWait | None) -> None:
        key = event.added.key
        for address in old.addresses if (old := event.waits.pop(name, None)) else ():
            del self._addresses[address][key, name]
            if not self._addresses[address]:
                del self._addresses[address]
        if wait is not None:
            event.waits[name] = wait
            for address in wait.addresses:
                self._addresses.setdefault(address, {})[key, name] = None
        self._deadlines.note(key)

    def _deadline_of(self, key: str) -> float:
        waits = event.waits.values() if (event := self._events.get(key)) else ()
        return min((wait.deadline for wait in waits), default=math.inf)


def _write(journal: dict[str, bytes], records: Mapping[str, bytes | None]) -> None:
    for name, record in records.items():
        if record is None:
            journal.pop(name, None)
        else:
            journal[name] = record
