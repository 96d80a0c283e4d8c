"""Typed events. A field that is missing or of an unexpected type reads as empty."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .. import cards
from .._api import messages
from .._api.attachments import Attachment
from .._base.json import Object, as_list, as_object, as_text, load_object
from .._content import reading
from .._content.writing import Mention
from .._wire.envelope import CALLBACKS, CARD_ACTION, MESSAGE, Envelope
from .context import Context
from .conversation import InChat, Replyable
from .event import Event

REACTIONS = ("im.message.reaction.created_v1", "im.message.reaction.deleted_v1")
BOT_ADDED = "im.chat.member.bot.added_v1"
BOT_REMOVED = "im.chat.member.bot.deleted_v1"
MENU = "application.bot.menu_v6"

# A Chinese keyboard types the full-width slash.
_COMMAND = re.compile(r"\s*[/／]([\w-]+)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True)
class User:
    """`user_id` is empty unless the app has the scope for it."""

    open_id: str
    union_id: str = ""
    user_id: str = ""


def _user(value: object) -> User:
    ids = as_object(value)
    return User(*(as_text(ids.get(name)) for name in ("open_id", "union_id", "user_id")))


def _is_card(result: Object) -> bool:
    return "body" in result or "elements" in result or result.get("type") == "template"


class Message(InChat):
    """A chat message."""

    #: What `filters.pattern` found.
    match: re.Match[str] | None = None
    _text: str | None = None

    def __init__(self, envelope: Envelope, context: Context) -> None:
        super().__init__(envelope, context)
        self._topic = envelope.thread_id

    @functools.cached_property
    def batch(self) -> tuple[Message, ...]:
        """All the messages of this run, oldest first. Only this one, unless ``batch=`` is set."""
        return (self,)

    @property
    def _message(self) -> Object:
        return as_object(self.data.get("message"))

    @property
    def message_id(self) -> str:
        return as_text(self._message.get("message_id"))

    @property
    def is_direct(self) -> bool:
        return self._message.get("chat_type") == "p2p"

    @property
    def thread_id(self) -> str | None:
        return as_text(self._message.get("thread_id")) or None

    @property
    def parent_id(self) -> str | None:
        """The message that this one replies to; in a thread, its root."""
        return as_text(self._message.get("parent_id")) or None

    @property
    def sent_at(self) -> datetime | None:
        return self._envelope.sent_at

    @property
    def sender(self) -> User:
        return _user(as_object(self.data.get("sender")).get("sender_id"))

    @property
    def from_bot(self) -> bool:
        return as_object(self.data.get("sender")).get("sender_type") in ("bot", "app")

    @property
    def kind(self) -> str:
        """The platform's ``message_type``: ``text``, ``post``, ``image`` and so on."""
        return as_text(self._message.get("message_type"))

    @property
    def content(self) -> dict[str, Any]:
        """The parsed ``content``, or an empty dict if it is not JSON."""
        return load_object(as_text(self._message.get("content"))) or {}

    def _mentions(self) -> dict[str, Mention]:
        found = {}
        for entry in map(as_object, as_list(self._message.get("mentions"))):
            open_id = as_text(entry.get("id")) or _user(entry.get("id")).open_id
            found[as_text(entry.get("key"))] = Mention(open_id, as_text(entry.get("name")))
        found.pop("@_all", None)
        return found

    def _own_key(self, mentions: dict[str, Mention]) -> str | None:
        own = (self._context.caller.transport.bot or {}).get("open_id")
        return next((key for key, who in mentions.items() if own and who.open_id == own), None)

    @property
    def mentions(self) -> tuple[Mention, ...]:
        """Who is mentioned by name. ``@all`` is not among them."""
        return tuple(self._mentions().values())

    @property
    def mentions_bot(self) -> bool:
        return self._own_key(self._mentions()) is not None

    @property
    def text(self) -> str:
        """Any content as readable text, less a leading mention of the bot."""
        if self._text is None:
            message = self._message
            content = load_object(as_text(message.get("content"))) or {}
            text = reading.raw_text(as_text(message.get("message_type")), content)
            if "@_" in text:
                mentions = self._mentions()
                names = {key: who.name or who.open_id for key, who in mentions.items()}
                text = reading.resolve_mentions(text, names, self._own_key(mentions))
            self._text = text
        return self._text

    @property
    def command(self) -> str | None:
        """``"stop"`` for the text ``/Stop now``."""
        found = _COMMAND.fullmatch(self.text)
        return found[1].lower() if found else None

    @property
    def arguments(self) -> str:
        """What follows the command."""
        found = _COMMAND.fullmatch(self.text)
        return (found[2] or "").strip() if found else ""

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(
            Attachment(kind, key, name, self.message_id, self._context.caller)
            for kind, key, name in reading.files(self.kind, self.content)
        )

    async def react(self, emoji: str) -> str:
        """Add a reaction such as ``"THUMBSUP"``, and return its id."""
        return await self._context.api.react(self.message_id, emoji)


