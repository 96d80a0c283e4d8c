"""Buttons, and the forms that they send."""

from __future__ import annotations

import itertools
import re
from typing import Literal
from urllib.parse import quote

from .._base.json import Object, as_text
from .._content.card_actions import callback, submit_name
from .._content.card_rules import check_bounds, elements_of
from ._display import as_elements, copied, plain

Style = Literal["default", "primary", "danger"]

_URL = re.compile(r"((?:https?|lark)://[^\s/?#]+)([/?#].*)?", re.IGNORECASE | re.DOTALL)


def button(
    label: str, value: Object | str, *, style: Style = "default", confirm: str = "", name: str = ""
) -> Object:
    """A button whose click carries `value`, once the user has said yes to any `confirm` question.

    `name` is for a button in a `form`, which otherwise makes one up.

    The platform allows only an object as a value, so a str travels as `{"lark_trio_text": value}`.
    """
    if not isinstance(value, dict | str):
        raise TypeError(
            f"a button's value is a dict or a str, not {type(value).__name__}: "
            "put it in a dict, such as {'id': value}"
        )
    built = {"tag": "button", "text": plain(label), "type": style, "behaviors": callback(value)}
    if confirm:
        built["confirm"] = {"title": plain(label), "text": plain(confirm)}
    if name:
        built["name"] = name
    return built


def link_button(label: str, url: str, *, style: Style = "default") -> Object:
    """A button that opens `url`. What a URL may not hold, such as a space, is percent-encoded."""
    found = _URL.fullmatch(url)
    if not found:
        raise ValueError(f"a card cannot open {url!r}: give a whole http, https or lark URL")
    target = found[1] + quote(found[2] or "", safe="%/?#[]@:!$&'()*+,;=", errors="replace")
    behaviors = [{"type": "open_url", "default_url": target}]
    return {"tag": "button", "text": plain(label), "type": style, "behaviors": behaviors}


def form(name: str, *fields: Object | str, submit: str = "Submit", confirm: str = "") -> Object:
    """Fields and a button. Its click has the value ``{"form": name}``, and the fields in `form`.

    Any other button among `fields` sends them too, with its own value.

    The submit button is named `<name>_submit`.
    """
    check_bounds(fields)
    send = button(submit, {"form": name}, style="primary", confirm=confirm, name=submit_name(name))
    built = {"tag": "form", "name": name, "elements": copied([*as_elements(fields), send])}
    inside = [found.element for found in elements_of(built)]
    taken = {as_text(element.get("name")) for element in inside}
    names = (f"{name}_button_{number}" for number in itertools.count(1))
    for element in inside:
        if element["tag"] == "button":
            element["name"] = element.get("name") or next(n for n in names if n not in taken)
            if "action_type" not in element:  # the older spelling
                element.setdefault("form_action_type", "submit")
    return built
