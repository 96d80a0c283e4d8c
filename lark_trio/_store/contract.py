"""What an inbox needs of memory, SQLite and Redis alike.

All that a client tells its store, and all that it hears, is one `commit`. Every failure is an
`InboxError`, after which the commit may have been made or not. So updates are safe to repeat, and
reading consumes nothing: a store's place in its events moves on only when an answer has come.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from types import MappingProxyType
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct, field

from .._base.errors import InboxError, StoreTrouble
from .._base.settings import MIB, Limits
from .._base.values import Call, Change

#: The line of an event until its filters have told. It may belong in any.
UNROUTED = "?"
#: Of the stored waits at one address, an event wakes only the newest so many.
MAX_WAITERS = 100
#: The most overdue waits that one commit reports.
MAX_OVERDUE = 1000
#: The most expired values that one write clears away, unless it needs their space.
SWEEP = 200
#: Past `Limits.state_bytes`, so that a bot that has used it all can still log in and take clicks.
OWN_RESERVE = 8 * MIB
#: What an item of a log counts for, besides its bytes and its log's name.
ITEM_OVERHEAD = 64

EventState = Literal["pending", "waiting", "done", "dead"]


class Profile(NamedTuple):
    """What a serving client can do."""

    #: The types that it has handlers for.
    types: frozenset[str] = frozenset()
    #: Empty for a bot. A client that has only timers serves beside the bot, and its role is their
    #: types, a line each. An event belongs to one role.
    role: str = ""
    #: Differs between clients whose handlers do.
    version: str = ""

    def covers(self, role: str) -> bool:
        """Whether it can take over the events of a role that nobody serves."""
        return role == self.role or (role != "" and self.types.issuperset(role.split("\n")))


class Addition(Struct, frozen=True):
    key: str
    type: str
    payload: bytes
    #: Where it happened, and who did it.
    chat: str = ""
    user: str = ""
    #: Those of the waits that it may answer.
    addresses: Sequence[str] = ()
    #: As in `Update`.
    line: str = ""
    #: Whether its ack waits for a result, so that the client that runs it must send one back.
    is_callback: bool = False
    #: If not, it is stored only for a wait, or for another client.
    is_wanted: bool = True


class Added(enum.Enum):
    STORED = "stored"
    #: Stored for another client.
    RELAYED = "relayed"
    #: Likewise. A `Note` tells that client, and another will bring its result.
    FORWARDED = "forwarded"
    KNOWN = "known"
    #: Refused, as nobody wants it or its owner has too much to do.
    REFUSED = "refused"
    #: Refused, as the store needs what space it has left to finish what it holds.
    FULL = "full"


class StoredWait(NamedTuple):
    """What wakes a waiting event. The wait itself is a record in the event's journal."""

    addresses: Sequence[str]
    deadline: float


class Update(Struct, frozen=True):
    """Absolute values, so that writing one twice does no harm. Only the event's owner may."""

    key: str
    state: EventState
    failures: int = 0
    starts: int = 0
    error: str = ""
    #: The handler that took it, if one has.
    handler: str = ""
    #: Its line, if other replicas can have events of that line too.
    line: str = ""
    #: What it asks: whether the event may run here, or also whether its line is free for it.
    asks: Literal["", "ours", "turn"] = ""
    #: Whether it goes to a client with other handlers instead, if there is one.
    passes: bool = False
    #: For its journal and its waits, by name. None deletes one.
    records: Mapping[str, bytes | None] = MappingProxyType({})
    waits: Mapping[str, StoredWait | None] = MappingProxyType({})
    #: Events that are done, as these records hold their payloads: answers, and the rest of a batch.
    takes: Sequence[str] = ()


class Note(NamedTuple):
    """From one replica to another, about a callback. It is lost unless it is read soon."""

    #: Who gets it, or on arrival who sent it.
    replica: str
    key: str
    #: The store says "forwarded" as it adds one. Its result comes back, and then word of its ack.
    word: Literal["forwarded", "accept", "refuse", "sent", "late"]
    result: bytes = b""


