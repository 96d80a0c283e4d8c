"""The documented rules of a card, checked before it is sent.

The platform grows new tags and fields, so whatever is unknown here passes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._base.json import Object, as_object, as_text

MAX_BYTES = 30 * 1024
MAX_ELEMENTS = 200
MAX_TABLES = 5
MAX_DEPTH = 5
#: Characters of a button's text, or of a control's placeholder.
MAX_LABEL = 100
#: Of a card's JSON. No card that the platform takes comes near either.
_MAX_LEVELS = 100
_MAX_VALUES = 200_000

#: The keys that hold elements. Others hold data, such as a button's value or a table's rows.
_BRANCHES = frozenset(
    {"header", "body", "elements", "columns", "fields", "extra", "button_area", "buttons"}
    | {"title", "subtitle", "text", "label", "placeholder", "alt", "icon", "text_tag_list"}
    | {"options", "confirm", "hover_tips", "disabled_tips"}
)
_CONTAINERS = frozenset({"form", "column_set", "collapsible_panel", "interactive_container"})
_MENUS = frozenset({"select_static", "multi_select_static"})
_CONTROLS = (
    _MENUS
    | {"button", "input", "checker", "select_person", "multi_select_person", "select_img"}
    | {"date_picker", "picker_time", "picker_datetime"}
)
#: What schema 2.0 dropped, and what takes its place.
_DROPPED = {"note": "cards.text", "action": "cards.row"}


class Found(NamedTuple):
    path: str
    element: Object
    #: The tags of the containers around it, outermost first.
    within: tuple[str, ...]

    @property
    def tag(self) -> str:
        return as_text(self.element["tag"])


def elements_of(value: object, path: str = "", within: tuple[str, ...] = ()) -> Iterator[Found]:
    """Everything with a tag in `value`, each before what it holds."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from elements_of(item, f"{path}[{index}]", within)
    elif isinstance(value, dict):
        if tag := as_text(value.get("tag")):
            yield Found(path, value, within)
        inner = (*within, tag) if tag in _CONTAINERS else within
        for key, item in value.items():
            if key in _BRANCHES:
                yield from elements_of(item, f"{path}.{key}" if path else key, inner)


def check_bounds(card: object) -> None:
    """Refuse what is too deep, or too repetitive, to be walked at all."""
    level, count = [card], 0
    for _ in range(_MAX_LEVELS):
        boxes = [
            each.values() if isinstance(each, Mapping) else each
            for each in level
            if not isinstance(each, str) and isinstance(each, dict | list | tuple | Mapping)
        ]
        if (count := count + sum(map(len, boxes))) > _MAX_VALUES:
            raise ValueError(f"a card may take {MAX_BYTES} bytes, and this one takes far more")
        if not (level := [item for box in boxes for item in box]):
            return
    raise ValueError(
        f"a card's containers may nest {MAX_DEPTH} deep, and this one's JSON is over "
        f"{_MAX_LEVELS} deep: take elements out of their parents, and let none hold itself"
    )


def controls_outside_forms(card: object) -> Iterator[Object]:
    found = elements_of(card)
    return (each.element for each in found if each.tag in _CONTROLS and "form" not in each.within)


def check_card(card: Object) -> None:
    """Raise a `ValueError` with the path, the rule and the fix, if `card` breaks a rule."""
    if not isinstance(card, dict):
        raise TypeError(f"a card is a dict, not {type(card).__name__}: build one with cards.card")
    check_bounds(card)
    for path, problem in _problems(card):
        raise ValueError(f"the card breaks a rule at {path}: {problem}")


#: Where a rule is broken, and the rule with its fix.
_Problems = Iterator[tuple[str, str]]


def _problems(card: Object) -> _Problems:
    yield from _size(card)
    if card.get("type") == "template":
        if not as_object(card.get("data")).get("template_id"):
            yield "data.template_id", "a template needs its id. Copy it from the card builder"
    elif card.get("schema") == "2.0":
        found = list(elements_of(card))
        yield from _frame(card)
        yield from _count(found)
        yield from _tables(found)
        for each in found:
            yield from _children(each.element, each.path)
            yield from ((each.path, problem) for problem in _element(each))
        yield from _duplicates(found)
    else:
        yield from _tables(list(elements_of(card)))
        for language, elements in as_object(card.get("i18n_elements")).items():
            yield from _tables(list(elements_of(elements, f"i18n_elements.{language}")))


