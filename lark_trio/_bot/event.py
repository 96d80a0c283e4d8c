"""The event that every handler gets."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import msgspec

from .._base.json import as_object, load_object
from .._wire.envelope import Envelope, moment
from .._wire.tenancy import tenant_of
from .context import Context
from .routes import Layer, Scope


class Event:
    """One event or callback, in either of the platform's envelopes."""

    #: The routers over its handler, and the middleware that has let it through so far.
    _scopes: tuple[Scope, ...] = ()
    _passed: tuple[Layer, ...] = ()

    def __init__(self, envelope: Envelope, context: Context) -> None:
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
        return tenant_of(self.raw) or self._context.caller.transport.tenant_key

    @property
    def created_at(self) -> datetime | None:
        """When the platform made this event, in UTC. A redelivery can be hours later."""
        whole = load_object(self.raw) or {}
        return moment(as_object(whole.get("header")).get("create_time") or whole.get("ts"))

    async def answer(self, result: dict[str, Any] | None = None) -> bool:
        """Acknowledge now, with a callback's `result`, and carry on.

        Returns false if the event had been answered already.
        """
        host, session = self._context.host, self._context.session
        return await host.engine(session.answer, self._envelope, self._encode(result))

    def _encode(self, result: object) -> bytes:
        """A handler's result as the ack carries it. Only a dict is a result."""
        if not isinstance(result, dict):
            return b""
        try:
            return msgspec.json.encode(result)
        except TypeError as error:
            raise TypeError(f"a callback's result must be JSON: {error}") from None