class Room(Struct, frozen=True, array_like=True):
    """How much a store may hand out. The last event may go past `bytes`."""

    events: int
    bytes: int


class Commit(Struct, frozen=True):
    """One transaction, in the order of these fields."""

    #: The caller's time, in seconds since the epoch.
    now: float
    #: Of events that go on.
    updates: Sequence[Update] = ()
    calls: Sequence[Call] = ()
    #: Of events that are done or dead.
    ends: Sequence[Update] = ()
    additions: Sequence[Addition] = ()
    notes: Sequence[Note] = ()
    #: The keys of events to read whole, whether they are pending or waiting.
    fetch: Sequence[str] = ()
    room: Room | None = None
    #: A stopping client is given no more chats, and takes nothing over.
    is_stopping: bool = False


class Pending(Struct, frozen=True):
    """An event that is ours to run."""

    key: str
    #: Its rank in the order of storing.
    seq: int
    #: The keys of our events that have a wait at one of its addresses.
    waiters: Sequence[str] = ()
    #: Whether an update must ask before it runs: it may have run before, or belong elsewhere.
    asks: bool = False
    line: str = ""
    #: The rest is left out for one of this very commit's additions.
    type: str = ""
    payload: bytes = b""
    came: float = 0
    failures: int = 0
    starts: int = 0
    journal: Sequence[tuple[str, bytes]] = ()
    #: Of a callback: the replica that owes its ack.
    origin: str = ""


class Committed(Struct):
    """A store's answer to a `Commit`."""

    #: For each call, and for each addition.
    answers: list[list[bytes] | InboxError] = field(default_factory=list)
    added: list[Added] = field(default_factory=list)
    #: What has not been handed out before, in the order of storing, and whether there is more.
    pending: list[Pending] = field(default_factory=list)
    more: bool = False
    fetched: list[Pending] = field(default_factory=list)
    #: Once there is no more: the keys of our events with a wait past its deadline.
    overdue: Sequence[str] = ()
    #: The earliest deadline of a wait that is yet to come.
    next_deadline: float = math.inf
    #: When the first timer falls due, if another client may have set one.
    next_timer: float = math.inf
    #: About how many events wait.
    waiting: int = 0
    #: The keys of events that are not ours, that must wait for their line, that may ask for it
    #: again, and that have gone to a client with other handlers.
    lost: Sequence[str] = ()
    blocked: Sequence[str] = ()
    unblocked: Sequence[str] = ()
    passed: Sequence[str] = ()
    notes: Sequence[Note] = ()
    #: Whether our lease had run out. Then all events are lost, and nothing of the commit was made.
    was_dismissed: bool = False


class Store(Protocol):
    #: Where it is, with no password.
    name: str
    #: Whether it outlives the process.
    is_durable: bool
    #: For how long after a commit our events are sure to be ours. Finite if there can be replicas.
    lease: float

    @property
    def heartbeat(self) -> float:
        """The longest time that a serving client may let pass between commits."""

    def opened(self, app: str) -> AbstractAsyncContextManager[object]:
        """Create or upgrade it if need be. With no `app`, it is for an operator, and must exist."""

    async def take_over(self, profile: Profile) -> bool:
        """Serve until it is closed. False if another client does: then this one stands by."""

    async def commit(self, commit: Commit) -> Committed:
        """One at a time. It has a deadline of its own, and holds the work of many: shield it.

        It also does the housekeeping. A client that does not serve makes only calls.
        """

    async def wait_for_news(self) -> None:
        """Until a commit may bring something that another client has stored."""

    def start_over(self) -> None:
        """Hand out all of our events again."""


def capacity(change: Change, limits: Limits) -> int:
    return limits.state_bytes + (OWN_RESERVE if change.is_own else 0)


def state_full(limits: Limits) -> InboxError:
    return InboxError(
        f"state and timers have taken all of Limits.state_bytes ({limits.state_bytes:,}), so this "
        "was not stored: give values a ttl, delete some, or raise the limit"
    )


def not_ours() -> InboxError:
    return StoreTrouble("this run's event has gone to another replica, so nothing was stored")
