"""The event that every handler gets."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, Protocol

import msgspec

from .._api.client import Api
from .._base.host import Host
from .._base.json import Object, as_object, load_object

#: Types whose answer rides on the ack. The platform never sends one again.
CALLBACKS = frozenset({"card.action.trigger", "url.preview.get"})


@dataclass(frozen=True)
class Wanted:
    """The message or click that a conversation waits for. An empty field matches any."""

    type: str
    chat_id: str
    open_id: str
    card_ids: tuple[str, ...] = ()


class Session(Protocol):
    """What an event can ask of the running client, on Trio."""

    async def answer(self, event: Event, result: bytes) -> bool: ...

    async def wait_for(self, asker: Event, wanted: Wanted, timeout: float) -> Event: ...


@dataclass
class Context:
    """An event's way back to its client."""

    host: Host
    api: Api
    session: Session | None = None


def moment(value: object) -> datetime | None:
    """A time that the platform gives in seconds, milliseconds or microseconds."""
    if not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
        scale = 1e6 if number >= 1e14 else 1e3 if number >= 1e11 else 1
        return datetime.fromtimestamp(number / scale, timezone.utc)
    except (ValueError, OverflowError, OSError):
        return None


def body_of(envelope: Object) -> Object:
    """The old card callback has no envelope, and is its own body."""
    body = envelope.get("event", None if "header" in envelope else envelope)
    return body if type(body) is dict else {}


def encode_result(result: object) -> bytes:
    """A handler's result as the ack carries it. Only a dict is a result."""
    if not isinstance(result, dict):
        return b""
    try:
        return msgspec.json.encode(result)
    except TypeError as error:
        raise TypeError(f"a callback's result must be JSON: {error}") from None


class Event:
    """One event or callback, in either of the platform's envelopes."""

    _chat_id = ""
    _has_mentions = False
    _replies = 0

    def __init__(
        self, type: str, id: str, raw: bytes, body: Object, context: Context, callback: bool
    ) -> None:
        self.type = type
        #: The platform's event id. A redelivery keeps it.
        self.id = id
        #: The payload as it arrived.
        self.raw = raw
        #: Whether the platform waits for a result, as for a card click.
        self.is_callback = callback
        self._body: Object | None = body
        self._context = context
        #: What tells a duplicate.
        self._key = id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.type!r} id={self.id!r}>"

    def _shrink(self) -> None:
        """Hold only `raw` while waiting in a long queue: parsed JSON is several times larger."""
        self._body = None

    def _locate(self, body: Object) -> None:
        """For subclasses: note what dispatch needs to know, such as `_key` and `_chat_id`."""

    @property
    def data(self) -> dict[str, Any]:
        """The body: the envelope's ``event``."""
        if self._body is None:
            self._body = body_of(load_object(self.raw) or {})
        return self._body

    @property
    def created_at(self) -> datetime | None:
        """When the platform made this event, in UTC. A redelivery can be hours later."""
        envelope = load_object(self.raw) or {}
        return moment(as_object(envelope.get("header")).get("create_time") or envelope.get("ts"))

    async def answer(self, result: dict[str, Any] | None = None) -> bool:
        """Acknowledge now, with a callback's `result`, and carry on.

        Returns false if the event had been answered already.
        """
        session = self._context.session
        if session is None:
            return False
        return await self._context.host.engine(session.answer, self, encode_result(result))
