"""An event as an inbox knows it, and the rules for its runs."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.settings import Settings

#: Interrupted runs after which an event runs alone, and after which it is set aside.
SUSPECT = 2
GUILTY = 4
MAX_RETRY_DELAY = 300.0


@dataclass(eq=False, slots=True)
class Entry:
    key: str
    type: str
    payload: bytes
    #: Failed runs, and runs since the last of those that the process did not survive.
    failures: int = 0
    starts: int = 0
    #: Its line, if other replicas can have events of that line too.
    line: str = ""

    @property
    def is_suspect(self) -> bool:
        return self.starts >= SUSPECT


def count_failure(entries: list[Entry], settings: Settings) -> float | None:
    """Their run failed. Returns the seconds until the next one, if there is to be one."""
    for entry in entries:
        entry.failures, entry.starts = entry.failures + 1, 0
    failures = max(entry.failures for entry in entries)
    if failures >= settings.limits.attempts:
        return None
    return min(settings.timing.retry_delay * 2.0 ** min(failures - 1, 30), MAX_RETRY_DELAY)
