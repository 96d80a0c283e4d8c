"""An event's journal as data. Nothing here waits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

#: Begins the name of a request's intent, which stands until the request's outcome is known.
DOUBT = "?"
#: Begins the name of the count of how often a record was undone.
UNDONE = "!"

Mark = Literal[
    # An effect that was made.
    "",
    # It counts only if an effect comes after it: a read of state, or the handler's name.
    "rides",
    # It tells of no effect: a count, an intent, a wait that was closed, a stream's stop button.
    "aside",
    # An effect that was made while an exception unwound, and one of which nobody knows what it did.
    "clean-up",
    "opaque clean-up",
]


class Record(msgspec.Struct, frozen=True):
    order: int
    mark: Mark
    #: The value, timer, message or path that it concerns, if any.
    subject: str
    result: bytes

    def encode(self) -> bytes:
        return msgspec.json.encode((self.order, self.mark, self.subject)) + b"\n" + self.result

    @classmethod
    def decode(cls, stored: bytes) -> Record:
        head, _, result = stored.partition(b"\n")
        order, mark, subject = msgspec.json.decode(head)
        return cls(order, mark, subject, result)

    @property
    def is_effect(self) -> bool:
        return self.mark not in ("rides", "aside")


class Journal:
    """Records by name, and which of them the store has not been told of."""

    __slots__ = ("_order", "_unsaved", "is_stale", "records", "size")

    def __init__(self, stored: Iterable[tuple[str, bytes]] = ()) -> None:
        self.records: dict[str, Record] = {}
        self.size = self._order = 0
        #: Whether a write's answer was lost, so that the store may have a record that this lacks.
        self.is_stale = False
        self._unsaved: dict[str, None] = {}
        for name, record in stored:
            self.put(name, known := Record.decode(record), is_saved=True)
            self._order = max(self._order, known.order)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def draft(self, mark: Mark, subject: str, result: bytes) -> Record:
        self._order += 1
        return Record(self._order, mark, subject, result)

    def put(self, name: str, record: Record | None, is_saved: bool = False) -> None:
        """None voids it."""
        if (old := self.records.pop(name, None)) is not None:
            self.size -= _size(name, old)
        if record is not None:
            self.records[name] = record
            self.size += _size(name, record)
        if not is_saved and (old or record):
            self._unsaved[name] = None

    def take_unsaved(self) -> dict[str, bytes | None]:
        names, self._unsaved = self._unsaved, {}
        return {name: r.encode() if (r := self.records.get(name)) else None for name in names}

    def give_back(self, records: Mapping[str, bytes | None]) -> None:
        """They were not saved after all."""
        self._unsaved.update(dict.fromkeys(records))

    def last_effect(self) -> int:
        return max((r.order for r in self.records.values() if r.is_effect), default=0)

    def rewind(self) -> str:
        """Between two runs: take back clean-ups, what they undid, and reads that led to nothing.

        If nobody knows what one of them undid, this returns what that one was.
        """
        cleanups = {name: r for name, r in self.records.items() if r.mark.endswith("clean-up")}
        undone = {r.subject: r.order for r in cleanups.values() if r.mark == "clean-up"}
        for name in cleanups:
            self.put(name, None)
        for name, record in list(self.records.items()) if undone else ():
            if record.subject and record.order < undone.get(record.subject, 0):
                self.put(name, None)
                count = b"%d" % (self.times_undone(name) + 1)
                self.put(UNDONE + name, self.draft("aside", "", count))
        last = self.last_effect()
        for name in [n for n, r in self.records.items() if r.mark == "rides" and r.order > last]:
            self.put(name, None)
        return next((r.subject for r in cleanups.values() if r.mark != "clean-up"), "")

    def times_undone(self, name: str) -> int:
        return int(count.result) if (count := self.records.get(UNDONE + name)) else 0


def _size(name: str, record: Record) -> int:
    return len(name) + len(record.subject) + len(record.result) + 20
