"""Where an event waits for its turn. Nothing here waits."""

from __future__ import annotations

import enum

from msgspec import Struct

from ..._wire.envelope import CARD_ACTION, MESSAGE, Envelope
from .routes import Order, Route

_WITHIN_A_CHAT = ("chat", "conversation", "thread")


class Priority(enum.IntEnum):
    """Of the events whose turn has come, the lowest gets the next free slot."""

    #: Somebody is waiting for it, so nothing holds it back.
    PROMPT = 0
    URGENT = 1
    NORMAL = 2
    #: A timer. Any number of them may fall due together.
    LATER = 3


class Place(Struct, frozen=True):
    #: Events with the same line run one at a time. An empty one waits for nothing but a slot.
    line: str = ""
    priority: Priority = Priority.NORMAL
    #: Whether a wait may take it from there.
    awaitable: bool = False
    #: Whether events of several chats can be in that line.
    spans_chats: bool = False
    #: The route that takes it in a batch, if one does.
    batched_by: Route | None = None
    #: If not, its filters are yet to tell its line, and its turn here is for finding out.
    is_routed: bool = True


def unrouted(event: Envelope) -> Place:
    """A chat's events are routed in their order."""
    return Place(f"\0{event.scoped(event.chat_id)}", Priority.PROMPT, is_routed=False)


def place_of(event: Envelope, order: Order, route: Route | None = None, key: str = "") -> Place:
    """`key` is what a function of the bot's has made of the event."""
    is_answer = event.type in (MESSAGE, CARD_ACTION)
    priority = _priority(event, order)
    if order is None:
        return Place("", priority, is_answer)
    if order is False:  # such as a /stop command, which a wait must not swallow
        return Place("", priority, awaitable=not (route and route.gates))
    if order == "thread":
        key = event.thread_id
    elif order == "conversation":
        key = event.conversation
    elif order == "user":
        key = event.actor
    batched_by = route if route and route.handler.batch else None
    line, spans_chats = event.scoped(key or event.chat_id), order not in _WITHIN_A_CHAT
    return Place(line, priority, is_answer, spans_chats and line != "", batched_by)


def _priority(event: Envelope, order: Order) -> Priority:
    if event.is_callback:
        return Priority.PROMPT
    if order is False or event.is_tick:
        return Priority.URGENT
    return Priority.LATER if event.is_timer and order is None else Priority.NORMAL
