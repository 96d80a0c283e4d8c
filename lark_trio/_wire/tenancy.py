"""What a payload tells a store app: its tenant, or the app's ticket."""

from __future__ import annotations

import time

import msgspec

from .._base.json import as_object, as_text, load_object
from .envelope import moment


class Ticket(msgspec.Struct, frozen=True):
    app_id: str
    value: str
    #: When the platform sent it, in seconds since the epoch.
    sent: float

    def __repr__(self) -> str:
        return f"<Ticket of {self.app_id}>"


def ticket_in(payload: bytes) -> Ticket | None:
    """None for any other event."""
    whole = (load_object(payload) or {}) if b"app_ticket" in payload else {}
    body = as_object(whole.get("event"))
    if "header" in whole or body.get("type") != "app_ticket":
        return None
    sent = moment(whole.get("ts"))
    return Ticket(
        as_text(body.get("app_id")),
        as_text(body.get("app_ticket")),
        sent.timestamp() if sent else time.time(),
    )


def tenant_of(payload: bytes) -> str:
    """The tenant that the app got an event in, which need not be its sender's."""
    whole = load_object(payload) or {}
    return as_text(as_object(whole.get("header", whole.get("event"))).get("tenant_key"))
