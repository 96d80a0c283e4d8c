"""The embedded ``/im/v1``: messages, reactions and files."""

from __future__ import annotations

import json
from collections.abc import Callable

import trio

from .._base.json import Object, as_object, as_text
from .._base.settings import MIB
from .._net.server import Reply
from ._cardkit import CardKit, check_card
from ._chat import BOT_OPEN_ID, Posted, Room, State
from ._files import file_reply, parse_form, span
from ._rules import Call, Rates, Refusal, require
from ._world import keep

_IMAGES = {
    b"\x89PNG": "png",
    b"\xff\xd8": "jpeg",
    b"GIF8": "gif",
    b"RIFF": "webp",
    b"BM": "bmp",
    b"II*": "tiff",
    b"MM\0*": "tiff",
    b"\0\0\1\0": "x-icon",
}
_FILE_TYPES = (b"opus", b"mp4", b"pdf", b"doc", b"xls", b"ppt", b"stream")
_ID_TYPES = ("chat_id", "open_id", "union_id", "user_id", "email")


def _image_type(data: bytes) -> str | None:
    return next((name for magic, name in _IMAGES.items() if data.startswith(magic)), None)


def _form(call: Call) -> dict[str, bytes]:
    return {name: data for name, _, data in parse_form(call.request)}


def _describe(posted: Posted) -> Object:
    content = "This message was recalled" if posted.recalled else json.dumps(posted.content)
    from_bot = posted.sender == BOT_OPEN_ID
    return {
        "message_id": posted.id,
        "chat_id": posted.chat.id,
        "msg_type": posted.kind,
        "create_time": str(int(posted.created * 1000)),
        "deleted": posted.recalled,
        "sender": {"id": posted.sender, "sender_type": "app" if from_bot else "user"},
        "body": {"content": content},
        **({"parent_id": posted.reply_to} if posted.reply_to else {}),
    }


