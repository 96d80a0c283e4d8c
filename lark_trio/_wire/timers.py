"""A timer as the value that it is stored as, and the event that it becomes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from .._base.json import dump
from .._base.tracing import PARENT
from .envelope import TIMER, parse

_PREFIX = "timer/"
#: Begins the name of a timer that `enqueue` has set.
JOB = "job/"


class Setter(NamedTuple):
    """Whose event set a timer."""

    tenant: str = ""
    chat_id: str = ""
    open_id: str = ""
    #: If that was in a topic: a message of that topic.
    topic_root: str = ""
    #: The message that a reply `in_thread` would answer.
    message_id: str = ""
    conversation: str = ""


def timer_name(name: str, key: str, setter: Setter) -> str:
    """A key belongs to its setter's chat and user. With neither, it is the app's."""
    owner = [setter.chat_id, setter.open_id] if setter.chat_id or setter.open_id else []
    return _PREFIX + dump([setter.tenant, name, key, *owner])


def owned_name(stored: str, payload: bytes) -> str:
    """The name for a timer of format 2, in which every key was the app's."""
    if (event := parse(payload)) is None:
        return stored
    tenant, name, key, *_ = msgspec.json.decode(stored.removeprefix(_PREFIX))
    return timer_name(name, key, Setter(tenant, event.chat_id, event.actor))


def timer_payload(
    event_id: str,
    name: str,
    key: str,
    data: object,
    due: float,
    setter: Setter,
    let_in: Mapping[str, int] | None = None,
    parent: str = "",
) -> bytes:
    """`let_in` is as `Plan.let_in` gives it, and `parent` is the span that sets it."""
    header = {
        "event_id": event_id,
        "event_type": TIMER + name,
        "create_time": str(int(due * 1000)),
        "tenant_key": setter.tenant,
    }
    body = {"key": key, "data": data, "due": due}
    body |= {"chat_id": setter.chat_id, "open_id": setter.open_id}
    if setter.message_id:
        body |= {"message_id": setter.message_id, "root_id": setter.topic_root}
    if setter.conversation:
        body["conversation"] = setter.conversation
    if let_in:
        body["let_in"] = let_in
    if parent:
        body[PARENT] = parent
    return dump({"schema": "2.0", "header": header, "event": body}).encode()