class CardAction(InChat):
    """A click, a choice or a form sent from a card."""

    def _encode(self, result: object) -> bytes:
        """The platform ignores a bare card, except in the old callback that has no envelope."""
        if isinstance(result, dict) and _is_card(result) and "open_message_id" not in self.data:
            result = cards.response(result)
        return super()._encode(result)

    @property
    def message_id(self) -> str:
        """The message that holds the card."""
        return self._envelope.card_id

    @property
    def operator(self) -> User:
        return _user(self.data.get("operator", self.data))

    @property
    def action(self) -> dict[str, Any]:
        """The whole ``action``: ``tag``, ``name``, ``option``, ``input_value`` and so on."""
        return as_object(self.data.get("action"))

    @property
    def value(self) -> Any:
        """What the button carries: a dict or a str. An empty dict if it carries nothing."""
        return self.action.get("value") or {}

    @property
    def form(self) -> dict[str, Any]:
        return as_object(self.action.get("form_value"))

    async def update(self, card: dict[str, Any]) -> None:
        """Replace the card after slow work. It answers the click first, as the platform demands.

        The platform allows two such updates, within 30 minutes of the click.
        """
        await self.answer()
        body = {"token": self.data.get("token"), "card": card}
        await self._context.api.request("POST", "/interactive/v1/card/update", json=body)


class Reaction(Replyable):
    """An emoji added to a message, or taken off it."""

    @property
    def added(self) -> bool:
        return self.type == REACTIONS[0]

    @property
    def emoji(self) -> str:
        return as_text(as_object(self.data.get("reaction_type")).get("emoji_type"))

    @property
    def message_id(self) -> str:
        return as_text(self.data.get("message_id"))

    @property
    def operator(self) -> User:
        """Empty when an app reacted."""
        return _user(self.data.get("user_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        return messages.to_message(self.message_id, in_thread)


class Membership(Replyable):
    """The bot was added to a group, or removed from it. `reply` goes to the group."""

    @property
    def chat_id(self) -> str:
        return as_text(self.data.get("chat_id"))

    @property
    def chat_name(self) -> str:
        return as_text(self.data.get("name"))

    @property
    def operator(self) -> User:
        return _user(self.data.get("operator_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        return messages.to_receiver(self.chat_id, "chat_id")


class MenuClick(Replyable):
    """A click on the bot's menu. `reply` goes to the user."""

    @property
    def key(self) -> str:
        return as_text(self.data.get("event_key"))

    @property
    def operator(self) -> User:
        return _user(as_object(self.data.get("operator")).get("operator_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        return messages.to_receiver(self.operator.open_id, "open_id")


_CLASSES: dict[str, type[Event]] = {
    MESSAGE: Message,
    CARD_ACTION: CardAction,
    **dict.fromkeys(REACTIONS, Reaction),
    BOT_ADDED: Membership,
    BOT_REMOVED: Membership,
    MENU: MenuClick,
}
KNOWN_TYPES = frozenset(_CLASSES).union(
    CALLBACKS,
    {
        "im.message.recalled_v1",
        "im.message.message_read_v1",
        "im.chat.access_event.bot_p2p_chat_entered_v1",
    },
)


def make_event(envelope: Envelope, context: Context) -> Event:
    return _CLASSES.get(envelope.type, Event)(envelope, context)
