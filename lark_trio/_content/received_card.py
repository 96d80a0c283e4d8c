"""A received card as text, from its own JSON or from the platform's digest of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.json import Object, as_list, as_object, as_text, dump, load_object
from . import received_markdown, received_post
from .mentions import Piece, Roster

#: What lies deeper, or further right in a table, is not read. The platform allows neither.
MAX_DEPTH = 64
MAX_COLUMNS = 50
#: The fields that hold what a reader sees, in reading order. Values and dialogs are not among them.
_SHOWN = (
    *("header", "title", "subtitle", "label", "text", "fields"),
    *("body", "elements", "columns", "actions", "extra"),
)


def read(content: Object, roster: Roster) -> list[Piece]:
    source = content.get("user_dsl")
    card = as_object(source) or load_object(as_text(source)) or content
    if not _is_digest(card) and (lines := list(_lines(card, roster, MAX_DEPTH))):
        return received_post.as_lines(lines)
    return received_post.read(content, roster)


def _is_digest(card: Object) -> bool:
    """A digest has a plain title, and its elements come in rows."""
    rows = as_list(card.get("elements"))
    return isinstance(card.get("title"), str) or any(isinstance(row, list) for row in rows)


def _any_language(translations: object) -> object:
    return next(filter(None, as_object(translations).values()), None)


def _words(node: Object) -> str:
    translated = _any_language(node.get("i18n_content") or node.get("i18n"))
    return as_text(node.get("content")) or as_text(translated)


def _lines(value: object, roster: Roster, depth: int) -> Iterator[Iterable[Piece]]:
    if not value or not depth:
        return
    node = as_object(value)
    tag, words = node.get("tag"), _words(node)
    if words:
        is_markdown = tag in ("markdown", "lark_md")
        yield received_markdown.read(words, roster) if is_markdown else [words]
    elif tag == "button":
        yield [received_post.label("button", _words(as_object(node.get("text"))))]
    elif tag in ("img", "hr"):
        yield ["[image]" if tag == "img" else "---"]
    elif tag == "table":
        yield from ([f"| {' | '.join(cells)} |"] for cells in _table(node))
    else:
        translated = (_any_language(node.get(f"i18n_{name}")) for name in ("header", "elements"))
        for child in as_list(value) or [*map(node.get, _SHOWN), *translated]:
            yield from _lines(child, roster, depth - 1)


def _table(table: Object) -> Iterator[list[str]]:
    columns = [as_object(column) for column in as_list(table.get("columns"))[:MAX_COLUMNS]]
    names = [as_text(column.get("name")) for column in columns]
    yield [_cell(column.get("display_name") or column.get("name")) for column in columns]
    yield ["---"] * len(columns)
    for row in map(as_object, as_list(table.get("rows"))):
        yield [_cell(row.get(name)) for name in dict.fromkeys(names)]


def _cell(value: object) -> str:
    """Text, a number, or a list of people or of coloured options."""
    items = (as_object(item).get("text", item) for item in as_list(value) or [value])
    text = ", ".join(dump(item) if type(item) in (int, float) else as_text(item) for item in items)
    return text.replace("|", "\\|").replace("\n", " ")
