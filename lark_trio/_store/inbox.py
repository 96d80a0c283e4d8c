"""Group commit: all that is to be stored gathers here, and goes to the store together."""

from __future__ import annotations

import itertools
import logging
import math
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NoReturn

import trio

from .._base.alarm import Alarm
from .._base.clock import Clock
from .._base.errors import InboxError, StoreTrouble
from .._base.sleeper import Sleeper
from .._base.values import Call
from .calls import Asked, Calls
from .contract import Added, Addition, Commit, Committed, Note, Room, Store, Update
from .entry import Entry
from .pace import Pace

log = logging.getLogger("lark_trio.inbox")

#: Between commits while the store is failing.
FAILURE_PAUSE = 0.25
#: For the last ones, when the client stops.
CLOSE_WAIT = 5.0
#: While events come closer together than this, an end waits as long for a commit to ride with.
RIDE_WAIT = 0.1
#: Most runs have ended by then, and their records need never be written.
RECORD_WAIT = 1.0


class _Written:
    """For whoever waits until an entry's update is in the store."""

    def __init__(self) -> None:
        self.event = trio.Event()
        self.result = Committed()


class Inbox:
    """For one `serve`. The engine calls and awaits it, and it never calls back.

    One shielded task must keep calling `commit`, and one must `keep_time`. An update goes with the
    next commit that succeeds, even if its caller is cancelled. A call goes with one, and fails with
    it.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.pace = Pace()
        #: Whether other replicas may share its lines.
        self.is_shared = store.lease < math.inf
        self.is_stopping = False
        #: From then on it takes no new call.
        self.is_closed = False
        #: When the last commit began, by Trio's clock and by the time of day.
        self.began = self.began_at = -math.inf
        #: The entries with an update for the next commit, oldest first, and who waits for it.
        self._changed: dict[Entry, list[_Written]] = {}
        #: Those whose records can wait, and since when.
        self._unhurried: OrderedDict[Entry, float] = OrderedDict()
        #: The keys of the events that have ended, until the store knows that.
        self.ended: set[str] = set()
        self._calls = Calls()
        self._notes: list[Note] = []
        self._is_wanted = False
        self._alarm = Alarm()
        self._committer = Sleeper()
        self._last_addition = -math.inf
        self._is_busy = False
        #: What has failed last. None until the first commit has succeeded.
        self._trouble: Literal["", "adding", "all"] | None = None

    # For the task that commits

    def want_commit(self) -> None:
        if not self._is_wanted:
            self._is_wanted = True
            self._committer.wake()

    async def keep_time(self) -> NoReturn:
        """For what can wait a while for a commit to ride with."""
        while True:
            await self._alarm.wait()
            self.want_commit()

    async def wait_until_wanted(self, at_latest: float) -> None:
        """`at_latest` is a time of day."""
        if self._is_wanted or self.is_closed:
            return await trio.lowlevel.checkpoint()
        self._alarm.ring_by(self.began + self.store.heartbeat)
        if at_latest < math.inf:
            self._alarm.ring_by(self.clock.by_trio(at_latest))
        await self._committer.sleep()

    async def commit(
        self,
        additions: Sequence[Addition] = (),
        room: Room | None = None,
        fetch: Sequence[str] = (),
    ) -> Committed:
        """What has gathered, and these, in one transaction. It may raise `InboxError`."""
        self.began = began = trio.current_time()
        self.began_at, self._is_wanted = self.clock.at(began), False
        self._alarm.clear()
        if additions:
            self._is_busy, self._last_addition = began - self._last_addition < RIDE_WAIT, began
        taken, calls = self._take(began)
        updates, ends, keys = [], [], list(fetch)
        for entry, update, _ in taken:
            ends.append(update) if entry.has_ended else updates.append(update)
            if entry.is_fetched:
                keys.append(entry.key)
        notes, self._notes = self._notes, []
        now, made = self.began_at, [asked.call for asked in calls] if calls else ()
        try:
            result = await self.store.commit(
                Commit(now, updates, made, ends, additions, notes, keys, room, self.is_stopping)
            )
        except InboxError as error:
            self._give_back(taken)
            self._calls.fail(calls, error, the_rest_too=not additions)
            self.pace.note_failure()
            self._note_trouble("adding" if additions else "all", str(error))
            raise
        if result.was_dismissed:
            self._give_back(taken)
            self._calls.fail(calls, self._cut_off())
            return result
        if self.pace.is_reduced:
            self.pace.note_success(trio.current_time() - began)
        if calls:
            self._calls.answer(calls, result.answers)
        for entry, update, waiters in taken:
            entry.is_fetched &= entry in self._changed
            self.ended.difference_update(update.takes)
            for written in waiters:
                written.result = result
                written.event.set()
        for end in ends:
            self.ended.discard(end.key)
        self._note_health(result, bool(additions))
        return result

    def close(self) -> None:
        """The task that commits is to return. `flush` must follow."""
        self.is_stopping = self.is_closed = True
        self.want_commit()

    async def flush(self) -> None:
        """The last commits. Nothing else may be making any."""
        while self._unhurried:
            self.save(self._unhurried.popitem(last=False)[0])
        with trio.move_on_after(CLOSE_WAIT, shield=True) as closing:
            while self._changed or self._calls or self._notes:
                with trio.CancelScope(shield=True), suppress(InboxError):
                    await self.commit()
                    continue
                await trio.sleep(FAILURE_PAUSE)
        self._calls.fail([], self._cut_off(), the_rest_too=True)
        if closing.cancelled_caught:
            log.error("could not record how some events ended, so they will run again")

    # For the rest

    async def call(self, call: Call) -> list[bytes]:
        asked = self._calls.add(call)
        self.want_commit()
        return await asked.wait()

    def post(self, note: Note) -> None:
        self._notes.append(note)
        self.want_commit()

    def save(self, entry: Entry) -> None:
        """Have the store's copy brought up to date. Nothing waits for that."""
        self._unhurried.pop(entry, None)
        self._changed.setdefault(entry, [])
        self.ended.update(entry.takes)
        if entry.has_ended:
            self.ended.add(entry.key)
        if self._is_busy and entry.state == "done" and not entry.line:
            self._alarm.ring_by(trio.current_time() + RIDE_WAIT)
        else:
            self.want_commit()

    def save_later(self, entry: Entry) -> None:
        if entry not in self._unhurried:
            self._unhurried[entry] = now = trio.current_time()
            self._alarm.ring_by(now + RECORD_WAIT)

    async def saved(self, entry: Entry) -> Committed:
        """Like `save`, and wait. It returns what the store said, however long that takes."""
        self.save(entry)
        self._changed[entry].append(written := _Written())
        self.want_commit()
        await written.event.wait()
        return written.result

    def forget(self, entry: Entry) -> None:
        """It is no longer ours."""
        self._unhurried.pop(entry, None)

    def _take(self, now: float) -> tuple[list[_Taken], list[Asked]]:
        """As much as one commit should hold. A run's calls go after its records, before its end."""
        while self._unhurried:
            entry, since = next(iter(self._unhurried.items()))
            if now - since < RECORD_WAIT / 2:
                self._alarm.ring_by(since + RECORD_WAIT)
                break
            del self._unhurried[entry]
            self._changed.setdefault(entry, [])
        taken, calls, calling = [], [], set()
        if self._calls and len(self._changed) <= self.pace.rows:
            calls, calling = self._calls.take(self.pace), self._calls.keys()
        for entry in list(itertools.islice(self._changed, self.pace.rows)):
            if not (entry.key in calling and entry.has_ended):
                taken.append((entry, entry.take_update(), self._changed.pop(entry)))
        if self._changed or self._calls:
            self.want_commit()
        return taken, calls

    def _give_back(self, taken: list[_Taken]) -> None:
        first = {}
        for entry, update, waiters in taken:
            entry.give_back(update)
            first[entry] = waiters + self._changed.pop(entry, [])
        self._changed = first | self._changed
        self.want_commit()

    def _cut_off(self) -> InboxError:
        return StoreTrouble(f"the inbox {self.store.name} did not answer in time")

    def _note_health(self, result: Committed, was_adding: bool) -> None:
        if Added.FULL in result.added:
            self._note_trouble("adding", f"the inbox {self.store.name} is out of space")
        elif was_adding or self._trouble != "adding":
            if self._trouble:
                log.warning("the inbox %s works again", self.store.name)
            self._trouble = ""

    def _note_trouble(self, kind: Literal["adding", "all"], cause: str) -> None:
        if self._trouble == "":
            log.error("%s; new events are answered 500 until it is back", cause)
        if self._trouble is not None:
            self._trouble = kind


_Taken = tuple[Entry, Update, list[_Written]]
