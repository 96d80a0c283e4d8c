"""A commit as the script reads it, and its answer as a `Committed`. Nothing here waits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import astuple

from ..._base.errors import InboxError, StoreTrouble
from ..._base.json import Object
from ..._base.settings import Limits
from ..._base.values import Append, Call, Change, Due, Last, Names, Read, Receipt, Special, Tally
from ..contract import (
    Added,
    Commit,
    Committed,
    Note,
    Pending,
    Update,
    capacity,
    not_ours,
    state_full,
)

_CONDITIONS = {Special.ANY: "any", Special.SOME: "some", None: "none"}


def moment(seconds: float) -> str:
    """Lua would round a number when it writes one."""
    return repr(float(seconds)) if seconds < math.inf else ""


class Request:
    """JSON cannot carry bytes, so they go beside it in `blobs`."""

    def __init__(self, commit: Commit, limits: Limits) -> None:
        self.blobs: list[bytes] = []
        self._now, self._limits = commit.now, limits
        self.fields: Object = {
            "now": moment(commit.now),
            "updates": [self._update(update) for update in commit.updates],
            "calls": [self._call(call) for call in commit.calls],
            "ends": [self._update(end) for end in commit.ends],
            "additions": [
                (a.key, a.type, self._place(a.payload), *astuple(a)[3:]) for a in commit.additions
            ],
            "notes": [(*note[:3], self._place(note.result)) for note in commit.notes],
            "fetch": commit.fetch,
            "room": commit.room,
        }

    def _place(self, blob: bytes | None) -> int:
        """Its index in ARGV, which counts from 1 and begins with the JSON. None is 0."""
        if blob is None:
            return 0
        self.blobs.append(blob)
        return len(self.blobs) + 1

    def _records(self, records: Mapping[str, bytes | None]) -> list[tuple[str, int]]:
        return [(name, self._place(record)) for name, record in records.items()]

    def _update(self, update: Update) -> Sequence[object]:
        waits = [
            (name, wait.addresses, moment(wait.deadline)) if wait else (name,)
            for name, wait in update.waits.items()
        ]
        return (*astuple(update)[:9], self._records(update.records), waits, update.takes)

    def _receipt(self, receipt: Receipt | None) -> object:
        return receipt and (receipt.key, self._records(receipt.records))

    def _call(self, call: Call) -> Sequence[object]:
        match call:
            case Read() | Names() | Due() | Last() | Tally():
                return (type(call).__name__.lower(), *call)
            case Append(name, items, clears, receipt):
                return "append", name, list(map(self._place, items)), clears, self._receipt(receipt)
            case Change(name, value, ttl, due, only_if):
                return (
                    *("change", name, self._place(value)),
                    self._place(only_if) if isinstance(only_if, bytes) else _CONDITIONS[only_if],
                    "same" if ttl is Special.SAME else moment(self._now + ttl),
                    *(moment(due), capacity(call, self._limits), self._receipt(call.receipt)),
                )
        return ("key",)


class Answer:
    """In its JSON, an empty list reads as an empty dict. Places count from 1."""

    def __init__(self, fields: Object, blobs: list[bytes]) -> None:
        self.fields = fields
        self._blobs = blobs

    def blob(self, place: int) -> bytes:
        return self._blobs[place - 1]

    def to_calls(self, name: str, limits: Limits) -> list[list[bytes] | InboxError]:
        def read(found: Any) -> list[bytes] | InboxError:
            if found == "no space":
                return StoreTrouble(f"the inbox {name} is out of space: raise its maxmemory")
            if isinstance(found, str):
                return not_ours() if found == "not ours" else state_full(limits)
            return [self.blob(place) for place in found]

        return [read(found) for found in self.fields["answers"]]

    def to_commit(self, name: str, limits: Limits) -> Committed:
        fields = self.fields
        return Committed(
            answers=self.to_calls(name, limits),
            added=[Added(verdict) for verdict in fields["added"]],
            pending=sorted((self._event(*row) for row in fields["pending"]), key=lambda e: e.seq),
            more=fields["more"],
            fetched=[self._event(*row) for row in fields["fetched"]],
            overdue=list(fields["overdue"]),
            next_deadline=float(fields["next_deadline"]),
            next_timer=float(fields["next_timer"]),
            waiting=fields["waiting"],
            lost=list(fields["lost"]),
            blocked=list(fields["blocked"]),
            unblocked=list(fields["unblocked"]),
            passed=list(fields["passed"]),
            notes=[Note(who, key, word, self.blob(at)) for who, key, word, at in fields["notes"]],
        )

    def _event(
        self, key: str, seq: str, waiters: list[str], asks: bool, line: str, rest: Any = None
    ) -> Pending:
        known = key, int(seq), list(waiters), asks, line
        if rest is None:
            return Pending(*known)
        kind, payload, came, failures, starts, records, origin = rest
        records = list(records)
        journal = list(zip(records[::2], map(self.blob, records[1::2]), strict=True))
        history = float(came), int(failures), int(starts), journal
        return Pending(*known, kind, self.blob(payload), *history, origin)
