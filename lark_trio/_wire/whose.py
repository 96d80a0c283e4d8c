"""Where any event happened, and who did it."""

from __future__ import annotations

from .._base.json import as_object, as_text
from .envelope import Envelope


def chat_of(event: Envelope) -> str:
    return event.chat_id or as_text(event.body.get("chat_id"))


def user_of(event: Envelope) -> str:
    """An open id, or nothing if it tells none."""
    if event.actor:
        return event.actor
    body = event.body
    operator = as_object(body.get("operator"))
    ids = body.get("operator_id") or operator.get("operator_id") or body.get("user_id")
    ids = ids or as_object(body.get("notice_meta")).get("from_user_id")
    return as_text(as_object(ids or operator).get("open_id"))
