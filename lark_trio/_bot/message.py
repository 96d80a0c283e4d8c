"""A chat message. A field that is missing or of an unexpected type reads as empty."""

from __future__ import annotations

import functools
import re
from datetime import datetime
from typing import Any

from .._api.attachments import Attachment
from .._base.json import Object, as_list, as_object, as_text, load_object
from .._content import reading
from .._content.writing import Mention
from .._wire.envelope import Envelope
from .context import Context
from .conversation import InChat
from .user import User, user_of

# A Chinese keyboard types the full-width slash.
_COMMAND = re.compile(r"\s*[/／]([\w-]+)(?:\s+(.*))?", re.DOTALL)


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
        return user_of(as_object(self.data.get("sender")).get("sender_id"))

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
            open_id = as_text(entry.get("id")) or user_of(entry.get("id")).open_id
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
