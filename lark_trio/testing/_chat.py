"""A user's side of a chat."""

from __future__ import annotations

import html
import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import trio

from .._base.json import Object, as_list, as_object, as_text
from .._bot.typed import REACTIONS
from .._wire.envelope import CARD_ACTION, MESSAGE
from ._gateway import Ack, Delivery
from ._world import KEPT, TIMEOUT, World, keep, on_trio

BOT_OPEN_ID = "ou_bot"
BOT_NAME = "Bot"
_AT = re.compile(r"""<at\s+(?:user_)?id=["']?([\w-]+)["']?\s*>.*?</at>""")

#: Makes a delivery of an event's type and body, for the caller to send.
Deliver = Callable[[str, Object], Delivery]


def walk(value: object) -> Iterator[Object]:
    """Every element in a card or a post, in reading order."""
    if isinstance(value, dict):
        if "tag" in value:
            yield value
        if value.get("tag") != "button":
            for name in sorted(value, key=lambda name: name != "header"):
                yield from walk(value[name])
    elif isinstance(value, list):
        for item in value:
            yield from walk(item)


@dataclass
class Posted:
    """A message in a chat, a user's or the bot's."""

    id: str
    chat: Room
    kind: str
    content: Object = field(repr=False)
    sender: str
    #: The message that it replies to, and whether it does so in a thread.
    reply_to: str | None = None
    in_thread: bool = False
    recalled: bool = False
    edits: int = 0
    #: The emoji on it, by reaction id.
    reactions: dict[str, str] = field(default_factory=dict)
    #: The files in it, by key.
    files: dict[str, tuple[str, bytes]] = field(default_factory=dict, repr=False)
    created: float = field(default_factory=time.time)


class Room:
    def __init__(self, chat_id: str, group: bool, deliver: Deliver, state: State) -> None:
        self.id = chat_id
        self.group = group
        self.deliver = deliver
        self.state = state
        self.history: deque[Posted] = deque(maxlen=KEPT)
        self.from_bot: deque[BotMessage] = deque(maxlen=KEPT)
        self.unread: deque[BotMessage] = deque(maxlen=KEPT)
        self.user = ""
        self.members: set[str] = set()

    def post(self, kind: str, content: Object, sender: str) -> Posted:
        posted = Posted(self.state.world.new_id("om"), self, kind, content, sender)
        keep(self.state.messages, posted.id, posted)
        self.history.append(posted)
        if sender == BOT_OPEN_ID:
            self.from_bot.append(BotMessage(posted))
            self.unread.append(self.from_bot[-1])
        return posted


@dataclass
class Click:
    """What a card callback's token allows."""

    message: Posted
    answered: trio.Event = field(default_factory=trio.Event)
    updates_left: int = 2


class State:
    def __init__(self, world: World) -> None:
        self.world = world
        self.rooms: dict[str, Room] = {}
        #: Users' names, by open id.
        self.names: dict[str, str] = {}
        self.messages: dict[str, Posted] = {}
        self.clicks: dict[str, Click] = {}


class BotMessage:
    """A message from the bot. It follows later edits."""

    def __init__(self, posted: Posted) -> None:
        self._posted = posted
        self._world = posted.chat.state.world

    def __repr__(self) -> str:
        return f"<BotMessage {self.kind} {self.text[:60]!r}>"

    @property
    def id(self) -> str:
        return self._posted.id

    @property
    def kind(self) -> str:
        """The ``msg_type``."""
        return self._posted.kind

    @property
    def content(self) -> dict[str, Any]:
        """As the bot sent it; for a card, the card."""
        return self._posted.content

    @property
    def reply_to(self) -> str | None:
        return self._posted.reply_to

    @property
    def in_thread(self) -> bool:
        return self._posted.in_thread

    @property
    def recalled(self) -> bool:
        return self._posted.recalled

    @property
    def streaming(self) -> bool:
        return bool(as_object(self.content.get("config")).get("streaming_mode"))

    @property
    def file(self) -> tuple[str, bytes] | None:
        """The name and bytes of an image or a file."""
        return next(iter(self._posted.files.values()), None)

    @property
    def buttons(self) -> list[str]:
        return list(self._buttons())

    @property
    def text(self) -> str:
        """What a reader sees, with Markdown left as it is and a mention as ``@id``."""
        lines = ["".join(shown for shown, _ in line) for line in self._lines()]
        return "\n".join(lines).replace("<\u200b", "<")

    @property
    def pinged(self) -> list[str]:
        """The ids that this message notifies: ``"all"`` for everyone."""
        return [who for line in self._lines() for _, pings in line for who in pings]

    @on_trio
    async def finished(self, timeout: float = TIMEOUT) -> BotMessage:
        """Wait for the end of a streaming answer."""
        await self._world.until(lambda: not self.streaming, timeout, "the stream did not finish")
        return self

    def _buttons(self) -> dict[str, Object]:
        found = (node for node in walk(self.content) if node["tag"] == "button")
        return {as_text(as_object(node.get("text")).get("content")): node for node in found}

    def _lines(self) -> list[list[tuple[str, list[str]]]]:
        def markup(text: object) -> tuple[str, list[str]]:
            return _AT.sub(r"@\1", as_text(text)), _AT.findall(as_text(text))

        def piece(node: Object) -> tuple[str, list[str]]:
            if node["tag"] == "at":
                return f"@{node.get('user_id')}", [as_text(node.get("user_id"))]
            if node["tag"] in ("markdown", "lark_md"):
                shown, pings = markup(node.get("content"))
                return re.sub(r"&#\d+;", lambda m: html.unescape(m[0]), shown), pings
            text = node.get("text") or node.get("content")
            return markup(text) if node["tag"] == "md" else (as_text(text), [])

        if self.kind == "text":
            return [[markup(self.content.get("text"))]]
        if self.kind == "post":
            post = as_object(next(iter(self.content.values()), None))
            return [[piece(node) for node in walk(line)] for line in as_list(post.get("content"))]
        texts = ("markdown", "lark_md", "plain_text")
        return [[piece(node)] for node in walk(self.content) if node["tag"] in texts]


