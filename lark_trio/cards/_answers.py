"""Answers to a click."""

from __future__ import annotations

from typing import Literal, get_args

from .._base.json import Object
from .._content.card_tables import squeeze
from ._display import words

Kind = Literal["info", "success", "warning", "error"]


def toast(content: str, kind: Kind = "info") -> Object:
    """An answer to a click that shows a passing notice."""
    if kind not in get_args(Kind):
        raise ValueError(f"a toast's kind is one of {', '.join(get_args(Kind))}, not {kind!r}")
    return {"toast": {"type": kind, "content": words(content)}}


def response(new_card: Object, *, notice: str | Object = "") -> Object:
    """An answer to a click that replaces the card, with any `notice`: its text, or a `toast`."""
    if not isinstance(new_card, dict) or new_card.keys() & {"toast", "card"}:
        raise ValueError("response takes a card first: build one with cards.card")
    if not isinstance(notice, dict):
        notice = {} if notice in (None, "") else toast(notice, "success")
    elif notice.keys() != {"toast"}:
        raise ValueError("notice is a str, or a cards.toast(...)")
    typed = (
        new_card
        if new_card.get("type") == "template"
        else {"type": "raw", "data": squeeze(new_card)}
    )
    return {**notice, "card": typed}
