"""An event's way back to its client: what it can ask of the engine."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ..._api.transport import Transport
from ..._base.host import Host, Parcel
from ..._wire.envelope import Envelope
from ..._wire.tenancy import tenant_of

if TYPE_CHECKING:
    from ..api import Api
    from ..routing.routes import Route
    from .event import Event


@dataclass(frozen=True)
class Wanted:
    """The message or click that a conversation waits for. An empty field matches any."""

    type: str
    chat_id: str
    actor: str
    #: What a candidate must get through: the wait's filters, and the handler's middleware.
    route: Route
    card_id: str = ""
    #: The topic: empty for the chat's main flow, and None for any.
    thread_id: str | None = None
    #: A topic that grows from one of these messages counts too.
    roots: frozenset[str] = frozenset()
    #: Whether the handler works on meanwhile, and so keeps its slot.
    in_background: bool = False
    #: As in `Envelope`. Here an empty one matches no other.
    tenant: str = ""

    def fits(self, event: Envelope) -> bool:
        return (
            event.type == self.type
            and event.tenant == self.tenant
            and self.chat_id in ("", event.chat_id)
            and self.actor in ("", event.actor)
            and self.card_id in ("", event.card_id)
            and (self.thread_id in (None, event.thread_id) or event.root_id in self.roots)
        )


class Taken(Parcel, Protocol):
    """What a wait got. Unless it reaches the waiting code, it goes back to its handlers."""

    @property
    def event(self) -> Event: ...


#: Sends a card, and tells the click to wait for.
Question = Callable[[], Awaitable[Wanted]]


class Session(Protocol):
    """The engine of one `serve`, as an event sees it. Its methods run on Trio."""

    async def answer(self, event: Envelope, result: bytes) -> bool: ...

    async def wait_for(
        self,
        asker: Envelope,
        context: Context,
        wanted: Wanted,
        timeout: float,
        question: Question | None,
    ) -> Taken: ...


class NoSession:
    """The session of a message that was fetched, and so has no delivery and no turn."""

    async def answer(self, event: Envelope, result: bytes) -> bool:
        return False

    async def wait_for(self, *args: object, **kwargs: object) -> Taken:
        raise RuntimeError(
            "a fetched message cannot start a conversation: wait on the event that the handler got"
        )


@dataclass(frozen=True)
class Context:
    host: Host
    api: Api
    transport: Transport
    session: Session

    def of(self, event: Envelope) -> Context:
        """The one that `event` gets. A store app's acts in the event's tenant."""
        if self.transport.store_app is None:
            return self
        api = self.api._in_tenant(tenant_of(event.raw))
        return Context(self.host, api, api._context.transport, self.session)