class Messaging:
    def __init__(
        self,
        state: State,
        rates: Rates,
        cardkit: CardKit,
        direct_room: Callable[[str], Room | None],
    ) -> None:
        self._state = state
        self._rates = rates
        self._cardkit = cardkit
        self._direct_room = direct_room
        self._uploads: dict[str, tuple[str, bytes]] = {}
        self._uuids: dict[tuple[str, str], tuple[float, Posted]] = {}

    def send(self, call: Call) -> Object:
        id_type, to = (
            call.request.query.get("receive_id_type"),
            as_text(call.body.get("receive_id")),
        )
        require(id_type in _ID_TYPES, 230001, "receive_id_type is missing or unknown")
        room = self._state.rooms.get(to) if id_type == "chat_id" else self._direct_room(to)
        if room is None:
            raise Refusal(230002 if id_type == "chat_id" else 230034, "no such chat or user")
        return self._post(call, room, None)

    def reply(self, call: Call) -> Object:
        parent = self._find(call)
        return self._post(call, parent.chat, parent)

    def edit(self, call: Call) -> Object:
        posted, (kind, content) = self._find(call, own=230071), self._content(call)
        require({kind, posted.kind} <= {"text", "post"}, 230001, "only text and post can be edited")
        require(posted.edits < 20, 230072, "edited 20 times already")
        posted.kind, posted.content, posted.edits = kind, content, posted.edits + 1
        return _describe(posted)

    def patch(self, call: Call) -> Object:
        posted, card = self._find(call, own=230071), call.nested("content")
        shared = all(as_object(c.get("config")).get("update_multi") for c in (posted.content, card))
        require(posted.kind == "interactive" and shared, 230001, "needs config.update_multi")
        require(not self._rates.wait(posted.id, 5, 1), 230020, "5 updates a second")
        check_card(card, 230025)
        posted.content = card
        return {}

    async def update_after_click(self, call: Call) -> Object:
        click = self._state.clicks.get(as_text(call.body.get("token")))
        if click is None or not click.updates_left:
            raise Refusal(300040, "the token is unknown or used up")
        with trio.move_on_after(0.1):  # the answer comes by another socket
            await click.answered.wait()
        require(click.answered.is_set(), 300040, "the callback has not been answered yet")
        click.updates_left -= 1
        click.message.content = as_object(call.body.get("card"))
        return {}

    def card_of(self, call: Call) -> Object:
        posted = self._state.messages.get(as_text(call.body.get("message_id")))
        return self._cardkit.find(posted.content if posted and not posted.recalled else {})

    def recall(self, call: Call) -> Object:
        self._find(call, own=230026).recalled = True
        return {}

    def get(self, call: Call) -> Object:
        return {"items": [_describe(self._find(call))]}

    def list(self, call: Call) -> Object:
        query = call.request.query
        room = self._state.rooms.get(query.get("container_id", ""))
        size, start = query.get("page_size", "20"), query.get("page_token", "0")
        if room is None:
            raise Refusal(230002, "no such chat")
        require(size.isdecimal() and start.isdecimal() and 0 < int(size) <= 50, 230001, "bad page")
        end = int(start) + int(size)
        more = end < len(room.history)
        items = [_describe(posted) for posted in list(room.history)[int(start) : end]]
        return {"items": items, "has_more": more, **({"page_token": str(end)} if more else {})}

    def react(self, call: Call) -> Object:
        emoji = as_text(as_object(call.body.get("reaction_type")).get("emoji_type"))
        require(emoji.isascii() and emoji.replace("_", "").isalnum(), 231001, "unknown emoji")
        reaction_id = self._state.world.new_id("reaction")
        self._find(call).reactions[reaction_id] = emoji
        return {"reaction_id": reaction_id, "reaction_type": {"emoji_type": emoji}}

    def unreact(self, call: Call) -> Object:
        require(self._find(call).reactions.pop(call.ids[1], None), 231007, "not the bot's reaction")
        return {}

    def upload_image(self, call: Call) -> Object:
        form = _form(call)
        data = form.get("image", b"")
        require(form.get("image_type") == b"message", 234001, "image_type must be message")
        require(not data or _image_type(data), 234011, "not an image")
        return {"image_key": self._upload("img", "image", data, 10 * MIB)}

    def upload_file(self, call: Call) -> Object:
        form = _form(call)
        require(form.get("file_type") in _FILE_TYPES and form.get("file_name"), 234001, "bad form")
        name = form["file_name"].decode()
        return {"file_key": self._upload("file", name, form.get("file", b""), 30 * MIB)}

    def download(self, call: Call) -> Reply:
        key, image = call.ids[1], call.request.query.get("type") == "image"
        found = self._find(call).files.get(key)
        if found is None or image != key.startswith("img"):
            raise Refusal(234003, "the message holds no such resource")
        data, etag = found[1], f'"{key}"'
        wanted = span(call.request, len(data), etag)
        size = len(data if wanted is None else wanted)
        require(size <= 100 * MIB, 234037, "one request may download 100 MB")
        subtype = _image_type(data) if image else None
        return file_reply(call.request, data, etag, subtype and f"image/{subtype}")

    def _upload(self, prefix: str, name: str, data: bytes, limit: int) -> str:
        require(data, 234010, "the file is empty")
        require(len(data) <= limit, 234006, "the file is too large")
        key = self._state.world.new_id(prefix)
        keep(self._uploads, key, (name, data))
        return key

    def _find(self, call: Call, own: int | None = None) -> Posted:
        posted = self._state.messages.get(call.ids[0])
        if posted is None:
            raise Refusal(230001, "no such message")
        require(not posted.recalled, 230011, "the message was recalled")
        if own is not None:
            require(posted.sender == BOT_OPEN_ID, own, "not the bot's message")
        return posted

    def _content(self, call: Call) -> tuple[str, Object]:
        kind, content = as_text(call.body.get("msg_type")), call.nested("content")
        limit = (150 if kind == "text" else 30) * 1024
        require(len(call.request.body) <= limit, 230025, "the message is too long")
        require(kind and (kind != "text" or content.get("text")), 230001, "the message is empty")
        return kind, content

    def _post(self, call: Call, room: Room, parent: Posted | None) -> Object:
        (kind, content), uuid = self._content(call), as_text(call.body.get("uuid"))
        require(len(uuid) <= 50, 230001, "uuid is over 50 characters")
        earlier = self._uuids.get((call.app_id, uuid))
        if earlier and trio.current_time() - earlier[0] < 3600:
            return _describe(earlier[1])
        require(not self._rates.wait(room.id, 5, 1), 230020, "5 messages a second in one chat")
        files = {}
        if kind == "interactive" and content.get("type") == "card":
            content = self._cardkit.take_for_sending(as_object(content.get("data")).get("card_id"))
        elif kind == "interactive":
            check_card(content, 230025)
        elif kind in ("image", "file"):
            key = as_text(content.get(f"{kind}_key"))
            require(key in self._uploads, 230017, "the bot did not upload this")
            files[key] = self._uploads[key]
        posted = room.post(kind, content, BOT_OPEN_ID)
        posted.files = files
        if parent is not None:
            posted.reply_to = parent.id
            posted.in_thread = parent.in_thread or bool(call.body.get("reply_in_thread"))
        if uuid:
            keep(self._uuids, (call.app_id, uuid), (trio.current_time(), posted))
        return _describe(posted)
