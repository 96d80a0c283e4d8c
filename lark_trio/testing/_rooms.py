"""What the embedded platform remembers: chats, their messages, and documents' comments."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from .._base.json import Object
from ._bot_message import BotMessage
from ._gateway import Delivery
from ._world import KEPT, World, keep

BOT_OPEN_ID = "ou_bot"
BOT_NAME = "Bot"

#: Makes a delivery of an event's type and body, for the caller to send.
Deliver = Callable[[str, Object], Delivery]


@dataclass
class Posted:
    """A message in a chat, a user's or the bot's."""

    id: str
    chat: Room
    kind: str
    content: Object = field(repr=False)
    sender: str
    #: The message that it replies to, and whether it does so in a topic.
    reply_to: str | None = None
    in_thread: bool = False
    #: As the platform reports them: in a topic, the parent is the root.
    parent_id: str = ""
    root_id: str = ""
    thread_id: str = ""
    mentions: list[Object] = field(default_factory=list)
    #: Of a merged forward: its messages. Of one of those: the forward.
    holds: list[Posted] = field(default_factory=list, repr=False)
    upper_id: str = ""
    #: The app that sent it, if a bot did.
    app_id: str = ""
    recalled: bool = False
    edits: int = 0
    #: The bot's emoji on it, by reaction id; and the users', each with the user's open id.
    reactions: dict[str, str] = field(default_factory=dict)
    user_reactions: list[tuple[str, str]] = field(default_factory=list)
    #: The files in it, by key.
    files: dict[str, tuple[str, bytes]] = field(default_factory=dict, repr=False)
    created: float = field(default_factory=time.time)

    @property
    def links(self) -> dict[str, str]:
        return {"parent_id": self.parent_id, "root_id": self.root_id, "thread_id": self.thread_id}

    def attach(self, parent: Posted, *, in_thread: bool) -> None:
        """Make this a reply. One to a message of a topic stays in the topic."""
        self.reply_to = parent.id
        if not (in_thread or parent.thread_id):
            self.parent_id, self.root_id = parent.id, parent.root_id or parent.id
            return
        parent.thread_id = parent.thread_id or self.chat.state.world.new_id("omt")
        self.thread_id, self.in_thread = parent.thread_id, True
        self.parent_id = self.root_id = parent.root_id if parent.in_thread else parent.id


@dataclass
class Thread:
    """A comment and the replies to it, as the API describes them. Its own words come first."""

    id: str
    #: Empty for a comment on the whole document.
    quote: str = ""
    replies: deque[Object] = field(default_factory=lambda: deque(maxlen=KEPT))

    def add(self, reply_id: str, author: str, elements: list[Object]) -> Object:
        reply = {"reply_id": reply_id, "user_id": author, "create_time": int(time.time())}
        self.replies.append(reply | {"content": {"elements": elements}})
        return self.replies[-1]


class Document:
    def __init__(self, token: str) -> None:
        self.token = token
        self.threads: dict[str, Thread] = {}
        self.from_bot: deque[str] = deque(maxlen=KEPT)
        self.unread: deque[str] = deque(maxlen=KEPT)

    def add(self, thread: Thread) -> Thread:
        return keep(self.threads, thread.id, thread)


class Room:
    def __init__(
        self, chat_id: str, group: bool, deliver: Deliver, state: State, tenant: str
    ) -> None:
        self.id = chat_id
        self.tenant = tenant
        self.group = group
        self.deliver = deliver
        self.state = state
        self.history: deque[Posted] = deque(maxlen=KEPT)
        self.from_bot: deque[BotMessage] = deque(maxlen=KEPT)
        self.unread: deque[BotMessage] = deque(maxlen=KEPT)
        self.user = ""
        self.members: set[str] = set()
        #: A document that the chat's members and the bot can comment on.
        self.document = Document(f"dox{chat_id.removeprefix('oc_')}")
        keep(state.documents, self.document.token, self.document)

    def post(self, kind: str, content: Object, sender: str, message_id: str = "") -> Posted:
        posted = Posted(message_id or self.state.world.new_id("om"), self, kind, content, sender)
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
        #: Open ids, by another id that a message can be sent to, such as an email address.
        self.aliases: dict[str, str] = {}
        self.messages: dict[str, Posted] = {}
        self.clicks: dict[str, Click] = {}
        self.documents: dict[str, Document] = {}

    def direct_room(self, user: str, tenant: str) -> Room | None:
        rooms = reversed(self.rooms.values())
        return next((r for r in rooms if user and (r.user, r.tenant) == (user, tenant)), None)

    def open_direct(self, user: str, tenant: str) -> Room | None:
        """A bot's first message to a member of a group begins their direct chat."""
        user = self.aliases.get(user, user)
        if room := self.direct_room(user, tenant):
            return room
        shared = (r for r in self.rooms.values() if user in r.members and r.tenant == tenant)
        if (group := next(shared, None)) is None:
            return None
        room = Room(self.world.new_id("oc"), False, group.deliver, self, tenant)
        room.user, room.members = user, {user}
        return keep(self.rooms, room.id, room)
