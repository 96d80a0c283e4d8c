"""An accepted event, and how a run of it can end."""

from __future__ import annotations

import enum
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .._bot.routing.handling import Handling, Place
from .._inbox.entry import Entry
from .._wire.envelope import Envelope
from .acks import Acks


@dataclass(eq=False, slots=True)
class Job:
    """One accepted event, however many times it was delivered."""

    envelope: Envelope
    #: Its record in the inbox, which alone changes it.
    entry: Entry
    #: Whether that inbox outlives the process.
    durable: bool
    acks: Acks
    #: Its rank in the order of arrival, or of storing, and its time by Trio's clock.
    number: int
    arrived: float
    #: Whether it was found in the store, rather than just delivered.
    recovered: bool = False
    #: Where it waits: set by `Lines`. None until its filters have told.
    place: Place | None = field(default=None, init=False)
    #: What its filters have found so far: set by `Attempts`.
    handling: Handling | None = field(default=None, init=False)
    #: Of one that is here only for a wait to take: what its turn does in place of the handlers.
    instead: Callable[[Job], Awaitable[None]] | None = field(default=None, init=False)

    @property
    def is_retried_here(self) -> bool:
        """Otherwise it runs again only if the platform sends it again."""
        return self.durable or self.envelope.is_timer


class Verdict(enum.Enum):
    HANDLED = "a handler or middleware returned"
    UNMATCHED = "no handler's filters accepted it"
    FAILED = "it raised, or took too long"
    HOPELESS = "it failed in a way that no retry can mend"
    OUTAGE = "it failed because the API is out of reach, which is not its fault"


class Outcome(NamedTuple):
    verdict: Verdict
    #: A callback's result.
    result: bytes = b""
    error: BaseException | None = None
