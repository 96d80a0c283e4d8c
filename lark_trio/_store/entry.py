"""An event as its inbox knows it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from .._journal.records import Journal
from .contract import EventState, StoredWait, Update

#: Noted runs that the process did not survive, after which an event runs alone, and after which it
#: is dead. Its very first run is not noted, so each of these is one crash more.
SUSPECT = 1
GUILTY = 3


class Entry(Struct, eq=False):
    """What it holds beyond the store's copy goes with the next commit that has it."""

    key: str
    type: str
    journal: Journal = field(default_factory=Journal)
    #: Failed runs, and noted runs since the last of those that the process did not survive.
    failures: int = 0
    starts: int = 0
    #: Whether `starts` counts a run that is under way.
    is_noted: bool = False
    #: As in `Pending`.
    must_ask: bool = False
    #: Whether the commit of its next update reads it back.
    is_fetched: bool = False
    #: The rest are as in `Update`.
    state: EventState = "pending"
    error: str = ""
    handler: str = ""
    line: str = ""
    asks: Literal["", "ours", "turn"] = ""
    passes: bool = False
    waits: dict[str, StoredWait | None] = field(default_factory=dict)
    takes: tuple[str, ...] = ()

    @property
    def is_suspect(self) -> bool:
        return self.starts - self.is_noted >= SUSPECT

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "dead")

    def note_start(self) -> None:
        self.starts, self.is_noted = self.starts + 1, True

    def take_update(self) -> Update:
        """All that the store has not been told. If the commit fails, `give_back` must follow."""
        status = self.state, self.failures, self.starts, self.error, self.handler, self.line
        is_over = self.state == "done" and not self.passes  # its journal goes, saved or not
        records = {} if is_over else self.journal.take_unsaved()
        update = Update(self.key, *status, self.asks, self.passes, records, self.waits, self.takes)
        self.asks, self.waits, self.takes = "", {}, ()
        return update

    def give_back(self, update: Update) -> None:
        self.journal.give_back(update.records)
        self.asks = self.asks or update.asks
        self.waits = {**update.waits, **self.waits}
        self.takes = (*update.takes, *self.takes)
