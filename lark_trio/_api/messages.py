"""Posting messages on Trio, each at most once."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Sequence

import trio
from msgspec import Struct, structs

from .._base.errors import ApiError
from .._base.json import Object
from .._content.media import Video
from .._content.writing import Content, Image, Part, render
from .._wire.custom_bot import PATH as HOOK_PATH
from . import files
from .pacing import Line
from .paths import fill, with_query
from .transport import Transport

MESSAGE = "/im/v1/messages/{message_id}"
_REPLY = f"{MESSAGE}/reply"
#: The message was recalled or deleted.
GONE = (230011, 230110, 231003)
#: It takes no reply: it or its topic is gone, the bot cannot see it, its type allows none, or it
#: is about to delete itself.
_NO_REPLY = (*GONE, 230019, 230050, 230054, 230111)
#: It takes a reply, but not in a topic.
_NO_TOPIC = (230071, 230072)
_ID_TYPES = {"oc_": "chat_id", "ou_": "open_id", "on_": "union_id"}


class Destination(Struct, frozen=True):
    path: str
    fields: Object
    #: Sends with the same line take turns.
    line: str
    #: Where to send instead, if the message takes no reply.
    otherwise: Destination | None = None
    #: The one that a card which goes there belongs to, if that is known.
    conversation: str = ""
    #: Of a chat or a user: the kind of its id.
    id_type: str = ""

    @property
    def name(self) -> str:
        return f"{self.path} {self.fields}" if self.fields else self.path


class Draft(Struct, frozen=True):
    """What is to be sent, and for each of its messages the bytes that tell a repeat."""

    parts: Sequence[Part | files.Media]
    identities: list[bytes]

    def uuids(self, to: Destination, seed: str) -> list[str]:
        """Each comes from `seed` and what its message says, so the platform drops a repeat."""
        return [
            hashlib.sha256(f"{seed}\0{to.line}\0{index}\0".encode() + identity).hexdigest()[:40]
            for index, identity in enumerate(self.identities)
        ]


def to_receiver(to: str, id_type: str | None) -> Destination:
    if HOOK_PATH in to:  # which is a secret, so the error below must not show it
        raise ValueError("this is a custom bot's URL: send to it with CustomBot(url).send(...)")
    id_type = id_type or _ID_TYPES.get(to[:3]) or ("email" if "@" in to else None)
    if not to or id_type is None:
        raise ValueError(
            f"cannot tell who {to!r} is: give a chat id (oc_...), an open id (ou_...), a union id "
            '(on_...) or an email address, or pass id_type="user_id"'
        )
    if id_type not in (known := (*_ID_TYPES.values(), "user_id", "email")):
        raise ValueError(f"id_type must be one of {', '.join(known)}, not {id_type!r}")
    path = with_query("/im/v1/messages", {"receive_id_type": id_type})
    return Destination(path, {"receive_id": to}, to, id_type=id_type)


def to_message(message_id: str, in_thread: bool, chat_id: str = "") -> Destination:
    path = fill(_REPLY, {"message_id": message_id})
    return Destination(path, {"reply_in_thread": True} if in_thread else {}, chat_id or message_id)


def or_to_chat(reply: Destination, chat_id: str, topic_root: str = "") -> Destination:
    """`reply`, or else the topic that grew from `topic_root`, or else the chat."""
    instead = to_receiver(chat_id, "chat_id")
    if topic_root:
        instead = structs.replace(to_message(topic_root, True, chat_id), otherwise=instead)
    return structs.replace(reply, otherwise=instead)


def random_seed() -> str:
    return uuid.uuid4().hex


async def post(
    transport: Transport, destination: Destination, content: Content, seed: str
) -> list[Object]:
    """For the client's own messages, which no journal records."""
    async with transport.chat_lock(destination.line):  # first, so that no text overtakes an upload
        what = await draft(content)
        return await deliver(transport, destination, what, what.uuids(destination, seed))


async def draft(content: Content) -> Draft:
    if isinstance(content, files.Media):
        return Draft([content], [await trio.to_thread.run_sync(fingerprint, content)])
    parts = render(content)
    return Draft(parts, [part.content.encode() for part in parts])


def fingerprint(item: files.Media) -> bytes:
    """The same for the same upload, whose key is new each time. It blocks."""
    digest = hashlib.sha256(f"{type(item).__name__} {getattr(item, 'name', '')!r}".encode())
    if isinstance(item.source, bytes | bytearray):
        digest.update(item.source)
    else:
        with open(item.source, "rb") as file:
            digest.update(file.read(files.FILE_BYTES + 1))
    if isinstance(item, Video) and (cover := item.cover) is not None:
        digest.update(fingerprint(cover if isinstance(cover, Image) else Image(cover)))
    return digest.digest()


async def deliver(
    transport: Transport, destination: Destination, what: Draft, uuids: Sequence[str]
) -> list[Object]:
    sent = []
    for index, part in enumerate(what.parts):
        if not isinstance(part, Part):
            part, _ = await files.as_part(transport, part)
        sent.append(await deliver_part(transport, destination, part, uuids[index]))
    return sent


async def deliver_part(
    transport: Transport, destination: Destination, part: Part, uuid: str
) -> Object:
    body = {"msg_type": part.kind, "content": part.content, "uuid": uuid}
    try:
        return await transport.call("POST", destination.path, destination.fields | body, safe=True)
    except ApiError as error:
        if (instead := _instead_of(destination, error.code)) is None:
            raise
    return await deliver_part(transport, instead, part, uuid)


def _instead_of(refused: Destination, code: int | None) -> Destination | None:
    if refused.otherwise and code in _NO_TOPIC and "reply_in_thread" in refused.fields:
        return structs.replace(refused, fields={})
    return refused.otherwise if code in _NO_REPLY else None


def changes_to(transport: Transport, message_id: str) -> Line:
    """They take turns, so that the retry of one cannot undo the next."""
    return transport.chat_lock(f"changes to {message_id}")


def replacement(content: Content) -> Part:
    part, *more = render(content, single=True)
    if more:
        raise ValueError("an edit must fit one message: shorten it, or send a new message")
    return part


async def edit(transport: Transport, message_id: str, content: Content) -> None:
    await replace(transport, message_id, replacement(content))


async def replace(transport: Transport, message_id: str, part: Part) -> None:
    path = fill(MESSAGE, {"message_id": message_id})
    async with changes_to(transport, message_id):
        if part.kind == "interactive":
            await transport.call("PATCH", path, {"content": part.content}, safe=True)
        else:
            body = {"msg_type": part.kind, "content": part.content}
            await transport.call("PUT", path, body, safe=True)


async def recall(transport: Transport, message_id: str) -> None:
    async with changes_to(transport, message_id):
        await transport.call("DELETE", fill(MESSAGE, {"message_id": message_id}), safe=False)


async def discard(transport: Transport, message_id: str) -> None:
    """Recall a message unless it is gone already, which makes this safe to repeat."""
    try:
        await transport.call("DELETE", fill(MESSAGE, {"message_id": message_id}), safe=True)
    except ApiError as error:
        if error.code not in GONE:
            raise
