"""A chat message. A field that is missing or of an unexpected type reads as empty."""

from __future__ import annotations

import functools
import re
from datetime import datetime
from typing import Any

from ..._api.attachments import Attachment
from ..._base.json import Object, as_list, as_object, as_text, load_object
from ..._content import addressing, links, reading, received_card
from ..._content.links import DocumentLink
from ..._content.mentions import Piece, Roster, as_command, as_read, has_mention
from ..._content.writing import Mention
from ..._wire.envelope import of_fetched
from .. import fetching, transcript
from ..transcript import Turn
from .acting import ByUser
from .context import Context
from .identity import bot_of
from .user import User, user_of

# A Chinese keyboard types the full-width slash.
_COMMAND = re.compile(r"\s*[/／]([\w-]+)(?:\s+(.*))?", re.DOTALL)


class Message(ByUser):
    """A chat message."""

    #: What `filters.pattern` found.
    match: re.Match[str] | None = None
    _text: str | None = None
    #: The outermost forward that it came in, under whose id users report its files to be.
    _forward_id = ""

    @functools.cached_property
    def batch(self) -> tuple[Message, ...]:
        """All the messages of this run, oldest first. Only this one, unless ``batch=`` is set."""
        return (self,)

    @property
    def _message(self) -> Object:
        return as_object(self._envelope.body.get("message"))

    @property
    def message_id(self) -> str:
        """The message's id, which is not the event's `id`."""
        return self._envelope.message_id

    @property
    def is_direct(self) -> bool:
        """Whether it is in a one-to-one chat with the bot."""
        return self._envelope.is_direct

    @property
    def thread_id(self) -> str | None:
        """Its topic, or None if it is in none."""
        return as_text(self._message.get("thread_id")) or None

    @property
    def parent_id(self) -> str | None:
        """The message that this one replies to; in a thread, its root."""
        return as_text(self._message.get("parent_id")) or None

    @property
    def sent_at(self) -> datetime | None:
        """When it was sent, in UTC."""
        return self._envelope.sent_at

    @property
    def sender(self) -> User:
        """The user who sent it."""
        return user_of(as_object(self.data.get("sender")).get("sender_id"))

    @property
    def from_bot(self) -> bool:
        """Whether a bot sent it."""
        return self._envelope.is_from_bot

    @property
    def kind(self) -> str:
        """The platform's ``message_type``: ``text``, ``post``, ``image`` and so on."""
        return as_text(self._message.get("message_type"))

    @property
    def content(self) -> dict[str, Any]:
        """The parsed ``content``, or an empty dict if it is not JSON."""
        return load_object(as_text(self._message.get("content"))) or {}

    def _roster(self) -> Roster:
        entries = [as_object(entry) for entry in as_list(self._message.get("mentions"))]
        return addressing.roster(entries, bot_of(self), self.from_bot)

    @property
    def _bot_id(self) -> str:
        return bot_of(self).open_id

    @property
    def mentions(self) -> tuple[Mention, ...]:
        """Who is mentioned by name. ``@all`` is not among them.

        The bot always has its open id here. In another bot's message, a mention with the bot's name
        counts as the bot, unless the platform marks it as a person's or another app's.
        """
        return self._roster().named

    @property
    def mentions_bot(self) -> bool:
        """Whether it mentions this bot by name. ``@all`` does not count.

        The client fetches the bot's id at the first message with a mention, and the event fails if
        that does. A handler of `on` with no filter causes no such request, so there this may be
        false until something else has made one.
        """
        # A tag in a bot's Markdown may have no entry in ``mentions``.
        tagged = self._pieces() if self.from_bot else ()
        return has_mention([*self.mentions, *tagged], self._bot_id)

    def _pieces(self) -> list[Piece]:
        content = self.content
        if self.kind == "text" and self._message.get("updated") is True:
            content["text"] = reading.unwrap_edited(as_text(content.get("text")))
        return reading.read(self.kind, content, self._roster())

    @property
    def text(self) -> str:
        """Any content as readable text, less a leading mention of the bot."""
        if self._text is None:
            message = self._message
            content = load_object(as_text(message.get("content"))) or {}
            text = as_text(content.get("text"))
            if message.get("message_type") != "text" or "@_" in text or "<p>" in text:
                text = as_read(self._pieces(), self._bot_id)
            self._text = text
        return self._text

    def _command(self) -> re.Match[str] | None:
        text = self.text
        if (self._envelope.has_mentions or self.from_bot) and ("/" in text or "／" in text):
            text = as_command(self._pieces(), self._bot_id)
        return _COMMAND.fullmatch(text)

    @property
    def command(self) -> str | None:
        """``"stop"`` for the text ``/Stop now``, wherever the bot's mention stands in it."""
        found = self._command()
        return found[1].lower() if found else None

    @property
    def arguments(self) -> str:
        """What follows the command, less any mention of the bot."""
        found = self._command()
        return (found[2] or "").strip() if found else ""

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """Its images, files, audio and video. Nothing is downloaded until you read one."""
        forward = self._forward_id or as_text(self._message.get("upper_message_id"))
        return tuple(
            Attachment(kind, key, name, self.message_id, self._context.transport, forward)
            for kind, key, name in reading.files(self.kind, self.content)
        )

    @property
    def links(self) -> tuple[DocumentLink, ...]:
        """The documents, wiki pages, sheets and tables that it links to, each once.

        It makes no request. Only hosts under feishu.cn, larksuite.com and larkoffice.com count, and
        those beside a private deployment's domain.
        """
        return links.find(self.text, self._context.transport.settings.domain)

    async def react(self, emoji: str) -> str:
        """Add a reaction such as ``"THUMBSUP"``, and return its id."""
        return await self._context.api.react(self.message_id, emoji)

    async def parent(self) -> Message | None:
        """The message that this one quotes; in a topic, its root. None if none, or if recalled."""
        item = await fetching.unless_gone(self.api, self.parent_id) if self.parent_id else None
        if item is None:
            return None
        item["chat_type"] = self._message.get("chat_type")
        return (await self._related([item]))[0]

    async def forwarded(self) -> list[Message]:
        """The messages of a merged forward, in order, with those of a nested one in its place.

        Any other message has none.
        """
        if self.kind != "merge_forward":
            return []
        _, inside = await fetching.get(self.api, self.message_id)
        messages = await self._related(fetching.unfold(self.message_id, inside))
        for message in messages:
            message._forward_id = self._forward_id or self.message_id
        return messages

    async def transcript(self, *, limit: int = 50) -> list[Turn]:
        """The last `limit` messages of its conversation, oldest first, ending with this one.

        In a topic of a direct chat, it gives only that topic.
        """
        fetching.check_limit(limit)
        await self.api.bot()
        is_direct = self.is_direct
        if not (self._message.get("chat_type") or self.thread_id):  # it was fetched
            is_direct = (await self.api.chat(self.chat_id)).is_direct
        items = await transcript.before(self.api, self._message, is_direct, limit - 1)
        earlier, names = await from_items(items, self._context), dict[str, str]()
        turns = [await message._turn(names) for message in [*earlier, self]]
        return [turn for turn in turns if turn.text]

    async def _turn(self, names: dict[str, str]) -> Turn:
        ids = as_object(as_object(self.data.get("sender")).get("sender_id"))
        bot, who = bot_of(self), as_text(ids.get("app_id") or ids.get("open_id"))
        if bot.has_id(who):
            is_card = self.kind == "interactive"
            said = received_card.answer(self.content, self._roster()) if is_card else self._pieces()
            return Turn("assistant", bot.name, reading.as_written(said))
        if who and who not in names and not self.from_bot:
            names[who] = await transcript.name_of(self.api, who)
        return Turn("user", names.get(who, who), self.text)

    async def _related(self, items: list[Object]) -> list[Message]:
        return await from_items(items, self._context)


async def from_items(items: list[Object], context: Context) -> list[Message]:
    """Messages as the API lists them."""
    if any(item.get("mentions") for item in items):
        await context.api.bot()
    return [Message(of_fetched(item), context) for item in items]
