"""Answers to a click."""

from __future__ import annotations

from typing import Literal

from .._base.json import Object
from .._content.card_tables import squeeze


def toast(content: str, kind: Literal["info", "success", "warning", "error"] = "info") -> Object:
    """An answer to a click that shows a passing notice."""
    return {"toast": {"type": kind, "content": content}}


def response(new_card: Object, *, notice: str = "") -> Object:
    """An answer to a click that replaces the card, with a toast if there is a `notice`."""
    typed = (
        new_card
        if new_card.get("type") == "template"
        else {"type": "raw", "data": squeeze(new_card)}
    )
    return {**(toast(notice, "success") if notice else {}), "card": typed}
