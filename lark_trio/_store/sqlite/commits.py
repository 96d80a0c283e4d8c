"""One commit to the SQLite store, and what is remembered between two. All of this blocks."""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from ..._base.errors import InboxError, StoreTrouble
from ..._base.settings import Limits, Timing
from ..._base.values import Append, Call, Change
from ..._wire.envelope import TIMER
from .. import calls
from ..contract import Added, Addition, Commit, Committed, Note, Pending, Update, not_ours
from . import notes
from .events import SqliteEvents, next_seq
from .file import File
from .roles import Roles
from .space import RESERVE_FROM_EVENTS, RESERVE_FROM_STATE
from .values import SqliteValues

TIDY_INTERVAL = 0.5
PRUNE_BATCH = 5000
#: What an event takes in the file besides its payload, with the half of a page that may be wasted.
ROW_BYTES = 2500


class Commits:
    def __init__(self, file: File, limits: Limits, timing: Timing) -> None:
        self.file = file
        self.events = SqliteEvents(file)
        self.roles = Roles(file)
        self._values = SqliteValues(file, limits, timing)
        self._window = timing.dedupe_window
        #: The last `seq` that was handed out, and whether no pending event comes after it.
        self.cursor, self.is_caught_up = 0, False
        #: The last `seq` that we know of. A later one is another client's.
        self._last_seq = 0
        #: No wait is overdue before this.
        self._next_deadline = -math.inf
        self._waiting = 0
        self._tidied = -math.inf
        #: No event and no item of a log is too old to keep before this.
        self._next_prune = -math.inf
        self._version: int | None = None

    def has_news(self) -> bool:
        """Whether another connection has written since the last tidying."""
        with suppress(sqlite3.Error):
            if self._data_version() == self._version:
                return False
        self._tidied = -math.inf
        return True

    def make(self, commit: Commit) -> Committed:
        result = Committed()
        try:
            if self.roles.profile and time.monotonic() - self._tidied > TIDY_INTERVAL:
                self._tidy(commit.now, result)
            self._write(commit, result)
            if self.roles.profile:
                self._read(commit, result)
        except sqlite3.Error:
            self.is_caught_up = False  # it may have landed
            with suppress(sqlite3.Error):
                self.file.space.note_failure()
            raise
        self.cursor = result.pending[-1].seq if result.pending else self.cursor
        self.is_caught_up = not result.more
        return result

    def _write(self, commit: Commit, result: Committed) -> None:
        space, now = self.file.space, commit.now
        recorded = called = added = 0
        for update in (*commit.updates, *commit.ends):
            if update.records or update.waits:
                recorded += self._note_records(update)
        for call in commit.calls:
            called += calls.size_of(call)
        for addition in commit.additions:
            added += len(addition.payload) + ROW_BYTES
        if recorded:
            space.has(2 * recorded, 0)
        can_call = not called or space.has(2 * called, RESERVE_FROM_STATE)
        can_add = not added or space.has(added, RESERVE_FROM_EVENTS)
        writes = added or called or commit.ends or commit.updates or commit.notes
        # An ack and a record cannot be taken back. An end lost with the power means one more run.
        with self.file.transaction(bool(recorded or called or added)) if writes else nullcontext():
            if commit.updates:
                result.lost = [*result.lost, *self.events.update(commit.updates, now)]
            if commit.calls:
                result.answers = [self._call(call, now, can_call) for call in commit.calls]
            if commit.ends:
                ends = self._pass_on(commit.ends, result) if self.events.role else commit.ends
                self.events.update(ends, now)
            if commit.additions:
                self._add(commit.additions, can_add, now, result)
            if commit.notes:
                notes.post(self.file, self.events.role, commit.notes, now)
            if writes:
                self.file.cursor.execute("COMMIT")  # which the `with` would compile each time
                space.note_written(recorded + called + added + ROW_BYTES * len(commit.ends))

    def _note_records(self, update: Update) -> int:
        """Returns the space that they need."""
        for wait in filter(None, update.waits.values()):
            self._next_deadline = min(self._next_deadline, wait.deadline)
        return sum(len(record or b"") + 200 for record in update.records.values())

    def _call(self, call: Call, now: float, has_space: bool) -> list[bytes] | InboxError:
        if not isinstance(call, Change | Append):
            return self._values.answer(call, now)
        if not has_space and (call.items if isinstance(call, Append) else call.value):
            return StoreTrouble(
                f"the inbox {self.file.name} is out of space: free some on its disk"
            )
        if call.receipt and not self.events.is_unfinished(call.receipt.key):
            return not_ours()
        answer = self._values.answer(call, now)
        if (call.receipt and not isinstance(answer, InboxError)) and (
            isinstance(call, Append) or call.applies_to(next(iter(answer), None))
        ):
            self.events.record(*call.receipt)
        return answer

    def _pass_on(self, ends: Sequence[Update], result: Committed) -> list[Update]:
        """What a client for timers got for a wait, and the wait turned down, is the bot's.

        Returns the other ends.
        """
        result.passed = passed = []
        for key in [end.key for end in ends if end.passes and self.roles.has_other_bot()]:
            if not any(event.type.startswith(TIMER) for event in self.events.fetch([key])):
                self.events.requeue(self.file.app, key, role="")
                passed.append(key)
        return [end for end in ends if end.key not in passed]

    def _add(
        self, additions: Sequence[Addition], has_space: bool, now: float, result: Committed
    ) -> None:
        events, ours = self.events, self.events.role
        known, last = events.known([addition.key for addition in additions])
        self.is_caught_up &= last <= self._last_seq
        is_for_others = any(not a.is_wanted for a in additions) and self.roles.has_other_bot()
        rows, forwarded, seq = [], {}, next_seq(max(last, self.cursor))
        for addition in additions:
            waiters = events.waiters(addition.addresses) if events.may_have_waits else ()
            if addition.key in known:
                result.added.append(Added.KNOWN)
            elif not (addition.is_wanted or waiters or is_for_others):
                result.added.append(Added.REFUSED)
            elif not has_space:
                result.added.append(Added.FULL)
            else:
                role = waiters[0][1] if waiters else ours if addition.is_wanted else ""
                rows.append((seq, role, addition))
                if role == ours:
                    result.added.append(Added.STORED)
                    if self.is_caught_up:
                        keys = [key for key, its in waiters if its == ours] if waiters else ()
                        result.pending.append(Pending(addition.key, seq, keys))
                elif addition.is_callback and self.roles.is_served(role):
                    result.added.append(Added.FORWARDED)
                    forwarded[seq] = Note(notes.name_of(role), addition.key, "forwarded")
                else:
                    result.added.append(Added.RELAYED)
                self._last_seq, seq = seq, seq + 1
        events.add(rows, now)
        if forwarded:
            events.claim_results([*forwarded])
            notes.post(self.file, ours, [*forwarded.values()], now)

    def _read(self, commit: Commit, result: Committed) -> None:
        result.waiting, result.more = self._waiting, not self.is_caught_up
        if commit.fetch:
            result.fetched = self.events.fetch(commit.fetch)
        if commit.room is None:
            return
        if not self.is_caught_up:
            self._last_seq = self.events.last_seq()
            result.pending, result.more = self.events.read(self.cursor, commit.room)
        if not result.more and commit.now >= self._next_deadline:
            result.overdue, result.next_deadline = self.events.overdue(commit.now)
            self._next_deadline = -math.inf if result.overdue else result.next_deadline
        elif not result.more:
            result.next_deadline = self._next_deadline

    def _tidy(self, now: float, result: Committed) -> None:
        self._tidied, events, values = time.monotonic(), self.events, self._values
        self.file.space.look()
        version, self._version = self._version, self._data_version()
        if version != self._version:
            self.is_caught_up, self._next_deadline, events.may_have_waits = False, -math.inf, True
            result.next_timer = values.next_timer(-math.inf)
            result.lost = events.cancelled()
            self.roles.look()
            self._next_prune = -math.inf
        if version != self._version or self.roles.others:
            result.notes = notes.take(self.file, events.role, now)
        if self.roles.others and self.roles.adopt():
            self.cursor, self.is_caught_up, self._next_deadline = 0, False, -math.inf
            events.may_have_waits = True
        if events.may_have_waits:
            self._waiting = events.count_waiting()
        if not now < self._next_prune <= now + self._window:  # the clock may have been set back
            self._prune(now)

    def _prune(self, now: float) -> None:
        events, values = self.events, self._values
        self._next_prune = min(events.first_done(now) + self._window, values.next_cut(now))
        if now >= self._next_prune:
            rows = PRUNE_BATCH if self.file.space.is_roomy else 50
            with self.file.transaction(sync=False):
                events.prune(now - self._window, rows)
                values.cut_logs(now)
            self.file.space.note_written(50 * rows)

    def _data_version(self) -> int:
        return int(self.file.db.execute("PRAGMA data_version").fetchone()[0])
