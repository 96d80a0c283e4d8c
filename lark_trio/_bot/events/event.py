"""The event that every handler gets."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

import msgspec

from ..._base.json import as_object, as_text, load_object
from ..._wire.envelope import Envelope, moment
from ..._wire.tenancy import tenant_of
from ..._wire.timers import Setter
from ..routing.routes import Layer, Scope
from ..state.maps import StateMap
from ..state.scheduling import Scheduler
from .context import Context


class Event:
    """One event or callback, in either of the platform's envelopes."""

    #: The routers over its handler, and the middleware that has let it through so far.
    _scopes: tuple[Scope, ...] = ()
    _passed: tuple[Layer, ...] = ()
    _timers_set = 0

    def __init__(self, envelope: Envelope, context: Context) -> None:
        #: The event's type, such as ``"im.message.receive_v1"``.
        self.type = envelope.type
        #: The platform's event id. A redelivery keeps it.
        self.id = envelope.id
        #: The payload as it arrived.
        self.raw = envelope.raw
        #: Whether the platform waits for a result, as for a card click.
        self.is_callback = envelope.is_callback
        #: The HTTP API of the client that got this event, in the event's tenant.
        self.api = context.api
        self._envelope = envelope
        self._context = context

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.type!r} id={self.id!r}>"

    @property
    def data(self) -> dict[str, Any]:
        """The body: the envelope's ``event``."""
        return self._envelope.body

    @property
    def tenant_key(self) -> str:
        """The tenant that it happened in, for `Api.for_tenant`. Empty if it names none."""
        return tenant_of(self.raw) or self._context.transport.tenant_key

    @property
    def created_at(self) -> datetime | None:
        """When the platform made this event, in UTC. A redelivery can be hours later."""
        whole = load_object(self.raw) or {}
        return moment(as_object(whole.get("header")).get("create_time") or whole.get("ts"))

    @property
    def state(self) -> StateMap:
        """What the bot remembers of this user in this chat."""
        return self._state(*self._whose())

    @property
    def chat_state(self) -> StateMap:
        """What the bot remembers of this chat."""
        return self._state(self._whose()[0])

    @property
    def app_state(self) -> StateMap:
        """The `state` of the client that got this event. A store app has one for each tenant."""
        return self._state()

    async def schedule(
        self,
        name: str,
        data: Any = None,
        *,
        after: float | timedelta | None = None,
        at: datetime | None = None,
        key: str | int | None = None,
    ) -> str:
        """Like `Client.schedule`. The timer has this event's chat, user and tenant.

        With no `key`, a handler that runs again replaces the timer that it set before.
        """
        if key is None:
            self._timers_set += 1
            key = f"{self._envelope.key}/{self._timers_set}"
        return await self._scheduler().schedule(name, data, after, at, key)

    async def unschedule(self, name: str, *, key: str | int) -> bool:
        """Like `Client.unschedule`, in this event's tenant."""
        return await self._scheduler().unschedule(name, key)

    async def answer(self, result: dict[str, Any] | None = None) -> bool:
        """Acknowledge now, with a callback's `result`, and carry on.

        Returns false if the event had been answered already.
        """
        host, session = self._context.host, self._context.session
        return await host.engine(session.answer, self._envelope, self._encode(result))

    def _whose(self) -> tuple[str, str]:
        """The chat and the user's open id, where it tells them."""
        envelope, body = self._envelope, self._envelope.body
        operator = as_object(body.get("operator"))
        ids = body.get("operator_id") or operator.get("operator_id") or body.get("user_id")
        return (
            envelope.chat_id or as_text(body.get("chat_id")),
            envelope.actor or as_text(as_object(ids or operator).get("open_id")),
        )

    def _state(self, *owner: str) -> StateMap:
        transport = self._context.transport
        return StateMap(transport.values, self._context.host, transport.tenant_key, *owner)

    def _scheduler(self) -> Scheduler:
        transport = self._context.transport
        setter = Setter(transport.tenant_key, *self._whose())
        return Scheduler(transport.values, self._context.host, setter)

    def _encode(self, result: object) -> bytes:
        """A handler's result as the ack carries it. Only a dict is a result."""
        if not isinstance(result, dict):
            return b""
        try:
            return msgspec.json.encode(result)
        except TypeError as error:
            raise TypeError(f"a callback's result must be JSON: {error}") from None
