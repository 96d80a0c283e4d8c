"""A user's side of a chat."""

from __future__ import annotations

import dataclasses
import json
import re
import time
from collections.abc import Sequence
from typing import Any

import trio

from .._base.json import Object, as_list, as_object, as_text
from .._bot.events.comment import COMMENT
from .._bot.events.typed import REACTIONS
from .._content.writing import Image, Mention
from .._wire.envelope import CARD_ACTION, MESSAGE
from ._bot_message import BotMessage
from ._draft import Draft
from ._elements import choice_action, click_action
from ._gateway import Ack, Delivery
from ._rooms import BOT_NAME, BOT_OPEN_ID, Click, Posted, Room, Thread
from ._world import TIMEOUT, keep, on_trio

#: A user's message, by the delivery that sending it gave, or one of the bot's.
Said = Delivery | BotMessage


def open_id_for(name: str) -> str:
    """In ASCII, as every real one is."""
    plain = re.sub(r"[^\w.@-]", "_", name.lower())
    return "ou_" + "".join(c if c.isascii() else f"{ord(c):x}" for c in plain)


class Chat:
    """One user in one chat with the bot.

    A message can `quote` another, or go in the `topic` that another is in or begins. With
    ``deliver=False`` it is in the chat, and the bot gets no event for it.
    """

    #: For `say`: a mention of the bot.
    bot = Mention(BOT_OPEN_ID, BOT_NAME)

    def __init__(self, room: Room, user: str, open_id: str = "") -> None:
        #: The chat's id.
        self.id = room.id
        #: The user's name.
        self.name = user
        #: The user's open id, such as ``ou_ann`` for Ann.
        self.open_id = open_id or open_id_for(user)
        self._room = room
        self._state = room.state
        self._world = room.state.world
        keep(room.state.names, self.open_id, user)
        room.members.add(self.open_id)

    @property
    def messages(self) -> list[BotMessage]:
        """All that the bot has sent here."""
        return list(self._room.from_bot)

    @property
    def comments(self) -> list[str]:
        """All that the bot has written in the comments of this chat's document."""
        return list(self._room.document.from_bot)

    def as_user(self, name: str) -> Chat:
        """Another member of this chat."""
        return Chat(self._room, name)

    def reactions_to(self, message: Said) -> list[str]:
        """The bot's emoji on a message."""
        return list(self._find(message).reactions.values())

    # Messages

    @on_trio
    async def say(
        self,
        text: str | Sequence[str | Mention | Chat | Image],
        *,
        mention_bot: bool = False,
        quote: Said | None = None,
        topic: Said | None = None,
        deliver: bool = True,
    ) -> Delivery:
        """Send a text. A list mixes it with mentions: `bot`, a user's `Chat`, or a `Mention`.

        With an `Image` in the list, the message is a post.
        """
        pieces: list[str | Mention | Chat | Image] = [text] if isinstance(text, str) else list(text)
        draft = Draft(self._world, self._state.names)
        if mention_bot:
            pieces[:0] = self.bot, " "
        for piece in pieces:
            await draft.add(Mention(piece.open_id) if isinstance(piece, Chat) else piece)
        posted = self._post(draft.kind, draft.content, quote, topic)
        posted.mentions, posted.files = draft.mentions, draft.files
        return await self._announce(posted, deliver)

    @on_trio
    async def send(
        self,
        /,
        kind: str,
        content: dict[str, Any],
        *,
        quote: Said | None = None,
        topic: Said | None = None,
        deliver: bool = True,
        **fields: object,
    ) -> Delivery:
        """Send any ``message_type``. `fields` go in the event's ``message``."""
        posted = self._post(kind, content, quote, topic)
        posted.mentions = [as_object(entry) for entry in as_list(fields.get("mentions"))]
        for name in fields.keys() & posted.links.keys():
            setattr(posted, name, as_text(fields[name]))
        posted.in_thread = bool(posted.thread_id and posted.root_id)
        return await self._announce(posted, deliver, fields)

    @on_trio
    async def send_file(
        self,
        name: str,
        data: bytes,
        *,
        image: bool = False,
        quote: Said | None = None,
        topic: Said | None = None,
        deliver: bool = True,
    ) -> Delivery:
        """Send `data` as a file called `name`, or with `image` as an image."""
        key = self._world.new_id("img" if image else "file")
        content = {"image_key": key} if image else {"file_key": key, "file_name": name}
        posted = self._post("image" if image else "file", content, quote, topic)
        posted.files[key] = name, data
        return await self._announce(posted, deliver)

    @on_trio
    async def send_voice(
        self,
        data: bytes,
        *,
        duration: float = 1,
        quote: Said | None = None,
        topic: Said | None = None,
        deliver: bool = True,
    ) -> Delivery:
        """Send a voice message that lasts `duration` seconds."""
        key = self._world.new_id("file")
        content = {"file_key": key, "duration": round(duration * 1000)}
        posted = self._post("audio", content, quote, topic)
        posted.files[key] = "", data
        return await self._announce(posted, deliver)

    @on_trio
    async def forward(self, *messages: Said, deliver: bool = True) -> Delivery:
        """Send messages of any chat, forwards among them, as one merged forward."""
        if not messages:
            raise ValueError("give forward at least one message")
        originals = [self._find(message) for message in messages]
        posted = self._post("merge_forward", {"content": "Merged and Forwarded Message"})
        posted.holds = [self._copy(original, posted) for original in originals]
        return await self._announce(posted, deliver)

    @on_trio
    async def recall(self, message: Said) -> Delivery:
        """Take a message back. The API then refuses it with 230011."""
        posted = self._find(message)
        posted.recalled = True
        body = {
            "message_id": posted.id,
            "chat_id": posted.chat.id,
            "recall_time": str(int(time.time() * 1000)),
            "recall_type": "message_owner" if posted.sender == self.open_id else "group_owner",
        }
        self._world.changed()
        return await self._room.deliver("im.message.recalled_v1", body)._send(1)

    @on_trio
    async def next_message(self, timeout: float = TIMEOUT) -> BotMessage:
        """The bot's oldest message that this has not returned yet."""
        unread = await self._world.until(lambda: self._room.unread, timeout, "the bot said nothing")
        return unread.popleft()

    @on_trio
    async def react(self, message: Said, emoji: str, *, remove: bool = False) -> Delivery:
        """Add a reaction such as ``"THUMBSUP"`` to a message, or `remove` it."""
        posted, own = self._find(message), (emoji, self.open_id)
        others = [reaction for reaction in posted.user_reactions if reaction != own]
        posted.user_reactions = others if remove else [*others, own]
        body = {
            "message_id": posted.id,
            "reaction_type": {"emoji_type": emoji},
            "operator_type": "user",
            "user_id": {"open_id": self.open_id},
            "action_time": str(int(time.time() * 1000)),
        }
        return await self._room.deliver(REACTIONS[1 if remove else 0], body)._send(1)

    # Cards

    @on_trio
    async def click(
        self, message: BotMessage, label: str, *, form: dict[str, Any] | None = None
    ) -> Ack:
        """Press a button, wait for the answer, and let it change the card."""
        return await self._act(message, click_action(message.content, label, form))

    @on_trio
    async def choose(self, message: BotMessage, name: str, choice: object) -> Ack:
        """Set one of `BotMessage.choices`, wait for the answer, and let it change the card.

        `choice` is an option's label or value, a list of them, an open id, a date or a time, an
        input's text, or a checker's bool.
        """
        return await self._act(message, choice_action(message.content, name, choice))

    # Documents

    @on_trio
    async def comment(
        self, text: str, *, quote: str = "", mention_bot: bool = True, under: Delivery | None = None
    ) -> Delivery:
        """Comment on this chat's document: on the passage `quote`, or else on the whole.

        With `under`, reply to that earlier comment.
        """
        document, new_id = self._room.document, self._world.new_id
        if under is None:
            thread = document.add(Thread(new_id("comment"), quote))
        elif under.message_id in document.threads:
            thread = document.threads[under.message_id]
        else:
            raise LookupError("under= takes what comment() returned in this chat")
        at_bot = [{"type": "person", "person": {"user_id": BOT_OPEN_ID}}] if mention_bot else []
        words = {"type": "text_run", "text_run": {"text": f" {text}" if mention_bot else text}}
        reply = thread.add(new_id("reply"), self.open_id, [*at_bot, words])
        notice = {
            "file_token": document.token,
            "file_type": "docx",
            "from_user_id": {"open_id": self.open_id},
            "to_user_id": {"open_id": BOT_OPEN_ID},
            "notice_type": "add_reply" if under else "add_comment",
        }
        body = {"comment_id": thread.id, "reply_id": reply["reply_id"], "notice_meta": notice}
        delivery = self._room.deliver(COMMENT, body | {"is_mentioned": mention_bot})
        delivery.message_id = thread.id
        return await delivery._send(1)

    @on_trio
    async def next_comment(self, timeout: float = TIMEOUT) -> str:
        """The oldest of `comments` that this has not returned yet."""
        unread = self._room.document.unread
        return (await self._world.until(lambda: unread, timeout, "no comment came")).popleft()

    # Inside

    def _find(self, message: Said) -> Posted:
        key = message.id if isinstance(message, BotMessage) else getattr(message, "message_id", "")
        if key not in self._state.messages:
            raise LookupError(f"{message!r} is no message: give what say or next_message returned")
        return self._state.messages[key]

    def _post(
        self, kind: str, content: Object, quote: Said | None = None, topic: Said | None = None
    ) -> Posted:
        if quote and topic:
            raise ValueError("in a topic every message replies to the root: give quote= or topic=")
        target = quote or topic
        parent = self._find(target) if target else None
        if parent and parent.chat is not self._room:
            raise ValueError("that message is in another chat: forward it instead")
        posted = self._room.post(kind, content, self.open_id)
        if parent:
            posted.attach(parent, in_thread=topic is not None)
        return posted

    def _copy(self, original: Posted, forward: Posted) -> Posted:
        new_id = self._world.new_id("om")
        copy = dataclasses.replace(original, id=new_id, upper_id=forward.id)
        copy.reactions, copy.user_reactions = {}, []
        copy.holds = [self._copy(inner, copy) for inner in original.holds]
        return keep(self._state.messages, new_id, copy)

    async def _announce(
        self, posted: Posted, deliver: bool, fields: Object | None = None
    ) -> Delivery:
        optional: Object = {**posted.links, "mentions": posted.mentions}
        message = {
            "message_id": posted.id,
            "chat_id": self.id,
            "chat_type": "group" if self._room.group else "p2p",
            "create_time": str(int(posted.created * 1000)),
            "message_type": posted.kind,
            "content": json.dumps(posted.content, ensure_ascii=False),
            **{name: value for name, value in optional.items() if value},
            **(fields or {}),
        }
        ids, tenant = {"open_id": self.open_id}, self._room.tenant
        sender = {"sender_id": ids, "sender_type": "user", "tenant_key": tenant}
        delivery = self._room.deliver(MESSAGE, {"sender": sender, "message": message})
        delivery.message_id = posted.id
        return await delivery._send(1) if deliver else delivery

    async def _act(self, message: BotMessage, action: Object) -> Ack:
        await trio.sleep(0.05)  # no user is quicker than the request that sent the card
        token = self._world.new_id("c")
        click = keep(self._state.clicks, token, Click(message._posted))
        body = {
            "operator": {"open_id": self.open_id},
            "token": token,
            "host": "im_message",
            "action": action,
            "context": {"open_message_id": message.id, "open_chat_id": self.id},
        }

        def answered(ack: Ack) -> None:
            typed = as_object(as_object(ack.result).get("card"))
            card = typed if typed.get("type") == "template" else typed.get("data")
            if card and not message.streaming:
                message._posted.content = card
            click.answered.set()

        delivery = self._room.deliver(CARD_ACTION, body)
        delivery._on_ack = answered
        await delivery._send(1)
        return await self._world.until(lambda: delivery._ack, TIMEOUT, "the click got no answer")
