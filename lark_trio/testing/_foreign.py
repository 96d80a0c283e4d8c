"""An event from elsewhere, such as a dead one of a real bot's: making what it speaks of exist."""

from __future__ import annotations

import json
import re

from .._base.json import Object, as_list, as_object, as_text, dump, load_object
from .._wire.envelope import CARD_ACTION, MESSAGE, Envelope, parse
from .._wire.whose import chat_of, user_of
from ._chat import Chat
from ._gateway import Delivery
from ._rooms import BOT_OPEN_ID, Click, Deliver, Posted, Room, State
from ._world import keep


def payload_in(shown: str | bytes) -> bytes:
    """Of a line from ``inbox show``, or of an event's JSON. The bot that it mentions is ours."""
    text = shown.decode(errors="replace") if isinstance(shown, bytes) else shown
    whole = load_object(text.removeprefix("\ufeff")) or {}
    whole = as_object(whole.get("payload", whole))
    mentions = as_list(as_object(as_object(whole.get("event")).get("message")).get("mentions"))
    for bot in [m for m in map(as_object, mentions) if m.get("mentioned_type") == "bot"][:1]:
        bot["id"] = {"open_id": BOT_OPEN_ID}
    if parse(payload := dump(whole).encode()) is None:
        raise ValueError(
            "that is no event: give one line of `lark-trio inbox show`, or its payload"
        )
    return payload


def payloads_in(file: bytes) -> list[bytes]:
    """One event on any number of lines, or one on each. PowerShell's ``>`` writes UTF-16."""
    text = file.decode(json.detect_encoding(file), errors="replace").strip()
    events = [text] if load_object(text) else re.split(r"\n\s*", text)
    return [payload_in(each) for each in events]


def make_known(state: State, delivery: Delivery, deliver: Deliver, tenant: str) -> None:
    """Its chat, its user, and its message or the card that was clicked, unless they are there."""
    if (event := parse(delivery.payload)) is None:
        return
    delivery.event_id, user = event.id, user_of(event)
    message = as_object(event.body.get("message")) if event.type == MESSAGE else {}
    if not (chat_id := chat_of(event)):
        return
    if (room := state.rooms.get(chat_id)) is None:
        room = Room(chat_id, message.get("chat_type") != "p2p", deliver, state, tenant)
        room.user = "" if room.group else user
        keep(state.rooms, chat_id, room)
    delivery.chat = Chat(room, state.names.get(user) or user or "Ann", user)
    if message:
        delivery.message_id = event.message_id
        _post_message(room, event, message)
    elif event.type == CARD_ACTION:
        _post_card(room, event, delivery)
    else:  # a timer may answer in a topic
        for message_id in (event.body.get("root_id"), event.body.get("message_id")):
            _post(room, as_text(message_id), "text", {"text": ""}, user)


def _post_message(room: Room, event: Envelope, message: Object) -> None:
    kind, content = as_text(message.get("message_type")), as_text(message.get("content"))
    if posted := _post(room, event.message_id, kind, load_object(content) or {}, event.actor):
        posted.mentions = [as_object(each) for each in as_list(message.get("mentions"))]
        for name in posted.links:
            setattr(posted, name, as_text(message.get(name)))
        posted.in_thread = bool(posted.thread_id and posted.root_id)
    if root := _post(room, event.root_id, "text", {"text": ""}, event.actor):
        root.thread_id = event.thread_id


def _post_card(room: Room, event: Envelope, delivery: Delivery) -> None:
    """A click does not tell what its card showed, so that is blank, and is not a new message."""
    blank = {"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": []}}
    if card := _post(room, event.card_id, "interactive", blank, BOT_OPEN_ID):
        card.app_id = delivery._app_id
        room.unread.pop()
        click = keep(room.state.clicks, as_text(event.body.get("token")), Click(card))
        delivery._on_ack = lambda ack: click.answered.set()


def _post(room: Room, message_id: str, kind: str, content: Object, sender: str) -> Posted | None:
    is_new = message_id and message_id not in room.state.messages
    return room.post(kind, content, sender, message_id) if is_new else None
