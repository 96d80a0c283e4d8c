"""The embedded platform as ``lark-trio chat`` uses it: with people to play, and open to view."""

from __future__ import annotations

import inspect
import logging
import re
import unicodedata
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from .._base.errors import describe
from .._base.host import Host
from .._base.json import Object, as_object, as_text, load_object
from .._base.logs import log_failure
from .._content.writing import Mention
from .._net import server
from .._wire.envelope import parse
from .._wire.whose import chat_of
from ._bot_message import BotMessage
from ._chat import Chat, open_id_for
from ._files import parse_form
from ._foreign import payload_in
from ._gateway import Ack, Delivery
from ._logins import TENANT
from ._platform import Platform
from ._rooms import BOT_NAME, BOT_OPEN_ID, Posted, Room
from ._routes import Handler, Request, Response
from ._world import keep

log = logging.getLogger("lark_trio")

GROUP = "oc_group"
MAX_PEOPLE = MAX_GROUPS = 50
MAX_NAME = 40
#: What the ids of each ``receive_id_type`` look like. A message to anything else is refused.
_RECEIVERS = {
    "chat_id": r"oc_[\w-]{1,64}",
    "open_id": r"ou_[\w-]{1,64}",
    "union_id": r"on_[\w-]{1,64}",
    "user_id": r"[\w.@-]{1,64}",
    "email": r"[\w.+-]{1,64}@[\w.-]{1,64}",
}


