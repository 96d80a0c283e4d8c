"""The decorators, and the mistakes that they refuse at once."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

from . import typed
from ..filters import Filter
from .handling import ANY, Route, Router, log
from .parsing import KNOWN_TYPES

Fn = TypeVar("Fn", bound=Callable[..., Awaitable[Any]])
Hook = TypeVar("Hook", bound=Callable[..., AsyncIterator[Any] | AbstractAsyncContextManager[Any]])
Condition = Callable[[Any], object]


def _is_async(fn: object) -> bool:
    return inspect.iscoroutinefunction(fn) or (
        callable(fn) and inspect.iscoroutinefunction(type(fn).__call__)
    )


def _check_signature(fn: Callable[..., object], *parameters: str) -> None:
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*parameters)
    except TypeError:
        name = getattr(fn, "__name__", "handler")
        raise TypeError(
            f"{name} must take {len(parameters)} argument(s): "
            f"write `async def {name}({', '.join(parameters)})`"
        ) from None


def check_async(fn: Callable[..., object], *parameters: str) -> None:
    if not _is_async(fn):
        name = getattr(fn, "__name__", "handler")
        raise TypeError(
            f"{name} must be a coroutine function: write `async def {name}"
            f"({', '.join(parameters)})`, with no `yield`, and run blocking work in a thread"
        )
    _check_signature(fn, *parameters)


def _check_type(kind: object) -> str:
    if not isinstance(kind, str):
        raise TypeError(
            f'`on` needs an event type: write @client.on("{typed.MESSAGE}"), or @client.on("*") '
            "for all the rest"
        )
    if kind == ANY or kind in KNOWN_TYPES:
        return kind

    def letters(name: str) -> str:
        return re.sub(r"^(register)?p2|[^a-z0-9]", "", re.sub(r"[._\s]", "", name.lower()))

    if kind == "card.action.trigger_v1":
        raise ValueError(f"{kind!r} only comes by webhook: use {typed.CARD_ACTION!r}")
    for known in KNOWN_TYPES:
        if letters(kind) == letters(known):
            raise ValueError(f"no event has the type {kind!r}: write {known!r}")
    if not re.fullmatch(r"[\w.-]+", kind):
        raise ValueError(f'no event has the type {kind!r}: name one type exactly, or use "*"')
    import difflib

    for near in difflib.get_close_matches(kind, KNOWN_TYPES, n=1, cutoff=0.92):
        log.warning("a handler waits for %r: did you mean %r?", kind, near)
    return kind


class Registry:
    """Of the handlers that match an event, the first registered runs, and ``"*"`` comes last."""

    def __init__(self) -> None:
        self._router = Router()
        self._lifespans: list[Callable[[Any], AbstractAsyncContextManager[Any]]] = []

    def on(self, event_type: str, *filters: Condition) -> Callable[[Fn], Fn]:
        """Handle events of one type, concurrently. ``"*"`` gets what no other handler takes."""
        return self._route("on", (_check_type(event_type),), filters)

    def on_message(self, *filters: Condition, ordered: bool = True) -> Callable[[Fn], Fn]:
        """Handle a `Message`. Those of one chat wait for each other, unless ``ordered=False``."""
        return self._route("on_message", (typed.MESSAGE,), filters, bool(ordered))

    def on_card_action(self, *filters: Condition) -> Callable[[Fn], Fn]:
        """Handle a `CardAction`. A returned dict answers it."""
        return self._route("on_card_action", (typed.CARD_ACTION,), filters)

    def on_reaction(self, *filters: Condition) -> Callable[[Fn], Fn]:
        """Handle a `Reaction`, added or removed."""
        return self._route("on_reaction", typed.REACTIONS, filters)

    def on_bot_added(self, *filters: Condition) -> Callable[[Fn], Fn]:
        """Handle a `Membership` when the bot joins a group."""
        return self._route("on_bot_added", (typed.BOT_ADDED,), filters)

    def on_bot_removed(self, *filters: Condition) -> Callable[[Fn], Fn]:
        """Handle a `Membership` when the bot leaves a group."""
        return self._route("on_bot_removed", (typed.BOT_REMOVED,), filters)

    def on_menu(self, *filters: Condition) -> Callable[[Fn], Fn]:
        """Handle a `MenuClick`."""
        return self._route("on_menu", (typed.MENU,), filters)

    def middleware(self, fn: Fn) -> Fn:
        """Wrap every handler in ``async def fn(event, call_next)``. The first is outermost."""
        check_async(fn, "event", "call_next")
        self._router.middleware.append(fn)
        return fn

    def on_error(self, fn: Fn) -> Fn:
        """Call ``async def fn(event, error)`` after each failed run, which stays failed."""
        check_async(fn, "event", "error")
        self._router.error_hooks.append(fn)
        return fn

    def lifespan(self, fn: Hook) -> Hook:
        """Run ``async def fn(client)`` to its ``yield`` before connecting, the rest after stop."""
        if not inspect.isasyncgenfunction(inspect.unwrap(fn)):
            raise TypeError("a lifespan hook is `async def hook(client)` with one `yield` in it")
        _check_signature(inspect.unwrap(fn), "client")
        hook: Any = fn
        self._lifespans.append(asynccontextmanager(fn) if inspect.isasyncgenfunction(fn) else hook)
        return fn

    def _route(
        self,
        decorator: str,
        types: tuple[str, ...],
        conditions: tuple[Condition, ...],
        ordered: bool | None = None,
    ) -> Callable[[Fn], Fn]:
        # A decorator with no parentheses gets its handler in place of a filter.
        bare = (
            f"write @client.{decorator}(...) with parentheses, over an `async def`. "
            "An async filter goes inside filters.Filter(...)"
        )
        if any(_is_async(c) and not isinstance(c, Filter) for c in conditions):
            raise TypeError(bare)
        filters = tuple(c if isinstance(c, Filter) else Filter(c) for c in conditions)

        def register(fn: Fn) -> Fn:
            check_async(fn, "event")
            self._router.add(types, Route(fn, filters, ordered))
            return fn

        return register
