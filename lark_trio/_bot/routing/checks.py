"""The mistakes in registering that are refused at once, each with its fix."""

from __future__ import annotations

import inspect
import logging
import math
import re
from collections.abc import Callable

from ..._wire.envelope import CARD_ACTION, MESSAGE
from ..events.conditions import Condition, Filter, as_filters
from ..events.typed import KNOWN_TYPES
from ..state.storable import check_seconds
from .routes import ANY, LINES, Order, Retries
from .subscriptions import SCOPE_OF

log = logging.getLogger("lark_trio.handlers")

_TYPES = KNOWN_TYPES.union(SCOPE_OF)


def is_async(fn: object) -> bool:
    return inspect.iscoroutinefunction(fn) or (
        callable(fn) and inspect.iscoroutinefunction(type(fn).__call__)
    )


def check_signature(fn: Callable[..., object], *parameters: str) -> None:
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*parameters)
    except TypeError:
        name = getattr(fn, "__name__", "handler")
        raise TypeError(
            f"{name} must take {len(parameters)} argument(s): "
            f"write `async def {name}({', '.join(parameters)})`"
        ) from None


def check_async(fn: Callable[..., object], *parameters: str) -> None:
    if not is_async(fn):
        name = getattr(fn, "__name__", "handler")
        raise TypeError(
            f"{name} must be a coroutine function: write `async def {name}"
            f"({', '.join(parameters)})`, with no `yield`, and run blocking work in a thread"
        )
    check_signature(fn, *parameters)


def check_type(kind: object) -> str:
    if not isinstance(kind, str):
        raise TypeError(
            f'`on` needs an event type: write @client.on("{MESSAGE}"), or @client.on("*") '
            "for all the rest"
        )
    if kind == ANY or kind in _TYPES:
        return kind

    def letters(name: str) -> str:
        return re.sub(r"^(register)?p2|[^a-z0-9]", "", re.sub(r"[._\s]", "", name.lower()))

    if kind == "card.action.trigger_v1":
        raise ValueError(f"{kind!r} only comes by webhook: use {CARD_ACTION!r}")
    for known in _TYPES:
        if letters(kind) == letters(known):
            raise ValueError(f"no event has the type {kind!r}: write {known!r}")
    if not re.fullmatch(r"[\w.-]+", kind):
        raise ValueError(f'no event has the type {kind!r}: name one type exactly, or use "*"')
    import difflib

    for near in difflib.get_close_matches(kind, _TYPES, n=1, cutoff=0.92):
        log.warning("a handler waits for %r: did you mean %r?", kind, near)
    return kind


def check_filters(conditions: tuple[Condition, ...], fix: str = "") -> tuple[Filter, ...]:
    if any(is_async(c) and not isinstance(c, Filter) for c in conditions):
        raise TypeError(f"{fix}An async filter goes inside filters.Filter(...)")
    return as_filters(conditions)


def check_order(ordered: object) -> Order:
    if isinstance(ordered, str):
        if ordered not in LINES:
            raise ValueError(
                f'ordered={ordered!r} names no line: use "chat", "conversation", "thread", '
                '"user", False, or a function from the event to a key'
            )
        return ordered
    if callable(ordered):
        if is_async(ordered):
            raise TypeError("ordered takes a plain function of the event: leave out `async`")
        check_signature(ordered, "event")
        return ordered
    if not isinstance(ordered, bool):
        raise TypeError(
            'ordered is True, False, "chat", "conversation", "thread", "user" or a function, '
            f"not {ordered!r}"
        )
    return "chat" if ordered else False


def check_retries(attempts: object, retry_for: object) -> Retries:
    if attempts is not None and (type(attempts) is not int or attempts < 1):
        raise ValueError(f"attempts is how many runs an event gets, from 1 up: not {attempts!r}")
    seconds = None if retry_for is None else check_seconds("retry_for", retry_for)
    if seconds is not None and seconds < 0:
        raise ValueError(f"retry_for must be 0 or more seconds, not {retry_for!r}")
    return Retries(attempts, seconds)


def check_batch(batch: object, order: Order) -> float:
    if batch is None:
        return 0
    if isinstance(batch, bool) or not isinstance(batch, int | float) or not 0 <= batch < math.inf:
        raise ValueError(
            f"batch is the pause that ends one, in seconds, such as 0.6: not {batch!r}"
        )
    if batch and order is False:
        raise ValueError("a batch is gathered in a line, and ordered=False has none: drop one")
    return batch
