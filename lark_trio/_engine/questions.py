"""A wait as its event's journal has it. Nothing here waits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from .._bot.events.wanted import Wanted
from .._journal.records import Record
from .._journal.replay import Said
from .job import Job
from .waits import Waits

#: The subject of each wait's record, and of those of what can stop a stream.
WAIT, STOP_BUTTON, INTERRUPTION = "wait", "stop button", "interruption"


class Asked(msgspec.Struct, omit_defaults=True):
    #: How an error names it.
    words: str
    wanted: Wanted
    #: In seconds since the epoch.
    opened: float
    deadline: float
    #: Empty while it is open. "closed" is when the handler has cancelled it.
    end: Literal["", "answered", "timeout", "closed"] = ""
    #: What `ask` has sent.
    card: Said | None = None
    #: The key and the payload of the event that has answered it.
    answer: tuple[str, bytes] | None = None

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def of(cls, record: Record) -> Asked:
        return msgspec.msgpack.decode(record.result, type=cls)


def asked_in(records: Mapping[str, Record], *subjects: str) -> Iterator[tuple[str, Asked]]:
    return ((name, Asked.of(r)) for name, r in list(records.items()) if r.subject in subjects)


def expect_waits(job: Job, waits: Waits) -> None:
    """Keep the answers to the waits that an earlier run left open, until this one comes to them."""
    job.expected = {
        name: waits.open(asked.wanted, job, asked.opened)
        for name, asked in asked_in(job.entry.journal.records, WAIT, STOP_BUTTON)
        if not asked.end
    }