class Stage(Platform):
    """Everybody has a direct chat with the bot, and is in one group.

    A bot names chats and people that exist only in its own organisation. So whatever it sends a
    message to is made on the spot.
    """

    def __init__(self, bot_host: Host) -> None:
        super().__init__()
        #: Names, by open id, in the order in which they came.
        self.people: dict[str, str] = {}
        #: Told of each event as it is made.
        self.on_event: Callable[[Delivery], None] = lambda delivery: None
        self._bot_host = bot_host
        self._images: dict[str, bytes] = {}
        self._groups: list[Room] = []
        self.group = self._add_group(GROUP)
        self._answer = self._service.respond
        self._service.respond = self._respond  # type: ignore[method-assign]

    # People and chats

    @property
    def rooms(self) -> Mapping[str, Room]:
        return self._state.rooms

    def join(self, name: str) -> str:
        """The open id of the person called `name`, who is new if there is nobody so called."""
        name = " ".join(name.split())
        if known := self.called(name):
            return known
        open_id = open_id_for(unicodedata.normalize("NFKC", name)).replace(".", "_")
        if len(name) > MAX_NAME or "@" in name or not any(c.isalnum() for c in name):
            raise ValueError(f"a name has 1 to {MAX_NAME} characters, a letter or digit, and no @")
        if open_id in (BOT_OPEN_ID, "ou_all"):
            raise ValueError(f"@{name} means something else: choose another name")
        if open_id not in self.people and len(self.people) >= MAX_PEOPLE:
            raise ValueError(f"there is room for {MAX_PEOPLE} people: play one of them")
        return self._admit(open_id, name)

    def called(self, name: str) -> str | None:
        """The open id of the person who has this name or open id."""
        found = (who for who, known in self.people.items() if known.casefold() == name.casefold())
        return name if name in self.people else next(found, None)

    def admit_users(self) -> None:
        """Those that `chat` and `Chat.as_user` have made can be played too."""
        for open_id, name in list(self._state.names.items()):
            self._admit(open_id, name)

    def direct(self, open_id: str) -> Room:
        room = self._state.direct_room(open_id, TENANT)
        if room is None:
            room = self._add_room(f"oc_with_{open_id.removeprefix('ou_')}", group=False)
            room.user, room.members = open_id, {open_id}
        return room

    def seat(self, open_id: str, room: Room) -> Chat:
        if open_id not in self.people or open_id not in room.members:
            raise LookupError("that person is not in that chat")
        return Chat(room, self.people[open_id], open_id)

    def with_mentions(self, text: str) -> list[str | Mention]:
        """`text` as it was typed, with a mention in place of ``@bot``, ``@all`` and each name."""
        who = [Chat.bot, *(Mention(open_id, name) for open_id, name in self.people.items())]
        who += [Mention("all", "all"), Mention("all", "所有人")]
        who.sort(key=lambda each: -len(each.name))
        names = "|".join(f"({re.escape(each.name)})" for each in who)
        # But not in me@bot.io. Chinese has no space after a name.
        ending = r"(?:(?<![a-z0-9])|(?![a-z0-9-]|\.[a-z]))"
        pieces: list[str | Mention] = []
        done = 0
        for found in re.finditer(f"[@＠](?:{names}){ending}", text, re.IGNORECASE):
            pieces += text[done : found.start()], who[(found.lastindex or 0) - 1]
            done = found.end()
        return [*pieces, text[done:]]

    def name_of(self, open_id: str) -> str:
        return BOT_NAME if open_id == BOT_OPEN_ID else self.people.get(open_id, open_id)

    # Messages and events

    def message(self, message_id: str) -> Posted:
        if message_id not in self._state.messages:
            raise LookupError("there is no such message")
        return self._state.messages[message_id]

    def image(self, key: str) -> bytes | None:
        """One that the bot has uploaded."""
        return self._images.get(key)

    def buzzes(self) -> dict[str, list[str]]:
        """By a message's id, the open ids of those who were buzzed with it."""
        found: dict[str, list[str]] = {}
        for posted, open_id in self._service.everyday.buzzes:
            found.setdefault(posted.id, []).append(open_id)
        return found

    async def act(self, open_id: str, card: Posted, action: Object) -> Ack:
        """Use a control of a card, wait for the answer, and let it change the card."""
        return await self.seat(open_id, card.chat)._act(BotMessage(card), action)

    def asks_for_authorization(self, link: str) -> bool:
        return link.startswith(f"{self.domain}/")

    async def paste(self, text: str) -> None:
        """Deliver an event's JSON, or what ``inbox show`` printed. A message joins its chat."""
        payload = payload_in(text)
        event = parse(payload)
        if event and as_object(event.body.get("message")).get("chat_type") != "p2p":
            self._expect("chat_id", chat_of(event))  # so that everybody is in it
        self.on_event(await self.push_raw(payload))
        self.admit_users()

    async def advance(self, seconds: float | timedelta) -> None:
        """As a test does it: from the bot's loop, which for an ``aio`` client is not this one."""
        await self._bot_host.call(super().advance, seconds)

    # Watching

    @property
    def skipped(self) -> float:
        """The seconds that `advance` has let pass."""
        return self._ahead

    @property
    def changes(self) -> int:
        """It grows whenever anything may have changed, and `until` then asks again."""
        return self._world.changes

    def changed(self) -> None:
        self._world.changed()

    def route(self, method: str, path: str, handler: Handler) -> None:
        """`handler` runs on the bot's loop. What it raises is logged, as no test will end."""

        async def call(request: Request) -> Any:
            result = handler(request)
            return await result if inspect.isawaitable(result) else result

        async def answer(request: Request) -> Any:
            try:
                return await self._bot_host.call(call, request)
            except Exception as error:
                log_failure(log, error, "the route %s %s failed", method, path)
                return Response({"msg": f"the route's handler raised {describe(error)}"}, 400)

        super().route(method, path, answer if callable(handler) else handler)

    # Inside

    def _admit(self, open_id: str, name: str) -> str:
        if open_id not in self.people:
            self.people[open_id] = keep(self._state.names, open_id, name)
            for room in (self.direct(open_id), *self._groups):
                room.members.add(open_id)
        return open_id

    def _add_room(self, chat_id: str, *, group: bool) -> Room:
        def deliver(event_type: str, body: Object) -> Delivery:
            return self._delivery(None, event_type, body)

        return keep(self._state.rooms, chat_id, Room(chat_id, group, deliver, self._state, TENANT))

    def _add_group(self, chat_id: str) -> Room:
        self._groups.append(room := self._add_room(chat_id, group=True))
        room.members.update(self.people)
        return room

    def _expect(self, id_type: str, receiver: str) -> None:
        if not re.fullmatch(_RECEIVERS.get(id_type, "(?!)"), receiver, re.ASCII):
            return
        if id_type == "chat_id":
            if receiver not in self.rooms and len(self._groups) < MAX_GROUPS:
                self._add_group(receiver)
        elif len(self.people) < MAX_PEOPLE and receiver != BOT_OPEN_ID:
            if id_type == "open_id":
                self._admit(receiver, receiver)
            else:
                open_id = self._admit("ou_" + re.sub(r"\W", "_", receiver), receiver)
                keep(self._state.aliases, receiver, open_id)

    def _delivery(self, *args: Any, **options: Any) -> Delivery:
        delivery = super()._delivery(*args, **options)
        self.on_event(delivery)
        return delivery

    async def _respond(self, request: server.Request) -> server.Reply | None:
        route = f"{request.method} {request.path.removesuffix('/')}"
        if route == "POST /open-apis/im/v1/messages":
            receiver = as_text((load_object(request.body) or {}).get("receive_id"))
            self._expect(request.query.get("receive_id_type", ""), receiver)
        reply = await self._answer(request)
        if route == "POST /open-apis/im/v1/images" and reply is not None:
            key = as_object((load_object(reply.body) or {}).get("data")).get("image_key")
            for field, _, data in parse_form(request):
                if key and field == "image":
                    keep(self._images, key, data)
        return reply
