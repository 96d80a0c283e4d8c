"""An event in hand, and how a run of it can end."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from .._bot.routing.handling import HANDLER
from .._bot.routing.places import Place
from .._store.entry import Entry
from .._wire.envelope import Envelope
from .acks import Acks

if TYPE_CHECKING:
    from .lines import Turn
    from .run import Run
    from .waits import Wait

_NOWHERE = Place()


class Job(Struct, eq=False):
    """One event, however many times it was delivered."""

    envelope: Envelope
    entry: Entry
    acks: Acks
    #: Those of the waits that it may answer.
    addresses: tuple[str, ...]
    #: When it came, by Trio's clock.
    arrived: float

    # `Supply` writes these.
    #: Its rank in the order of storing, and the time of day of that.
    number: int = 0
    came: float = 0
    #: Whether it is stored for the next client, and so does not start here.
    is_for_later: bool = False
    #: Whether it is no longer ours.
    is_lost: bool = False

    # `Lines` writes these.
    place: Place = _NOWHERE
    is_queued: bool = False
    #: Why it may not start: a wait has its hand on it, something else must happen first, or it is
    #: too early by the time of day.
    is_reserved: bool = False
    is_blocked: bool = False
    not_before: float = 0
    #: If its run has rested, and is in line to go on.
    returning: Turn | None = None

    # `Runs` and `Waits` write these.
    #: From its first turn until that run's end.
    run: Run | None = None
    has_run: bool = False
    #: By name: the waits that an earlier run left open, until this one has come to them.
    expected: dict[str, Wait] | None = None
    #: The events that its runs have taken, until their end has been told.
    taken: tuple[Job, ...] = ()

    @property
    def handler(self) -> str:
        """The name of the one that its journal is for. Empty if it has recorded nothing."""
        record = self.entry.journal.records.get(HANDLER)
        return record.result.decode() if record else ""


class Verdict(enum.Enum):
    HANDLED = "a handler or middleware returned"
    UNMATCHED = "no handler's filters accepted it"
    FAILED = "it raised"
    FINAL = "it failed in a way that no retry can mend"
    BLAMELESS = "the API or the store is failing, which is not its fault"
    LOST = "it has gone to another replica"


class Outcome(NamedTuple):
    verdict: Verdict
    #: A callback's result.
    result: bytes = b""
    error: BaseException | None = None