def _bytes(value: object) -> int:
    """Measure only: what cannot be sent is for the encoder to report."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), skipkeys=True, default=str)
    return len(text.encode(errors="replace"))


def _size(card: Object) -> _Problems:
    if (size := _bytes(card)) > MAX_BYTES:
        outermost = [each for each in elements_of(card) if not each.within]
        largest = max(outermost, key=lambda each: _bytes(each.element), default=None)
        yield (
            largest.path if largest else "its top",
            f"a card may take {MAX_BYTES} bytes, and this one takes {size}. "
            "Shorten this, its largest part, or send several cards",
        )


def _frame(card: Object) -> _Problems:
    if as_object(card.get("config")).get("update_multi") is False:
        yield "config.update_multi", "a 2.0 card is always shared. Set it to true, or leave it out"
    for key in ("elements", "i18n_elements"):
        if key in card:
            yield key, "a 2.0 card has its elements in its body. Move them to body.elements"
    yield from _children(as_object(card.get("body")), "body")


def _children(parent: Object, path: str) -> _Problems:
    elements = parent.get("elements")
    for index, element in enumerate(elements if isinstance(elements, list | tuple) else ()):
        if not isinstance(element, dict):
            yield (
                f"{path}.elements[{index}]",
                f"an element is a dict, not {type(element).__name__}. "
                "Use a builder, and pass a list of them as *elements",
            )


def _count(found: list[Found]) -> _Problems:
    if len(found) > MAX_ELEMENTS:
        yield (
            found[MAX_ELEMENTS].path,
            f"a card may hold {MAX_ELEMENTS} elements, texts and labels included, and this one "
            f"holds {len(found)}. Join texts in one cards.markdown, or send several cards",
        )


def _tables(found: list[Found]) -> _Problems:
    tables = [each for each in found if each.tag == "table"]
    if len(tables) > MAX_TABLES:
        yield (
            tables[MAX_TABLES].path,
            f"a card may hold {MAX_TABLES} tables, and this one holds {len(tables)}. "
            "Send the rest in another card",
        )


def _element(found: Found) -> Iterator[str]:
    tag, element, within = found.tag, found.element, found.within
    if tag in _DROPPED:
        yield f"schema 2.0 has no {tag!r} element. Use {_DROPPED[tag]}"
    if tag in ("form", "table") and within:
        yield f"a {tag} cannot be inside a {within[-1]}. Put it directly in the card"
    if tag in _CONTAINERS and len(within) >= MAX_DEPTH:
        yield f"containers may nest {MAX_DEPTH} deep. Take this one out of its parent"
    element_id = as_text(element.get("element_id"))
    if element_id and not re.fullmatch(r"[A-Za-z]\w{0,19}", element_id, re.ASCII):
        yield (
            "an element_id is a letter, then up to 19 letters, digits or underscores. "
            f"Change {element_id!r}"
        )
    label = as_object(element.get("text" if tag == "button" else "placeholder")).get("content")
    if tag in _CONTROLS and (length := len(as_text(label))) > MAX_LABEL:
        yield f"a label may have {MAX_LABEL} characters, and this one has {length}. Shorten it"
    if _needs_name(found) and not element.get("name"):
        yield f"a form and each control in it need a name. Give this {tag} one"
    if tag == "button" and "form" in within and not _form_action(element):
        yield "a button in a form needs a form_action_type. Set 'submit' or 'reset'"
    if tag == "form" and not any(_submits(each.element) for each in elements_of(element)):
        yield "a form needs a button whose form_action_type is 'submit'. cards.form adds one"
    if tag in _MENUS and isinstance(options := element.get("options"), list | tuple):
        seen = set()
        for value in filter(None, (as_text(as_object(each).get("value")) for each in options)):
            if value in seen:
                yield f"each option needs its own value, and two have {value!r}. Change one"
            seen.add(value)


def _duplicates(found: list[Found]) -> _Problems:
    """An element id must be unique. So must a name, once a form depends on it."""
    ids: dict[str, Found] = {}
    names: dict[str, Found] = {}
    for each in found:
        element_id, name = (as_text(each.element.get(key)) for key in ("element_id", "name"))
        if element_id and (first := ids.setdefault(element_id, each)) is not each:
            yield each.path, _taken("element_id", element_id, first)
        if name and (each.tag in _CONTROLS or each.tag == "form"):
            first = names.setdefault(name, each)
            if first is not each and (_needs_name(first) or _needs_name(each)):
                yield each.path, _taken("name", name, first)


def _taken(key: str, value: str, first: Found) -> str:
    return f"each {key} must be unique in a card, and {first.path} has {value!r} too. Change one"


def _needs_name(found: Found) -> bool:
    return found.tag == "form" or (found.tag in _CONTROLS and "form" in found.within)


def _form_action(element: Object) -> str:
    """``action_type`` is the older spelling, which the platform still takes."""
    return as_text(element.get("form_action_type") or element.get("action_type"))


def _submits(element: Object) -> bool:
    return _form_action(element) in ("submit", "form_submit")
