"""Typed events. A field that is missing or of an unexpected type reads as empty."""

from __future__ import annotations

import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from .._api import messages
from .._api.attachments import Attachment
from .._api.client import SentMessage, Stream
from .._base.json import Object, as_list, as_object, as_text, load_object
from .._content import reading
from .._content.writing import Content, Mention
from .event import Event, Wanted, moment

MESSAGE = "im.message.receive_v1"
CARD_ACTION = "card.action.trigger"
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


class _Replyable(Event):
    """An event with somewhere to reply to."""

    def _destination(self, in_thread: bool) -> messages.Destination:
        raise NotImplementedError

    def _next_seed(self) -> str:
        self._replies += 1
        return f"{self._key}/{self._replies}"

    async def reply(self, content: Content, *, in_thread: bool = False) -> SentMessage:
        """Reply. If the handler runs again within an hour, the same reply is not repeated."""
        destination = self._destination(in_thread)
        return await self._context.api._post(destination, content, self._next_seed())

    def stream(self, *, in_thread: bool = False) -> AbstractAsyncContextManager[Stream]:
        """Reply with Markdown that grows as it is written."""
        return self._context.api._stream(self._destination(in_thread), self._next_seed())


class InChat(_Replyable):
    """Something that a user did in a chat, which can start a conversation."""

    @property
    def chat_id(self) -> str:
        return self._chat_id

    @property
    def message_id(self) -> str:
        raise NotImplementedError

    def _actor(self) -> str:
        raise NotImplementedError

    def _destination(self, in_thread: bool) -> messages.Destination:
        return messages.to_message(self.message_id, in_thread, self._chat_id)

    async def wait_for_message(self, *, timeout: float, anyone: bool = False) -> Message:
        """This user's next message in this chat, which no ordered handler then gets.

        Raises the built-in `TimeoutError` after `timeout` seconds.
        """
        return cast(Message, await self._wait(MESSAGE, (), timeout, anyone))

    async def wait_for_click(
        self, card: SentMessage | None = None, *, timeout: float, anyone: bool = False
    ) -> CardAction:
        """This user's next click on `card`, or on any card in this chat."""
        cards = card.parts if card else ()
        return cast(CardAction, await self._wait(CARD_ACTION, cards, timeout, anyone))

    async def _wait(self, kind: str, cards: tuple[str, ...], timeout: float, anyone: bool) -> Event:
        session = self._context.session
        if session is None:
            raise RuntimeError("the client has stopped, so there is nothing to wait for")
        wanted = Wanted(
            kind, "" if cards else self._chat_id, "" if anyone else self._actor(), cards
        )
        return await self._context.host.engine(session.wait_for, self, wanted, timeout)

    def _is(self, wanted: Wanted) -> bool:
        return (
            self.type == wanted.type
            and wanted.chat_id in ("", self._chat_id)
            and wanted.open_id in ("", self._actor())
            and (not wanted.card_ids or self.message_id in wanted.card_ids)
        )


class Message(InChat):
    """A chat message."""

    #: What `filters.pattern` found.
    match: re.Match[str] | None = None
    _text: str | None = None

    def _locate(self, body: Object) -> None:
        message = as_object(body.get("message"))
        self._key = as_text(message.get("message_id")) or self._key
        self._chat_id = as_text(message.get("chat_id"))
        self._has_mentions = bool(message.get("mentions"))

    def _actor(self) -> str:
        return self.sender.open_id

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
        return moment(self._message.get("create_time"))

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
        own = (self._context.api._transport.bot or {}).get("open_id")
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
            Attachment(kind, key, name, self.message_id, self._context.api)
            for kind, key, name in reading.files(self.kind, self.content)
        )

    async def react(self, emoji: str) -> str:
        """Add a reaction such as ``"THUMBSUP"``, and return its id."""
        return await self._context.api.react(self.message_id, emoji)


class CardAction(InChat):
    """A click, a choice or a form sent from a card."""

    def _locate(self, body: Object) -> None:
        self._chat_id = as_text(as_object(body.get("context", body)).get("open_chat_id"))

    def _actor(self) -> str:
        return self.operator.open_id

    @property
    def message_id(self) -> str:
        """The message that holds the card."""
        return as_text(as_object(self.data.get("context", self.data)).get("open_message_id"))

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


class Reaction(_Replyable):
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


class Membership(_Replyable):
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


class MenuClick(_Replyable):
    """A click on the bot's menu. `reply` goes to the user."""

    @property
    def key(self) -> str:
        return as_text(self.data.get("event_key"))

    @property
    def operator(self) -> User:
        return _user(as_object(self.data.get("operator")).get("operator_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        return messages.to_receiver(self.operator.open_id, "open_id")
