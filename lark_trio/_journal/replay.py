"""One run's way through its event's journal. On Trio, and nothing here waits."""

from __future__ import annotations

import heapq
import math
import uuid
from collections.abc import Iterator, Sequence
from typing import NoReturn

from msgspec import Struct, structs

from .._base.errors import DoNotRetry
from .._base.tasks import causes
from .records import Journal, Record

#: In a record's name, it follows each step or wait that the call was made inside.
INSIDE = "\x1f"


class Owner:
    """The run, as its effects see it. This one is for calls outside any, and stores nothing."""

    #: The values that are in the same store as the journal.
    values: object = None
    #: Whether an earlier run may have done more than the journal tells.
    is_repeat = False

    @property
    def key(self) -> str:
        return uuid.uuid4().hex

    @property
    def is_cut_off(self) -> bool:
        """Whether it is being cancelled, to go on elsewhere or after a restart."""
        return False

    def check(self) -> None:
        """Raises if the run may make no more effects."""

    def save_later(self) -> None:
        """Have the journal stored, unless the run ends within a moment."""

    def save(self) -> None:
        """Have the journal stored with the next commit."""

    async def saved(self) -> None:
        """`save`, and wait for that."""

    async def answer_clicks_on(self, message_id: str) -> None:
        """A click's answer undoes any change of its card that comes before it."""

    async def note_card(self, ids: Sequence[str]) -> None:
        """It has sent a card, whose clicks follow from its event."""

    def note_call(self, what: str, outcome: str) -> None:
        """Of the API, for whoever watches."""


class Said(Struct, frozen=True):
    """Something that a run has said, which a wait may take for its question."""

    #: The same in any run that says the same.
    identity: str
    #: Its first words, for an error.
    words: str
    chat_id: str
    ids: tuple[str, ...]
    is_card: bool
    #: Of a card that was changed: when. An earlier click was on what it showed before.
    since: float = 0


class Replay:
    """A call finds its record by what it is, and by how often this run has made that call."""

    def __init__(self, journal: Journal, owner: Owner, limit: float = math.inf) -> None:
        self.journal = journal
        self.owner = owner
        self.has_ended = False
        #: Why the event is dead, whatever its handler makes of the error.
        self.doom: DoNotRetry | None = None
        #: An exception that was being handled as the run began, and one that came out of it.
        self.outer: BaseException | None = None
        self.came_out: BaseException | None = None
        #: Each with the prefix that it was said under.
        self.said: list[tuple[str, Said]] = []
        #: By the name of a value: what was read, and how many waits had ended by then.
        self.reads: dict[str, tuple[bytes | None, int]] = {}
        self.waits_ended = 0
        #: The calls under way, by the prefix of what would be inside each.
        self.busy: set[str] = set()
        #: The records of earlier runs that this one has not come to, and the last of their effects.
        self.unreached: dict[str, Record] = {}
        self.last_inherited = 0
        self._limit = limit
        self._counts: dict[str, int] = {}
        self._freed: dict[str, list[int]] = {}
        self._by_subject: dict[str, list[str]] = {}
        self._inside: dict[str, list[str]] = {}
        #: The effects made while an exception was being handled, and the latest of those.
        self._during: dict[str, tuple[Record, BaseException]] = {}
        self._marked: list[str] = []
        self._has_dropped_reads = False
        if journal.records:
            self._inherit()

    def _inherit(self) -> None:
        if opaque := self.journal.rewind():
            self.doom = _made_in_cleanup(opaque)
        self.unreached, self.last_inherited = dict(self.journal.records), self.journal.last_effect()
        for name, record in self.unreached.items():
            self._by_subject.setdefault(record.subject, []).append(name)
            self._note_inside(name)

    def check(self) -> None:
        self.owner.check()
        if self.doom is not None:
            raise DoNotRetry(*self.doom.args)

    def die(self, reason: str) -> NoReturn:
        self.doom = self.doom or DoNotRetry(reason)
        raise self.doom

    # Names

    def count(self, call: str) -> int:
        """How often the run has made this call before."""
        if freed := self._freed.get(call):
            return heapq.heappop(freed)
        self._counts[call] = (count := self._counts.get(call, 0)) + 1
        return count

    def uncount(self, call: str, count: int) -> None:
        """A call that failed has no record, and the next such call takes its place."""
        heapq.heappush(self._freed.setdefault(call, []), count)

    def reach(self, name: str) -> Record | None:
        return self.unreached.pop(name, None)

    def unreached_of(self, subject: str) -> Iterator[str]:
        names = self._by_subject.get(subject, [])
        while names and names[-1] not in self.unreached:
            names.pop()
        return (name for name in reversed(names) if name in self.unreached)

    # Records

    def ride(self, name: str, subject: str, result: bytes) -> None:
        """A record that is stored only with a later one."""
        if self.journal.size + len(result) > self._limit:
            self._has_dropped_reads = True
        else:
            self.put(name, self.journal.draft("rides", subject, result))

    def put(self, name: str, record: Record | None, is_saved: bool = False) -> None:
        self.unreached.pop(name, None)
        self.journal.put(name, record, is_saved)
        if record is not None and INSIDE in name:
            self._note_inside(name)

    def check_room(self) -> None:
        """Before an effect, so that none is made that cannot be recorded."""
        if self.journal.size > self._limit or self._has_dropped_reads:
            self.die(
                f"its journal has passed Limits.journal_bytes ({self._limit:,}): split the work "
                "over several timers, put reads of state in a step, or raise the limit"
            )

    def void_inside(self, prefix: str) -> None:
        for name in self._inside.pop(prefix, ()):
            self.put(name, None)

    def repeat_inside(self, prefix: str) -> None:
        """The calls there are about to be made again, and are to find their records."""
        for table in (self._counts, self._freed):
            for call in [call for call in table if call.startswith(prefix)]:
                del table[call]
        records, inside = self.journal.records, self._inside.get(prefix, ())
        self.unreached |= {name: records[name] for name in inside if name in records}

    def _note_inside(self, name: str) -> None:
        prefix = ""
        for part in name.split(INSIDE)[:-1]:
            prefix += part + INSIDE
            self._inside.setdefault(prefix, []).append(name)

    # Clean-up

    def note_effect(self, name: str, record: Record, unwinding: BaseException | None) -> None:
        """Only the run's end tells whether that exception was its last. A crash must assume so."""
        if unwinding is not None:
            self._during[name] = record, unwinding
            self._marked.append(name)
            return
        while self._marked:
            self._remark(self._marked.pop(), is_cleanup=False)

    def end(self) -> None:
        """If its journal tells that no run can follow, this sets `doom`."""
        self.has_ended = True
        if self.came_out is not None and self.journal.records:
            last = causes(self.came_out)
            for name, (_, error) in self._during.items():
                self._remark(name, is_cleanup=any(error is cause for cause in last))
            if opaque := self.journal.rewind():
                self.doom = self.doom or _made_in_cleanup(opaque)
        self.came_out = None
        self._during.clear()

    def _remark(self, name: str, is_cleanup: bool) -> None:
        mark = self._during[name][0].mark if is_cleanup else ""
        if (record := self.journal.records.get(name)) and record.mark != mark:
            self.journal.put(name, structs.replace(record, mark=mark))


def _made_in_cleanup(what: str) -> DoNotRetry:
    return DoNotRetry(
        f"{what} was made while an exception unwound, and nobody knows what it undid, so the "
        "handler is not run again: check that, and then `lark-trio inbox retry`"
    )
