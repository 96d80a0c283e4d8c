"""What a durable inbox needs of a database. Every failure is an `InboxError`."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol


class Addition(NamedTuple):
    key: str
    type: str
    payload: bytes


class Update(NamedTuple):
    """Absolute values, so that writing one twice does no harm."""

    key: str
    state: Literal["pending", "done", "dead"]
    failures: int
    starts: int
    error: str = ""


@dataclass(frozen=True)
class Record:
    app: str
    key: str
    type: str
    payload: bytes
    failures: int
    starts: int
    error: str
    #: When it last changed, in seconds since the epoch.
    changed: float


class Store(Protocol):
    #: Where it is, with no password.
    name: str

    def serving(self, app: str) -> AbstractAsyncContextManager[object]:
        """Open it for a bot, creating it if need be."""

    async def write(
        self, updates: list[Update], additions: list[Addition]
    ) -> tuple[list[bool], list[bool]]:
        """Apply the updates, then the additions, at once.

        Tells for each update whether its event is still ours, and for each addition whether it is
        ours to run. An addition that finds its own earlier write still pending is.
        """

    async def claim(self, room: int, own_too: bool) -> list[Record]:
        """Pending events that nobody works on, oldest first. Also does the housekeeping."""

    def inspecting(self) -> AbstractAsyncContextManager[object]:
        """Open it for an operator, beside any running bot. The rest are for this mode."""

    async def dead(self) -> list[Record]: ...

    async def revive(self, record: Record) -> None: ...

    async def purge(self, record: Record) -> None: ...
