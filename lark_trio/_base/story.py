"""What happens to each event, told once to all who listen: counters, the log and watchers."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple

from .logs import Labels, current_labels
from .stats import Counters

log = logging.getLogger("lark_trio.handlers")

Step = Literal["stored", "began", "call", "waits", "resumed", "lost"]
#: These are counted.
Outcome = Literal[
    "handled",
    "unhandled",
    "failed",
    "dead",
    "duplicate",
    "refused",
    "relayed",
    "unreadable",
    "cancelled",
]


class Happening(NamedTuple):
    #: A message's id, or else the event's.
    key: str
    type: str
    what: Step | Outcome
    #: Such as the handler's name, the call and how it went, or what a run waits for.
    detail: str = ""
    error: BaseException | None = None


class Story:
    def __init__(self, counters: Counters) -> None:
        self.counters = counters
        #: Called on the engine's thread. They neither wait nor raise.
        self.watchers: list[Callable[[Happening], None]] = []

    @property
    def is_heard(self) -> bool:
        """If not, a step need not be put into words."""
        return bool(self.watchers) or log.isEnabledFor(logging.DEBUG)

    def count(
        self,
        key: str,
        kind: str,
        outcome: Outcome,
        detail: str = "",
        error: BaseException | None = None,
    ) -> None:
        self.counters.count(kind, outcome)
        self.tell(key, kind, outcome, detail, error)

    def tell(
        self,
        key: str,
        kind: str,
        what: Step | Outcome,
        detail: str = "",
        error: BaseException | None = None,
    ) -> None:
        if log.isEnabledFor(logging.DEBUG):
            _log(key, kind, what, "" if what == "waits" else detail)  # which is a message's text
        for watcher in self.watchers:
            watcher(Happening(key, kind, what, detail, error))


def _log(key: str, kind: str, what: str, detail: str) -> None:
    """It may be told outside any run, or in another event's."""
    known = labels() if (labels := current_labels.get()) else Labels()
    token = current_labels.set(lambda: known if known.event == key else Labels(known.app, key))
    log.debug("event %r (%r): %s", key, kind, f"{what} {detail}".rstrip())
    current_labels.reset(token)
