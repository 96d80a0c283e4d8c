"""A card's buttons, fields and pictures as labels, from its own JSON or from a digest."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.json import Object, as_list, as_object, as_text
from .labels import any_language, label
from .mentions import Roster

_MENUS = ("select_static", "multi_select_static", "select_person", "multi_select_person")
#: What each field is called, and where it keeps what it starts with.
_FIELDS = {
    "input": ("input", "default_value"),
    "date_picker": ("date", "initial_date"),
    "picker_time": ("time", "initial_time"),
    "picker_datetime": ("date and time", "initial_datetime"),
}
#: The tags of all that a reader can press or fill in.
CONTROLS = frozenset({"button", "overflow", "select_img", "checker", *_MENUS, *_FIELDS})


def words(value: object) -> str:
    """A digest has a string where a card has an object, which may have translations."""
    node = as_object(value)
    translated = any_language(node.get("i18n_content") or node.get("i18n"))
    return as_text(value) or as_text(node.get("content")) or as_text(translated)


def target(node: Object) -> str:
    """The URL that a click on it opens, or an empty string."""
    places = [node, node.get("multi_url"), node.get("card_link"), *as_list(node.get("behaviors"))]
    names = ("url", "default_url", "pc_url", "ios_url", "android_url")
    urls = (as_text(as_object(place).get(name)) for name in names for place in places)
    return next(filter(None, urls), "")


def image(node: Object) -> str:
    return label("image", words(node.get("title")), words(node.get("alt")))


def read(node: Object, roster: Roster) -> str:
    """A node whose tag is one of `CONTROLS`."""
    tag, text = node["tag"], words(node.get("text"))
    if tag == "checker":
        return f"[{'x' if node.get('checked') is True else ' '}] {text}"
    if tag == "button":
        return _linked(label("button", text, "disabled" if node.get("disabled") else ""), node)
    prompts = words(node.get("label")), words(node.get("placeholder"))
    if tag in _FIELDS:
        kind, initial = _FIELDS[tag]
        return label(kind, *prompts, as_text(node.get(initial)))
    return label("menu", *prompts, " / ".join(_options(node, roster)))


def _linked(shown: str, node: Object) -> str:
    return f"{shown}({url})" if (url := target(node)) else shown


def _options(menu: Object, roster: Roster) -> Iterator[str]:
    marked = (menu.get("initial_option"), *as_list(menu.get("selected_values")))
    chosen = set(filter(None, map(as_text, marked)))
    for number, given in enumerate(as_list(menu.get("options")), 1):
        option = as_object(given)
        value = as_text(option.get("value"))
        if menu["tag"] == "select_img":
            shown = image(option)
        elif value and menu["tag"].endswith("person"):
            shown = roster.name(value)
        else:
            shown = as_text(given) or words(option.get("text")) or value
        is_chosen = chosen & {value, shown} or menu.get("initial_index") == number
        shown = _linked(f"[{shown}]", option) if target(option) else shown
        yield f"{shown} (chosen)" if is_chosen else shown
