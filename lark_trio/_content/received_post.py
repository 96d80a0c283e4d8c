"""A received post: its text, and the files in it."""

from __future__ import annotations

import html
import itertools
import re
from collections.abc import Iterable, Iterator

from .._base.json import Object, as_list, as_object, as_text
from . import received_controls, received_markdown
from .labels import label, link
from .mentions import Piece, Roster, join

_FIELDS = ("content", "content_v2", "elements", "title")
_FILE_LABELS = {
    "media": "video",
    "video": "video",
    "audio": "audio",
    "file": "file",
    "folder": "folder",
}
#: The documentation has the first name, and the official SDK the second.
_STRUCK = ("lineThrough", "strikethrough")
_BLOCKS = ("code_block", "hr")


def as_lines(lines: Iterable[Iterable[Piece]]) -> list[Piece]:
    return [piece for line in lines for piece in ("\n", *line)][1:]


def _unwrapped(content: Object) -> Object:
    """A post, out of its locale wrapper if it has one."""
    candidates = (content, *map(as_object, content.values()))
    return next((post for post in candidates if any(map(post.get, _FIELDS))), content)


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
    if tag in received_controls.CONTROLS:
        return [received_controls.read(node, roster)]
    if tag in _FILE_LABELS and not text:
        return [label(_FILE_LABELS[tag], as_text(node.get("file_name")))]
    match tag:
        case "a":
            return [link(text, as_text(node.get("href")))]
        case "at":
            return [roster.who(as_text(node.get("user_id")), as_text(node.get("user_name")))]
        case "md":
            return received_markdown.read(text, roster)
        case "code_block":
            return [_fenced(text, as_text(node.get("language")))]
        case "emotion":
            return [f":{as_text(node.get('emoji_type'))}:"]
        case "img":
            return [received_controls.image(node)]
        case "hr":
            return ["---"]
        case "note":
            parts = (
                n for n in map(as_object, as_list(node.get("elements"))) if n.get("tag") != tag
            )
            return [" ".join(filter(None, (join(_node(part, roster)) for part in parts)))]
    return roster.split(html.unescape(text) if node.get("un_escape") is True else text)


def _manner(node: Object) -> str:
    if (tag := as_text(node.get("tag"))) in _BLOCKS:
        return "block"
    if tag in received_controls.CONTROLS:
        return "control"
    return "struck" if any(style in _STRUCK for style in as_list(node.get("style"))) else ""


def _struck(pieces: list[Piece]) -> list[Piece]:
    """Of all styles, only this one changes what the words say. Markdown wants spaces outside it."""
    text = join(pieces)
    if not (words := text.strip()):
        return pieces
    return [text.replace(words, f"~~{words}~~", 1)]


def _paragraph(nodes: list[Object], roster: Roster) -> Iterator[list[Piece]]:
    """Its lines. Code, a rule and a control each have one of their own."""
    line: list[Piece] = []
    for manner, alike in itertools.groupby(nodes, _manner):
        each = [list(_node(node, roster)) for node in alike]
        if manner in ("block", "control"):
            yield from [line, *each] if join(line) else each
            line = []
        else:
            pieces = list(itertools.chain(*each))
            line += _struck(pieces) if manner else pieces
    if line or not nodes:
        yield line


def read(content: Object, roster: Roster) -> list[Piece]:
    """It also reads the digest of a card, which has a post's shape."""
    post = _unwrapped(content)
    # The newer form keeps what the older one loses, such as tables.
    for name in ("content_v2", "content", "elements"):
        paragraphs = _paragraphs(post.get(name))
        lines = [line for nodes in paragraphs for line in _paragraph(nodes, roster)]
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
