"""The embedded ``/im/v1``: messages, reactions and files."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import trio

from .._base.json import Object, as_object, as_text
from .._base.settings import MIB
from .._net.server import Reply
from ._card_rules import check_card, check_post
from ._cardkit import CardKit
from ._directory import owner_of
from ._files import file_reply, parse_form, span
from ._history import describe, find
from ._rooms import BOT_OPEN_ID, Posted, Room, State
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
#: For each ``file_type``, the ``msg_type`` that may hold it.
_FILE_TYPES = {
    b"opus": "audio",
    b"mp4": "media",
    **dict.fromkeys([b"pdf", b"doc", b"xls", b"ppt", b"stream"], "file"),
}
#: For each ``msg_type`` that a bot can send, the field that its content must have, if any.
_KINDS = {
    "text": "text",
    "image": "image_key",
    "share_chat": "chat_id",
    "share_user": "user_id",
    **dict.fromkeys(["file", "audio", "media", "sticker"], "file_key"),
    **dict.fromkeys(["post", "interactive", "system"], ""),
}
_ID_TYPES = ("chat_id", "open_id", "union_id", "user_id", "email")


def _image_type(data: bytes) -> str | None:
    return next((name for magic, name in _IMAGES.items() if data.startswith(magic)), None)


def _form(call: Call) -> dict[str, bytes]:
    return {name: data for name, _, data in parse_form(call.request)}


def _files_in(posted: Posted) -> dict[str, tuple[str, bytes]]:
    """Its own and, of a merged forward, those of all that it holds."""
    return posted.files | {k: file for held in posted.holds for k, file in _files_in(held).items()}


class _Upload(NamedTuple):
    #: The ``msg_type`` that may hold it.
    kind: str
    name: str
    data: bytes


class Messaging:
    def __init__(self, state: State, rates: Rates, cardkit: CardKit) -> None:
        self._state = state
        self._rates = rates
        self._cardkit = cardkit
        self._uploads: dict[str, _Upload] = {}
        self._uuids: dict[tuple[str, str, str], tuple[float, Posted]] = {}

    def send(self, call: Call) -> Object:
        return self._post(call, self._receiver(call), None)

    def forward(self, call: Call) -> Object:
        original, room = self._find(call), self._receiver(call)
        require(original.kind not in ("audio", "system"), 230061, "this type cannot be forwarded")

        def post() -> Posted:
            posted = room.post(original.kind, copy.deepcopy(original.content), BOT_OPEN_ID)
            posted.files, posted.holds = original.files, original.holds
            return posted

        return self._once(call, call.request.query.get("uuid", ""), room, post)

    def reply(self, call: Call) -> Object:
        parent = self._find(call)
        return self._post(call, parent.chat, parent)

    def edit(self, call: Call) -> Object:
        posted, (kind, content) = self._find(call, own=230071), self._content(call)
        require({kind, posted.kind} <= {"text", "post"}, 230001, "only text and post can be edited")
        require(posted.edits < 20, 230072, "edited 20 times already")
        posted.kind, posted.content, posted.edits = kind, content, posted.edits + 1
        return describe(posted)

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
        check_card(card := as_object(call.body.get("card")), 100000)
        click.updates_left -= 1
        click.message.content = card
        return {}

    def recall(self, call: Call) -> Object:
        self._find(call, own=230026).recalled = True
        return {}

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
        return {"image_key": self._upload("img", _Upload("image", "image", data), 10 * MIB)}

    def upload_file(self, call: Call) -> Object:
        form = _form(call)
        require(form.get("file_type") in _FILE_TYPES and form.get("file_name"), 234001, "bad form")
        duration = form.get("duration") or b"0"  # lark-oapi sends it empty when it has none
        require(duration.isdigit(), 234001, "duration is in milliseconds")
        kind, name = _FILE_TYPES[form["file_type"]], form["file_name"].decode()
        upload = _Upload(kind, name, form.get("file", b""))
        return {"file_key": self._upload("file", upload, 30 * MIB)}

    def download(self, call: Call) -> Reply:
        key, image = call.ids[1], call.request.query.get("type") == "image"
        require(call.request.query.get("type") in ("image", "file"), 234001, "type is unknown")
        posted = self._find(call)
        require(posted.kind != "interactive", 234043, "a card's files cannot be fetched")
        require(not posted.upper_id, 234003, "ask under the id of the outermost forward")
        found = _files_in(posted).get(key)
        if found is None or image != key.startswith("img"):
            raise Refusal(234003, "the message holds no such resource")
        data, etag = found[1], f'"{key}"'
        wanted = span(call.request, len(data), etag)
        size = len(data if wanted is None else wanted)
        require(size <= 100 * MIB, 234037, "one request may download 100 MB")
        subtype = _image_type(data) if image else None
        return file_reply(call.request, data, etag, subtype and f"image/{subtype}")

    def _upload(self, prefix: str, upload: _Upload, limit: int) -> str:
        require(upload.data, 234010, "the file is empty")
        require(len(upload.data) <= limit, 234006, "the file is too large")
        key = self._state.world.new_id(prefix)
        keep(self._uploads, key, upload)
        return key

    def _find(self, call: Call, own: int | None = None) -> Posted:
        posted = find(self._state, call.ids[0])
        if own is not None:
            require(posted.sender == BOT_OPEN_ID, own, "not the bot's message")
        return posted

    def _content(self, call: Call) -> tuple[str, Object]:
        kind, content = as_text(call.body.get("msg_type")), call.nested("content")
        limit = (150 if kind == "text" else 30) * 1024
        require(len(call.request.body) <= limit, 230025, "the message is too long")
        require(kind in _KINDS, 230001, "a bot cannot send this msg_type")
        needed = _KINDS[kind]
        require(not needed or as_text(content.get(needed)), 230001, f"the content has no {needed}")
        if kind == "post":
            check_post(content)
        return kind, content

    def _uploaded(self, key: object, kind: str) -> dict[str, tuple[str, bytes]]:
        upload = self._uploads.get(as_text(key))
        if upload is None:
            raise Refusal(230017, "the bot did not upload this")
        require(upload.kind == kind, 230055, f"this upload's type is for a {upload.kind} message")
        return {as_text(key): (upload.name, upload.data)}

    def _receiver(self, call: Call) -> Room:
        id_type, state = call.request.query.get("receive_id_type"), self._state
        require(id_type in _ID_TYPES, 230001, "receive_id_type is missing or unknown")
        to = as_text(call.body.get("receive_id"))
        to = owner_of(to, state) if id_type == "email" else to
        room = state.rooms.get(to) if id_type == "chat_id" else state.open_direct(to, call.tenant)
        if room is None:
            raise Refusal(230002 if id_type == "chat_id" else 230034, "no such chat or user")
        return room

    def _post(self, call: Call, room: Room, parent: Posted | None) -> Object:
        in_thread = bool(call.body.get("reply_in_thread"))
        post = functools.partial(self._add, room, *self._content(call), parent, in_thread)
        return self._once(call, as_text(call.body.get("uuid")), room, post)

    def _once(self, call: Call, uuid: str, room: Room, post: Callable[[], Posted]) -> Object:
        require(len(uuid) <= 50, 230001, "uuid is over 50 characters")
        earlier = self._uuids.get((call.app_id, call.tenant, uuid))
        if earlier and trio.current_time() - earlier[0] < 3600:
            return describe(earlier[1])
        require(not self._rates.wait(room.id, 5, 1), 230020, "5 messages a second in one chat")
        posted = post()
        posted.app_id = call.app_id
        if uuid:
            keep(self._uuids, (call.app_id, call.tenant, uuid), (trio.current_time(), posted))
        return describe(posted)

    def _add(
        self, room: Room, kind: str, content: Object, parent: Posted | None, in_thread: bool
    ) -> Posted:
        files = {}
        if kind == "interactive" and content.get("type") == "card":
            content = self._cardkit.take_for_sending(as_object(content.get("data")).get("card_id"))
        elif kind == "interactive":
            check_card(content, 230025)
        elif kind in ("image", "file", "audio", "media"):
            files = self._uploaded(content[_KINDS[kind]], kind)
            if kind == "media" and content.get("image_key"):
                files |= self._uploaded(content["image_key"], "image")
        posted = room.post(kind, content, BOT_OPEN_ID)
        posted.files = files
        if parent is not None:
            posted.attach(parent, in_thread=in_thread)
        return posted
