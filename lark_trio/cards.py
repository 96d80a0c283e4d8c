"""Builders for common cards (schema 2.0) and for answers to a click.

Each returns a plain dict, so builders and hand-written card JSON mix freely.
"""

from __future__ import annotations

import re
from typing import Any, Literal

from ._content.writing import card_markdown

__all__ = [
    "button",
    "card",
    "escape",
    "form",
    "markdown",
    "response",
    "row",
    "text",
    "text_input",
    "toast",
]

_Json = dict[str, Any]


def _plain(content: str) -> _Json:
    return {"tag": "plain_text", "content": content}


def card(*elements: _Json | str, title: str = "", color: str = "blue") -> _Json:
    """A card that can be updated later. A ``str`` among the elements is plain text."""
    built: _Json = {
        "schema": "2.0",
        "config": {"update_multi": True},
        "body": {"elements": [text(e) if isinstance(e, str) else e for e in elements]},
    }
    if title:
        built["header"] = {"title": _plain(title), "template": color}
    return built


def text(content: str) -> _Json:
    """Plain text: nothing in it is markup."""
    return {"tag": "div", "text": _plain(content)}


def markdown(content: str) -> _Json:
    """Markdown. Mention tags and images that are not uploaded show as text."""
    return {"tag": "markdown", "content": card_markdown(content)}


def escape(content: str) -> str:
    """A user's text, made literal for use inside `markdown`."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"&#{ord(found[0])};", content)


def button(
    label: str, value: _Json | str, *, style: Literal["default", "primary", "danger"] = "default"
) -> _Json:
    """A button whose click carries `value`."""
    return {
        "tag": "button",
        "text": _plain(label),
        "type": style,
        "behaviors": [{"type": "callback", "value": value}],
    }


def row(*elements: _Json) -> _Json:
    """Elements side by side."""
    columns = [{"tag": "column", "width": "auto", "elements": [element]} for element in elements]
    return {"tag": "column_set", "columns": columns}


def text_input(name: str, label: str, *, required: bool = False) -> _Json:
    """A field for a `form`."""
    return {"tag": "input", "name": name, "label": _plain(label), "required": required}


def form(name: str, *fields: _Json, submit: str = "Submit") -> _Json:
    """Fields and a button. Its click has the value ``{"form": name}``, and the fields in `form`."""
    send = button(submit, {"form": name}, style="primary")
    send |= {"name": f"{name}_submit", "form_action_type": "submit"}
    return {"tag": "form", "name": name, "elements": [*fields, send]}


def toast(content: str, kind: Literal["info", "success", "warning", "error"] = "info") -> _Json:
    """An answer to a click that shows a passing notice."""
    return {"toast": {"type": kind, "content": content}}


def response(new_card: _Json, *, notice: str = "") -> _Json:
    """An answer to a click that replaces the card, with a toast if there is a `notice`."""
    typed = new_card if new_card.get("type") == "template" else {"type": "raw", "data": new_card}
    return {**(toast(notice, "success") if notice else {}), "card": typed}