class Chat:
    """One user in one chat with the bot."""

    def __init__(self, room: Room, user: str) -> None:
        self.id = room.id
        self.open_id = f"ou_{user.lower()}"
        self._room = room
        self._world = room.state.world
        keep(room.state.names, self.open_id, user)
        room.members.add(self.open_id)

    @property
    def messages(self) -> list[BotMessage]:
        """All that the bot has sent here."""
        return list(self._room.from_bot)

    def as_user(self, name: str) -> Chat:
        """Another member of this chat."""
        return Chat(self._room, name)

    def reactions_to(self, message: Delivery | BotMessage) -> list[str]:
        """The bot's emoji on a message."""
        key = message.id if isinstance(message, BotMessage) else message.message_id
        return list(self._room.state.messages[key].reactions.values())

    @on_trio
    async def say(self, text: str, *, mention_bot: bool = False) -> Delivery:
        if not mention_bot:
            return await self._send("text", {"text": text})
        mention = {"key": "@_user_1", "id": {"open_id": BOT_OPEN_ID}, "name": BOT_NAME}
        return await self._send("text", {"text": f"@_user_1 {text}"}, mentions=[mention])

    @on_trio
    async def send(self, /, kind: str, content: dict[str, Any], **fields: object) -> Delivery:
        """Send any ``message_type``. `fields` go in the event's ``message``."""
        return await self._send(kind, content, **fields)

    @on_trio
    async def send_file(self, name: str, data: bytes, *, image: bool = False) -> Delivery:
        key = self._world.new_id("img" if image else "file")
        content = {"image_key": key} if image else {"file_key": key, "file_name": name}
        return await self._send("image" if image else "file", content, {key: (name, data)})

    @on_trio
    async def next_message(self, timeout: float = TIMEOUT) -> BotMessage:
        """The bot's oldest message that this has not returned yet."""
        unread = await self._world.until(lambda: self._room.unread, timeout, "the bot said nothing")
        return unread.popleft()

    @on_trio
    async def click(
        self, message: BotMessage, label: str, *, form: dict[str, Any] | None = None
    ) -> Ack:
        """Press a button, wait for the answer, and let it change the card."""
        button = message._buttons().get(label)
        if button is None:
            raise LookupError(f"the card has no button {label!r}, only {message.buttons}")
        values = [as_object(behavior).get("value") for behavior in as_list(button.get("behaviors"))]
        action = {"tag": "button", "value": values[0] if values else button.get("value")}
        await trio.sleep(0.05)  # no user is quicker than the request that sent the card
        token = self._world.new_id("c")
        click = keep(self._room.state.clicks, token, Click(message._posted))
        body = {
            "operator": {"open_id": self.open_id},
            "token": token,
            "host": "im_message",
            "action": action | ({"form_value": form} if form is not None else {}),
            "context": {"open_message_id": message.id, "open_chat_id": self.id},
        }

        def answered(ack: Ack) -> None:
            card = as_object(as_object(ack.result).get("card")).get("data")
            if card and not message.streaming:
                message._posted.content = card
            click.answered.set()

        delivery = self._room.deliver(CARD_ACTION, body)
        delivery._on_ack = answered
        await delivery._send(1)
        return await self._world.until(lambda: delivery._ack, TIMEOUT, "the click got no answer")

    @on_trio
    async def react(self, message: BotMessage, emoji: str) -> Delivery:
        body = {
            "message_id": message.id,
            "reaction_type": {"emoji_type": emoji},
            "operator_type": "user",
            "user_id": {"open_id": self.open_id},
            "action_time": str(int(time.time() * 1000)),
        }
        return await self._room.deliver(REACTIONS[0], body)._send(1)

    async def _send(
        self,
        kind: str,
        content: Object,
        files: dict[str, tuple[str, bytes]] | None = None,
        /,
        **fields: object,
    ) -> Delivery:
        posted = self._room.post(kind, content, self.open_id)
        posted.files = files or {}
        message = {
            "message_id": posted.id,
            "chat_id": self.id,
            "chat_type": "group" if self._room.group else "p2p",
            "create_time": str(int(posted.created * 1000)),
            "message_type": kind,
            "content": json.dumps(content, ensure_ascii=False),
            **fields,
        }
        sender = {"sender_id": {"open_id": self.open_id}, "sender_type": "user", "tenant_key": "t1"}
        delivery = self._room.deliver(MESSAGE, {"sender": sender, "message": message})
        delivery.message_id = posted.id
        return await delivery._send(1)
