"""What a durable inbox needs of a database.

Every failure is an `InboxError`, after which the call may have been carried out or not. So each
call is safe to repeat, and reading consumes nothing: a store's place in its events moves on only
when an answer has come.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .peers import Peers
from .shelf import Shelf

#: The line of a message until its filters have told. It may belong in any.
UNSORTED = "?"


class Addition(NamedTuple):
    key: str
    type: str
    payload: bytes
    #: Of a message, for a store that replicas share: where it was, who wrote it, and `Entry.line`.
    chat: str = ""
    actor: str = ""
    line: str = ""


class Added(enum.Enum):
    STORED = "stored"
    #: Stored for the replica that has its chat, or that waits for it.
    RELAYED = "relayed"
    KNOWN = "known"
    #: Refused, as that replica has too much to do.
    CROWDED = "crowded"
    #: Refused, as the store needs what space it has left to finish what it holds.
    FULL = "full"


class Update(NamedTuple):
    """Absolute values, so that writing one twice does no harm."""

    key: str
    state: Literal["pending", "done", "dead"]
    failures: int = 0
    starts: int = 0
    error: str = ""
    line: str = ""
    #: What it asks: whether the event is still ours, or also whether its line is free for it.
    asks: Literal["", "ours", "turn"] = ""


class Room(NamedTuple):
    """How much a store may hand out. The last event may go past `bytes`."""

    events: int
    bytes: int
    #: Whether it may take over a dead replica's events.
    adopting: bool = True


class Pending(NamedTuple):
    """An event that is ours to run."""

    key: str
    #: Its rank in the order of storing.
    seq: int
    line: str = ""
    #: Empty for one of this very exchange's additions.
    type: str = ""
    payload: bytes = b""
    failures: int = 0
    starts: int = 0
    #: Whether another client, or an earlier one, may have run it.
    recovered: bool = False


@dataclass
class News:
    """A store's side of an exchange."""

    #: For each addition.
    added: list[Added] = field(default_factory=list)
    #: What has not been handed out before, in the order of storing, and whether there is more.
    pending: list[Pending] = field(default_factory=list)
    more: bool = False
    #: Of the updates that asked: the keys that are no longer ours, and those that must wait.
    lost: frozenset[str] = frozenset()
    blocked: frozenset[str] = frozenset()
    #: The keys of events that had to wait, and may ask again.
    unblocked: Sequence[str] = ()


@dataclass(frozen=True)
class Record:
    """A dead event."""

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

    @property
    def shelf(self) -> Shelf: ...

    @property
    def peers(self) -> Peers | None:
        """The other replicas, if the store can have any."""

    def serving(self, app: str) -> AbstractAsyncContextManager[object]:
        """Open it for a bot, creating or upgrading it if need be."""

    def keeping(self, app: str) -> AbstractAsyncContextManager[object]:
        """Likewise, but only for its `shelf`, and beside any running bot."""

    async def exchange(
        self, updates: list[Update], additions: list[Addition], room: Room | None
    ) -> News:
        """Apply the updates, then the additions, at once. Also does the housekeeping."""

    def inspecting(self) -> AbstractAsyncContextManager[object]:
        """Open it for an operator, beside any running bot. The rest are for this mode."""

    async def dead(self) -> list[Record]: ...

    async def revive(self, record: Record) -> None: ...

    async def purge(self, record: Record) -> None: ...
