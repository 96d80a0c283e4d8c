"""An event as a durable inbox knows it."""

from __future__ import annotations

from dataclasses import dataclass

#: Interrupted runs after which an event runs alone, and after which it is set aside.
SUSPECT = 2
GUILTY = 4


@dataclass(eq=False, slots=True)
class Entry:
    key: str
    type: str
    payload: bytes
    #: Failed runs, and runs since the last of those that the process did not survive.
    failures: int = 0
    starts: int = 0

    @property
    def is_suspect(self) -> bool:
        return self.starts >= SUSPECT
