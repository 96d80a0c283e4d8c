"""What an operator can ask of a store, beside any running bot. It concerns every app in it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from .contract import EventState

#: The error of an event whose wait was cancelled, and what begins that of one that was purged.
CANCELLED = "an operator has cancelled its wait"
PURGED = "purged after "
#: In place of a handler's name: what comes before the key of the event whose run took this one,
#: and that the store does not know.
TAKEN = "the run of "
UNKNOWN = "?"


class Search(NamedTuple):
    """Which events. What is left empty does not count."""

    app: str = ""
    state: EventState | None = None
    #: A store app's may lack its tenant.
    key: str = ""
    user: str = ""


@dataclass(frozen=True)
class StoredEvent:
    app: str
    key: str
    type: str
    state: EventState
    chat: str
    user: str
    handler: str
    #: As in `Entry`.
    failures: int
    starts: int
    #: Of its last run that failed.
    error: str
    #: In seconds since the epoch.
    came: float
    changed: float
    #: Its rank in the order of storing, which a store may forget once it is done.
    seq: int
    #: The journal's records of its open waits, by name.
    waits: Mapping[str, bytes] = field(default_factory=dict)


class StoredValue(NamedTuple):
    """All about a value but itself."""

    app: str
    name: str
    size: int
    expires: float = math.inf
    due: float = math.inf


class Operations(Protocol):
    """Each change is safe to repeat, and is false if the event was no longer in that state."""

    async def events(self, search: Search) -> Sequence[StoredEvent]:
        """In no order. A done event is kept for `Timing.dedupe_window`."""

    async def payload(self, event: StoredEvent) -> bytes:
        """Empty once it is done."""

    async def values(self, app: str, prefix: str) -> Sequence[StoredValue]:
        """In no order, and with no `app` those of all."""

    async def revive(self, event: StoredEvent) -> bool:
        """A dead event goes to the back of the queue, with its journal but no doubt in it."""

    async def purge(self, event: StoredEvent) -> bool:
        """A dead event is done."""

    async def cancel(self, event: StoredEvent) -> bool:
        """A waiting event is dead. Its owner hears that it is lost."""


class OperableStore(Protocol):
    def operated(self) -> AbstractAsyncContextManager[Operations]:
        """Open it for an operator. It must exist, and is upgraded if need be."""
