"""What a bot can send, and its form on the wire."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from .._base.json import Object, dump
from .card_rules import check_card
from .card_tables import spread, squeeze
from .media import Audio, Video
from .sanitising import for_card, for_post, sanitise
from .splitting import split

#: The platform's limits on a request, less room for the fields around the content.
TEXT_BYTES = 148_000
RICH_BYTES = 28_000
#: Characters that fit one text message however they are escaped.
_SHORT = TEXT_BYTES // 10

_AT_TAG = re.compile(r"<(?=\s*at\b)", re.IGNORECASE)
_SLOT = "\ufffc"  # stands for a mention while text is split


@dataclass(frozen=True)
class Mention:
    """A user who is mentioned. Sending ``Mention("all")`` pings everyone."""

    #: The user's open id, or ``"all"`` for everyone.
    open_id: str
    #: The user's name, if it is known.
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.open_id, str):
            raise TypeError("Mention takes an id, such as message.sender.open_id")


@dataclass(frozen=True)
class Markdown:
    """Text to render as Markdown. Only `mentions` ping: a tag in `text` does not."""

    #: The Markdown.
    text: str
    #: The users to ping.
    mentions: Sequence[Mention] = ()


@dataclass(frozen=True)
class Image:
    """An image to upload and send: its bytes, or a path."""

    #: The image's bytes, or its path.
    source: bytes | str | os.PathLike[str] = field(repr=False)


@dataclass(frozen=True)
class File:
    """A file to upload and send: its bytes and a name, or a path."""

    #: The file's bytes, or its path.
    source: bytes | str | os.PathLike[str] = field(repr=False)
    #: The name that the chat shows. Bytes need one, and a path has its own by default.
    name: str = ""


#: Anything that a bot can send. A ``dict`` is a card. A list mixes plain text and mentions.
Content = (
    str
    | Mention
    | Sequence[str | Mention]
    | Markdown
    | dict[str, Any]
    | Image
    | File
    | Audio
    | Video
)


class Part(Struct, frozen=True):
    """One message's ``msg_type`` and ``content``."""

    kind: str
    content: str


def wire_size(value: object) -> int:
    """The bytes that `value` takes as JSON inside a JSON string."""
    return len(dump(dump(value)).encode())


def card_markdown(text: str) -> str:
    """Markdown that pings nobody, and has nothing that a card would refuse or swallow."""
    return sanitise(text, for_card)


def _defuse(text: str) -> str:
    return _AT_TAG.sub("<\u200b", text)


def _post(paragraphs: list[list[Object]]) -> Object:
    return {"zh_cn": {"title": "", "content": paragraphs}}


def _at(mention: Mention) -> Object:
    return {"tag": "at", "user_id": mention.open_id}


def _literal(text: str, mentions: Iterator[Mention] | None) -> Object:
    paragraphs = []
    for line in _defuse(text).split("\n"):
        nodes: list[Object] = []
        for index, piece in enumerate(line.split(_SLOT) if mentions else [line]):
            if index and mentions:
                nodes.append(_at(next(mentions)))
            if piece or not line:
                nodes.append({"tag": "text", "text": piece})
        paragraphs.append(nodes)
    return _post(paragraphs)


def _is_inert(text: str) -> bool:
    return "<" not in text and "](" not in text


def _plain(pieces: Sequence[str | Mention]) -> list[Part]:
    """As ``text`` if nothing in it could be markup, else as a post of literal nodes."""
    mentions = [piece for piece in pieces if isinstance(piece, Mention)]
    text = "".join(
        _SLOT
        if isinstance(piece, Mention)
        else piece.replace(_SLOT, "\ufffd")
        if mentions
        else piece
        for piece in pieces
    )
    if not mentions and _is_inert(text):
        parts = split(text, TEXT_BYTES, lambda part: wire_size({"text": part}), markdown=False)
        return [Part("text", dump({"text": part})) for part in parts if part.strip()]

    def size(part: str) -> int:
        return wire_size(_literal(part, None)) + 160 * part.count(_SLOT)

    remaining = iter(mentions) if mentions else None
    parts = split(text, RICH_BYTES, size, markdown=False)
    return [Part("post", dump(_literal(part, remaining))) for part in parts if part.strip()]


def _markdown(content: Markdown) -> list[Part]:
    pings = [[_at(mention) for mention in content.mentions]] if content.mentions else []
    limit = max(RICH_BYTES - wire_size(_post(pings)), 1000)

    @functools.lru_cache(maxsize=1)  # a part is measured, and then sent
    def safe(part: str) -> str:
        return sanitise(part, for_post)

    parts = split(content.text, limit, lambda part: wire_size(safe(part)), markdown=True)
    texts = (safe(part) for part in parts if part.strip())
    return [
        Part("post", dump(_post([*([] if index else pings), [{"tag": "md", "text": text}]])))
        for index, text in enumerate(texts)
    ]


def _cards(card: Object, single: bool) -> list[Part]:
    fitted = [squeeze(card)] if single else spread(card)
    for each in fitted:
        check_card(each)
    return [Part("interactive", dump(each)) for each in fitted]


def render(content: object, *, single: bool = False) -> list[Part]:
    """The messages that carry text or a card, each within the platform's limit.

    With `single`, as for an edit, a card stays one card however many tables it has.
    """
    if type(content) is str and len(content) < _SHORT and _is_inert(content) and content.strip():
        return [Part("text", dump({"text": content}))]  # as most replies are
    pieces = [content] if isinstance(content, str | Mention) else content
    if isinstance(content, dict):
        parts = _cards(content, single)
    elif isinstance(content, Markdown):
        parts = _markdown(content)
    elif isinstance(pieces, list | tuple) and all(isinstance(p, str | Mention) for p in pieces):
        parts = _plain(pieces)
    else:
        raise TypeError(
            f"cannot send {type(content).__name__} here: use a str, a list of str and Mention, "
            "Markdown, a card (a dict) or, in a new message, an Image, File, Audio or Video"
        )
    if not parts:
        raise ValueError("there is nothing to send: the text is empty")
    return parts
