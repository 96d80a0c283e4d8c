"""A received post: its text, and the files in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .._base.json import Object, as_list, as_object, as_text
from . import received_markdown
from .mentions import Piece, Roster, join

_FIELDS = ("content", "content_v2", "elements", "title")
_FILE_LABELS = {
    "img": "image",
    "media": "video",
    "audio": "audio",
    "file": "file",
    "folder": "folder",
}


def label(kind: str, *details: str) -> str:
    """What stands in the text for something that is not text."""
    detail = ", ".join(filter(None, details))
    return f"[{kind}: {detail}]" if detail else f"[{kind}]"


def as_lines(lines: Iterable[Iterable[Piece]]) -> list[Piece]:
    return [piece for line in lines for piece in ("\n", *line)][1:]


def _unwrapped(content: Object) -> Object:
    """A post, out of its locale wrapper if it has one."""
    candidates = (content, *map(as_object, content.values()))
    return next((post for post in candidates if any(name in post for name in _FIELDS)), content)


def _paragraphs(value: object) -> list[list[Object]]:
    rows = (row if isinstance(row, list) else [row] for row in as_list(value))
    return [[as_object(node) for node in row] for row in rows]


def _attached(content: Object) -> list[Object]:
    """The files under the text, as nodes. They may be inside the locale wrapper or beside it."""
    listed = as_list(content.get("files")) or as_list(_unwrapped(content).get("files"))
    return [
        {**file, "tag": "folder" if file.get("is_folder") is True else "file"}
        for file in map(as_object, listed)
        if as_text(file.get("file_key"))
    ]


def _fenced(code: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return "\n".join([fence + language.lower(), code.removesuffix("\n"), fence])


def _node(node: Object, roster: Roster) -> Iterable[Piece]:
    tag, text = as_text(node.get("tag")), as_text(node.get("text")) or as_text(node.get("content"))
    if tag == "a":
        href = as_text(node.get("href"))
        return [f"[{text}]({href})" if text and href and text != href else text or href]
    if tag == "at":
        return [roster.who(as_text(node.get("user_id")), as_text(node.get("user_name")))]
    if tag == "md":
        return received_markdown.read(text, roster)
    if tag == "code_block":
        return [_fenced(text, as_text(node.get("language")))]
    if tag == "emotion":
        return [f":{as_text(node.get('emoji_type'))}:"]
    if tag == "note":
        texts = (as_text(as_object(part).get("text")) for part in as_list(node.get("elements")))
        return [" ".join(filter(None, texts))]
    if tag in _FILE_LABELS and not text:
        return [label(_FILE_LABELS[tag], as_text(node.get("file_name")))]
    return ["---"] if tag == "hr" else roster.split(text)


def read(content: Object, roster: Roster) -> list[Piece]:
    """It also reads the digest of a card, which has a post's shape."""
    post = _unwrapped(content)
    # The newer form keeps what the older one loses, such as tables.
    for name in ("content_v2", "content", "elements"):
        paragraphs = _paragraphs(post.get(name))
        lines = [[p for node in nodes for p in _node(node, roster)] for nodes in paragraphs]
        if any(join(line).strip() for line in lines):
            break
    shown = {as_text(node.get("file_key")) for nodes in paragraphs for node in nodes}
    lines += [list(_node(f, roster)) for f in _attached(content) if f["file_key"] not in shown]
    title = as_text(post.get("title"))
    return as_lines([roster.split(title), *lines] if title else lines)


def nodes(content: Object) -> Iterator[Object]:
    """Every node that may hold a file. The same file can come more than once."""
    post = _unwrapped(content)
    for paragraph in _paragraphs(post.get("content")) + _paragraphs(post.get("content_v2")):
        for node in paragraph:
            yield node
            if node.get("tag") == "md":
                for key in received_markdown.image_keys(as_text(node.get("text"))):
                    yield {"tag": "img", "image_key": key}
    yield from _attached(content)
