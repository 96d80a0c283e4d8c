"""A received card as text, from its own JSON or from the platform's digest of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.json import Object, as_list, as_object, as_text, dump, load_object
from . import labels, received_controls, received_markdown, received_post
from .mentions import Piece, Roster, join
from .received_controls import CONTROLS, target, words

#: What lies deeper, or further right in a table, is not read. The platform allows neither.
MAX_DEPTH = 64
MAX_COLUMNS = 50
#: The fields that hold what a reader sees, in reading order. Values and dialogs are not among them.
_SHOWN = (
    *("header", "title", "subtitle", "text_tag_list", "label", "text", "fields"),
    *("body", "elements", "columns", "actions", "extra"),
)
_TRANSLATED = ("i18n_header", "i18n_text_tag_list", "i18n_elements")
_MARKDOWN = ("markdown", "lark_md")
#: How the digest begins of a card that has none: "upgrade your client to see this".
NO_DIGEST = "请升级至最新版本客户端"

Line = Iterable[Piece]


def read(content: Object, roster: Roster) -> list[Piece]:
    card = _source(content)
    if not _is_digest(card) and (lines := list(_lines(card, roster, MAX_DEPTH))):
        return received_post.as_lines(lines)
    digest = received_post.read(content, roster)
    if any(isinstance(piece, str) and piece.startswith(NO_DIGEST) for piece in digest):
        return [labels.label("card", as_text(content.get("title")))]
    return digest


def answer(content: Object, roster: Roster) -> list[Piece]:
    """What the bot's card says: of a stream its answer, and of another all but its controls."""
    card = _source(content)
    elements = map(as_object, as_list(as_object(card.get("body")).get("elements")))
    if streamed := [e for e in elements if as_text(e.get("element_id")).startswith("answer")]:
        return received_post.as_lines(_lines(streamed, roster, MAX_DEPTH))
    return read(as_object(_without_asides(card, MAX_DEPTH)), roster)


def _without_asides(value: object, depth: int) -> object:
    if not depth or _is_aside(as_object(value)):
        return None
    if isinstance(value, list):
        return [_without_asides(item, depth - 1) for item in value]
    if isinstance(value, dict):
        return {name: _without_asides(item, depth - 1) for name, item in value.items()}
    return value


def _is_aside(node: Object) -> bool:
    """A control, or a stream's panel of reasoning, its tasks or its line of status."""
    first = as_object(next(iter(as_list(node.get("elements"))), None))
    is_panel = node.get("tag") == "collapsible_panel"
    name = as_object((first if is_panel else node).get("text")).get("element_id")
    return as_text(node.get("tag")) in CONTROLS or name in ("reasoning", "tasks", "status")


def _source(content: Object) -> Object:
    source = content.get("user_dsl")
    return as_object(source) or load_object(as_text(source)) or content


def _is_digest(card: Object) -> bool:
    """A digest has a plain title, and its elements come in rows."""
    rows = as_list(card.get("elements"))
    return isinstance(card.get("title"), str) or any(isinstance(row, list) for row in rows)


def _lines(value: object, roster: Roster, depth: int) -> Iterator[Line]:
    if not value or not depth:
        return
    node = as_object(value)
    if (lines := _leaf(node, roster)) is not None:
        yield from lines
        return
    translated = (labels.any_language(node.get(name)) for name in _TRANSLATED)
    for child in as_list(value) or [*map(node.get, _SHOWN), *translated]:
        yield from _lines(child, roster, depth - 1)
    if url := target(node):
        yield [labels.link("link", url)]


def _leaf(node: Object, roster: Roster) -> Iterable[Line] | None:
    """The lines of an element that holds no others, or None for one that may."""
    tag, text = as_text(node.get("tag")), words(node)
    if text and tag in _MARKDOWN:
        urls = {
            f"${name}": target(as_object(to)) for name, to in as_object(node.get("href")).items()
        }
        return [received_markdown.read(text, roster, urls)]
    if text:
        return [[text]]
    if tag == "checker" and as_object(node.get("text")).get("tag") in _MARKDOWN:
        shown = join(received_markdown.read(words(node["text"]), roster))
        node = node | {"text": shown}
    if tag in CONTROLS:
        return [[received_controls.read(node, roster)]]
    match tag:
        case "hr":
            return [["---"]]
        case "img":
            return [[received_controls.image(node)]]
        case "img_combination":
            return [[received_controls.image(as_object(i))] for i in as_list(node.get("img_list"))]
        case "audio" | "video":
            return [[labels.label(tag)]]
        case "person" | "avatar":
            return [[roster.name(as_text(node.get("user_id")))]]
        case "person_list":
            return [
                [_people([as_object(p).get("id") for p in as_list(node.get("persons"))], roster)]
            ]
        case "table":
            return _table(as_list(node.get("columns")), as_list(node.get("rows")), roster)
        case "chart":
            return _chart(as_object(node.get("chart_spec")), roster)
    return None


def _people(ids: list[object], roster: Roster) -> str:
    return ", ".join(roster.name(who) for who in map(as_text, ids) if who)


def _chart(spec: Object, roster: Roster) -> Iterator[Line]:
    """Its title, and each of its sets of data as a table."""
    yield [labels.label("chart", as_text(as_object(spec.get("title")).get("text")))]
    for data in as_list(spec.get("data")) or [spec.get("data")]:
        if rows := as_list(as_object(data).get("values")):
            names = dict.fromkeys(name for row in rows for name in as_object(row))
            yield from _table([{"name": name} for name in names], rows, roster)


def _table(given: list[object], rows: list[object], roster: Roster) -> Iterator[Line]:
    def line(cells: Iterable[str]) -> Line:
        escaped = (cell.replace("|", "\\|").replace("\n", " ") for cell in cells)
        return [f"| {' | '.join(escaped)} |"]

    columns = {as_text(c.get("name")): c for c in map(as_object, given[:MAX_COLUMNS])}
    yield line(as_text(column.get("display_name")) or name for name, column in columns.items())
    yield line(["---"] * len(columns))
    for row in map(as_object, rows):
        yield line(_cell(row.get(name), c.get("data_type"), roster) for name, c in columns.items())


def _cell(value: object, kind: object, roster: Roster) -> str:
    """Text, Markdown, a number, a date, or a list of people or of coloured options."""
    if kind in _MARKDOWN and isinstance(value, str):
        return join(received_markdown.read(value, roster))
    if kind == "persons":
        return _people(as_list(value) or [value], roster)
    if kind == "date" and (moment := labels.time(value)):
        return moment
    items = (as_object(item).get("text", item) for item in as_list(value) or [value])
    return ", ".join(dump(item) if type(item) in (int, float) else as_text(item) for item in items)
