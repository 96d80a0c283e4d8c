"""From a payload to an event of the right class."""

from __future__ import annotations

import hashlib
import uuid

from .._base.json import as_text, load_object
from . import typed
from .event import CALLBACKS, Context, Event, body_of

_CLASSES: dict[str, type[Event]] = {
    typed.MESSAGE: typed.Message,
    typed.CARD_ACTION: typed.CardAction,
    **dict.fromkeys(typed.REACTIONS, typed.Reaction),
    typed.BOT_ADDED: typed.Membership,
    typed.BOT_REMOVED: typed.Membership,
    typed.MENU: typed.MenuClick,
}
KNOWN_TYPES = frozenset(_CLASSES).union(
    CALLBACKS,
    {
        "im.message.recalled_v1",
        "im.message.message_read_v1",
        "im.chat.access_event.bot_p2p_chat_entered_v1",
    },
)
MAX_NAME = 200


def parse(payload: bytes, card_frame: bool, context: Context) -> Event | None:
    """None if the payload is in neither envelope."""
    envelope = load_object(payload)
    if envelope is None:
        return None
    body, header = body_of(envelope), envelope.get("header")
    if type(header) is dict:
        kind, event_id = header.get("event_type"), header.get("event_id")
    else:
        kind, event_id = "event" in envelope and body.get("type"), envelope.get("uuid")
    if not kind and card_frame:
        kind = typed.CARD_ACTION
    if type(kind) is not str or not 0 < len(kind) <= MAX_NAME:
        return None
    callback = card_frame or kind in CALLBACKS
    event = _CLASSES.get(kind, Event)(kind, as_text(event_id), payload, body, context, callback)
    event._locate(body)
    if not event._key:
        event._key = uuid.uuid4().hex  # nothing tells its copies
    elif len(event._key) > MAX_NAME:
        event._key = hashlib.sha256(event._key.encode()).hexdigest()
    return event
