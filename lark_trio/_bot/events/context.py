"""An event's way back to its client, and to its run."""

from __future__ import annotations

import abc
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from msgspec import Struct

from ..._api.transport import Transport
from ..._base.host import Host, Parcel
from ..._journal.effects import Here, current_owner
from ..._journal.replay import Owner, Said
from ..._wire.envelope import Envelope
from ..._wire.tenancy import tenant_of
from .wanted import Wanted

if TYPE_CHECKING:
    from ..api import Api

#: The middleware that the code is inside, which the answer to a wait from there must pass.
passed = ContextVar[Sequence[Callable[..., Awaitable[Any]]] | None](
    "lark_trio layers", default=None
)


class Question(NamedTuple):
    """One call of `ask`, `wait_for_click`, `wait_for_message` or `sleep`."""

    #: The same in each run that asks the same, and how an error names it.
    identity: str
    words: str
    wanted: Wanted
    timeout: float
    filters: Sequence[Callable[[Any], Awaitable[bool]]] = ()
    middleware: Sequence[Callable[..., Awaitable[Any]]] | None = None
    #: On Trio: sends the card, once the wait is ready for its clicks.
    send: Callable[[Here], Awaitable[Said]] | None = None


class Answered(Parcel, Protocol):
    """How a wait has ended. Unless its event reaches the waiting code, that goes on in its line."""

    @property
    def event(self) -> Any:
        """None after the deadline."""

    @property
    def card(self) -> Said | None:
        """What `Question.send` has sent."""


class Run(Owner, abc.ABC):
    """All that a handler knows of the engine. Its coroutines run on Trio."""

    #: The event that it is for. Of a batch, the last.
    envelope: Envelope
    attempt: int

    @abc.abstractmethod
    async def answer(self, event: Envelope, result: bytes) -> bool:
        """Acknowledge its event, or a click that it has taken. False if that is too late."""

    @abc.abstractmethod
    async def wait(self, at: Here, question: Question) -> Answered: ...

    @abc.abstractmethod
    async def until_pressed(self, at: Here, wanted: Wanted) -> None:
        """For a stream's stop button. The run works on meanwhile."""

    @abc.abstractmethod
    async def until_interrupted(self, at: Here, wanted: Wanted, conversation: str) -> None:
        """Until such a message is in the run's line, or if it has none, in `conversation`."""

    @abc.abstractmethod
    async def rest(self) -> None:
        """Give up its line and its slot until this is cancelled, and then have them back."""

    @abc.abstractmethod
    def let_in(self, kind: str) -> Mapping[str, int]:
        """For an event of this type that follows from this one: see `Plan.let_in`."""


class Context(Struct, frozen=True):
    host: Host
    api: Api
    transport: Transport
    #: None for a message that was fetched.
    own_run: Run | None = None

    @property
    def run(self) -> Run | None:
        """The one that the calling code belongs to, or else the one that got the event."""
        owner = current_owner()
        if isinstance(owner, Run) and owner.values is self.transport.values:
            return owner
        return self.own_run

    def of(self, event: Envelope, run: Run) -> Context:
        """The one that `event` gets. A store app's acts in the event's tenant."""
        if self.transport.store_app is None:
            return Context(self.host, self.api, self.transport, run)
        api = self.api._in_tenant(tenant_of(event.raw))
        return Context(self.host, api, api._context.transport, run)
