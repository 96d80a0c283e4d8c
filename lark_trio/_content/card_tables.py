"""Fitting a card's Markdown tables to the few that the platform allows in one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .._base.json import Object, as_list, as_object, as_text
from .blocks import Block, margin, tables
from .card_rules import check_bounds
from .sanitising import defuse_mentions
from .splitting import cut_at

#: The docs allow four in an element and five in a card, but some report failure from the fourth.
MAX_TABLES = 3

_CHILDREN = ("elements", "columns")


def spread(card: Object) -> list[Object]:
    """`card` as a run of cards with few enough tables. Only the first has the header."""
    check_bounds(card)
    elements = _elements(card)
    if _count(elements, "markdown") == 0 or _count(elements) <= MAX_TABLES:
        return [card]
    pages: list[list[Any]] = [[]]
    room = MAX_TABLES
    for element in elements:
        for index, piece in enumerate(_pieces(element, room or MAX_TABLES)):
            count = _count(piece)
            if index or (count > room and room < MAX_TABLES):
                pages.append([])
                room = MAX_TABLES
            pages[-1].append(piece)
            room = max(room - count, 0)
    headless = {name: value for name, value in card.items() if name != "header"}
    return [squeeze(_holding(headless if n else card, page)) for n, page in enumerate(pages)]


def squeeze(card: Object) -> Object:
    """`card` as one card, with the Markdown tables that it has no room for as code."""
    check_bounds(card)
    elements = _elements(card)
    room = max(MAX_TABLES - _count(elements, "table"), 0)
    if _count(elements, "markdown") <= room:
        return card

    def squeezed(value: Any) -> Any:
        nonlocal room
        if text := _markdown(value):
            found = tables(text)
            surplus, room = found[room:], max(room - len(found), 0)
            return value | {"content": _as_code(text, surplus)}
        if isinstance(value, list):
            return [squeezed(item) for item in value]
        if isinstance(value, dict):
            return value | {name: squeezed(value[name]) for name in _CHILDREN if name in value}
        return value

    return _holding(card, squeezed(elements))


def _elements(card: Object) -> list[Any]:
    """Schema 2.0 has them in a body, and 1.0 does not."""
    return as_list(as_object(card.get("body", card)).get("elements"))


def _holding(card: Object, elements: list[Any]) -> Object:
    if "body" in card:
        return card | {"body": card["body"] | {"elements": elements}}
    return card | {"elements": elements}


def _markdown(value: object) -> str:
    element = as_object(value)
    return as_text(element.get("content")) if element.get("tag") == "markdown" else ""


def _count(value: object, only: str = "") -> int:
    """The tables in `value`, or `only` those in elements with that tag."""
    if isinstance(value, list):
        return sum(_count(item, only) for item in value)
    element = as_object(value)
    tag = element.get("tag")
    if tag not in ("table", "markdown"):
        return sum(_count(element[name], only) for name in _CHILDREN if name in element)
    if only not in ("", tag):
        return 0
    return 1 if tag == "table" else len(tables(_markdown(element)))


def _pieces(element: Any, room: int) -> Iterator[Any]:
    """A ``markdown`` element cut after `room` tables, and then after each card's worth."""
    text = _markdown(element)
    start, reopen = 0, ""
    for table in tables(text)[room::MAX_TABLES]:
        yield element | {"content": reopen + text[start : table.start]}
        start, reopen = table.start, cut_at(text, table, table.start).reopen
    yield element | {"content": reopen + text[start:]} if start else element


def _as_code(text: str, found: list[Block]) -> str:
    pieces: list[str] = []
    at = 0
    for table in found:
        first, last = table.rows[0][0], table.rows[-1][1]
        indent = margin(text[table.start : first])
        rows = defuse_mentions(re.sub(r"&#(\d{2,3});", _unescaped, text[first:last]))
        pieces += text[at:first], f"```\n{indent}{rows}\n{indent}```"
        at = last
    return "".join(pieces) + text[at:]


def _unescaped(entity: re.Match[str]) -> str:
    """Code shows an entity as it is. A backtick stays one all the same: it could end the fence."""
    character = chr(int(entity[1]))
    return character if character.isprintable() and character != "`" else entity[0]
