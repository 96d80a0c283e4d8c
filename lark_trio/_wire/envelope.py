"""A payload as data: what it is, what tells its copies, and where it happened."""

from __future__ import annotations

import hashlib
import uuid
from datetime import datetime, timezone

from .._base.json import Object, as_object, as_text, dump, load_object
from . import conversations

MESSAGE = "im.message.receive_v1"
CARD_ACTION = "card.action.trigger"
#: Types whose answer rides on the ack. The platform never sends one again.
CALLBACKS = frozenset({CARD_ACTION, "url.preview.get"})
MAX_NAME = 200
#: The types of a sender or an operator that is no person.
BOTS = ("bot", "app")
#: What a stream's stop button carries its token in.
STOP_FIELD = "stop_stream"
#: Begins the type of a timer's event, which the client makes itself.
TIMER = "timer:"
#: Begins the id of a schedule's.
TICK = "tick_"


class Envelope:
    """One event, in either of the platform's schemas. A field that it lacks is empty."""

    #: Of a message, a click or a timer that one of those set: where it was, and who did it.
    chat_id = actor = ""
    #: Of a message: its topic, and the message that began it.
    thread_id = root_id = ""
    has_mentions = is_direct = is_from_bot = False
    #: Of a message, or of the card that was clicked.
    message_id = ""
    #: Of a click: the message that holds the card.
    card_id = ""
    #: That card's conversation, once it has been looked up.
    card_conversation = ""

    def __init__(
        self, type: str, id: str, raw: bytes, body: Object, is_callback: bool, tenant: str = ""
    ) -> None:
        self.type = type
        self.id = id
        self.raw = raw
        self.is_callback = is_callback
        self.is_timer = type.startswith(TIMER)
        #: Empty unless the app serves many.
        self.tenant = tenant
        self._body: Object | None = body
        key = id
        if type == MESSAGE:
            message, sender = as_object(body.get("message")), as_object(body.get("sender"))
            self.message_id = as_text(message.get("message_id"))
            key = self.message_id or id
            self.chat_id = as_text(message.get("chat_id"))
            self.actor = _open_id(sender.get("sender_id"))
            self.is_direct = message.get("chat_type") == "p2p"
            self.is_from_bot = sender.get("sender_type") in BOTS
            self.has_mentions = bool(message.get("mentions"))
            if thread_id := as_text(message.get("thread_id")):
                self.thread_id = thread_id
                self.root_id = as_text(message.get("root_id") or message.get("parent_id"))
        elif type == CARD_ACTION:
            context = as_object(body.get("context", body))
            self.chat_id = as_text(context.get("open_chat_id"))
            self.card_id = self.message_id = as_text(context.get("open_message_id"))
            self.actor = _open_id(body.get("operator", body))
        elif self.is_timer:
            self.chat_id, self.actor = as_text(body.get("chat_id")), as_text(body.get("open_id"))
        if len(key := self.scoped(key)) > MAX_NAME:
            key = hashlib.sha256(key.encode()).hexdigest()
        #: What tells a duplicate. With no id, nothing does.
        self.key = key or uuid.uuid4().hex

    def scoped(self, name: str) -> str:
        return scoped(self.tenant, name) if self.tenant else name

    @property
    def is_tick(self) -> bool:
        """Whether it is a schedule's, and no timer that somebody has set."""
        return self.is_timer and self.id.startswith(TICK)

    @property
    def body(self) -> Object:
        if self._body is None:
            self._body = _body_of(load_object(self.raw) or {})
        return self._body

    def shrink(self) -> None:
        """Drop the parsed body, which is several times larger than `raw`, and any change to it."""
        self._body = None

    @property
    def conversation(self) -> str:
        """Its name within the tenant. A fetched message does not tell, nor do most other events."""
        if self.type != MESSAGE:
            name = self.body.get("conversation") if self.is_timer else self.card_conversation
            return as_text(name)
        message = as_object(self.body.get("message"))
        return conversations.name_of(message, self.is_direct) if message.get("chat_type") else ""

    @property
    def created_at(self) -> datetime | None:
        whole = load_object(self.raw) or {}
        return moment(as_object(whole.get("header")).get("create_time") or whole.get("ts"))

    @property
    def sent_at(self) -> datetime | None:
        """When a message was written."""
        return moment(as_object(self.body.get("message")).get("create_time"))


def parse(payload: bytes, wants_result: bool = False, by_tenant: bool = False) -> Envelope | None:
    """None if the payload is in neither schema. With `wants_result`, it is a callback."""
    whole = load_object(payload)
    if whole is None:
        return None
    body, header = _body_of(whole), whole.get("header")
    if type(header) is dict:
        kind, event_id = header.get("event_type"), header.get("event_id")
    else:
        kind, event_id = "event" in whole and body.get("type"), whole.get("uuid")
    if not kind and wants_result:
        kind = CARD_ACTION
    if type(kind) is not str or not 0 < len(kind) <= MAX_NAME:
        return None
    is_callback, tenant = wants_result or kind in CALLBACKS, tenant_in(whole) if by_tenant else ""
    return Envelope(kind, as_text(event_id), payload, body, is_callback, tenant)


def scoped(tenant: str, name: str) -> str:
    """An id or a key, such that no other tenant's is the same."""
    return f"{tenant}/{name}" if tenant and name else name


def tenant_in(whole: Object) -> str:
    """The tenant that the app got an event in, which need not be its sender's."""
    return as_text(as_object(whole.get("header", whole.get("event"))).get("tenant_key"))


def of_fetched(item: Object) -> Envelope:
    """A message as the API describes it, in the shape of the event that would have brought it."""
    sender = as_object(item.get("sender"))
    ids = {as_text(sender.get("id_type")) or "open_id": sender.get("id")}
    message = {name: value for name, value in item.items() if name not in ("sender", "body")}
    message["message_type"] = message.pop("msg_type", "")
    message["content"] = as_object(item.get("body")).get("content")
    body = {"sender": {**sender, "sender_id": ids}, "message": message}
    header = {"event_type": MESSAGE, "create_time": item.get("create_time")}
    raw = dump({"schema": "2.0", "header": header, "event": body}).encode()
    return Envelope(MESSAGE, "", raw, body, is_callback=False)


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


def _body_of(whole: Object) -> Object:
    """The old card callback has no envelope, and is its own body."""
    return as_object(whole.get("event", None if "header" in whole else whole))


def _open_id(ids: object) -> str:
    return as_text(as_object(ids).get("open_id"))
