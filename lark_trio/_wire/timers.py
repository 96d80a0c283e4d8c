"""A timer as the event that it becomes."""

from __future__ import annotations

from typing import NamedTuple

from .._base.json import dump
from .envelope import TIMER


class Setter(NamedTuple):
    """Whose event set a timer."""

    tenant: str = ""
    chat_id: str = ""
    open_id: str = ""


def timer_payload(
    event_id: str, name: str, key: str, data: object, due: float, setter: Setter
) -> bytes:
    header = {
        "event_id": event_id,
        "event_type": TIMER + name,
        "create_time": str(int(due * 1000)),
        "tenant_key": setter.tenant,
    }
    body = {"key": key, "data": data, "due": due}
    body |= {"chat_id": setter.chat_id, "open_id": setter.open_id}
    return dump({"schema": "2.0", "header": header, "event": body}).encode()
