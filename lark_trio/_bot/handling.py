"""Which handler gets an event, and running it inside the middleware, on the user's loop."""

from __future__ import annotations

import functools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..filters import Filter
from .event import Event, encode_result

log = logging.getLogger("lark_trio.handlers")

ANY = "*"
Handler = Callable[..., Awaitable[Any]]


@dataclass(frozen=True)
class Route:
    handler: Handler
    filters: tuple[Filter, ...]
    #: Under `on_message`: whether it waits in its chat's line. Otherwise None.
    ordered: bool | None

    async def accepts(self, event: Event) -> bool:
        for condition in self.filters:
            if not await condition(event):
                return False
        return True


class Plan:
    """The routes that an event of one type may take, in order."""

    def __init__(self, routes: list[Route]) -> None:
        self.routes = routes
        #: The first route, if it takes everything.
        self.certain = routes[0] if routes and not routes[0].filters else None
        self.ordered = any(route.ordered for route in routes)
        self.unordered = [route for route in routes if route.ordered is False]


class Router:
    #: Whether callbacks may overtake other events, and what one with no result is answered.
    callbacks_first = True
    empty_result = b"{}"

    def __init__(self) -> None:
        self.middleware: list[Handler] = []
        self.error_hooks: list[Handler] = []
        self._routes: dict[str, list[Route]] = {ANY: []}
        self._plans = {ANY: Plan([])}

    def add(self, types: tuple[str, ...], route: Route) -> None:
        for kind in types:
            for earlier in self._routes.get(kind, ()):
                if not earlier.filters:
                    first, second = _name(earlier.handler), _name(route.handler)
                    raise ValueError(
                        f"{second} can never run: {first} takes every {kind!r} event, and only "
                        f"the first match runs. Give {first} a filter, move it last, or merge them"
                    )
        for kind in types:
            self._routes.setdefault(kind, []).append(route)
        rest = self._routes[ANY]
        self._plans = {
            kind: Plan(routes + ([] if kind == ANY else rest))
            for kind, routes in self._routes.items()
        }

    def plan(self, kind: str) -> Plan:
        plans = self._plans
        return plans.get(kind) or plans[ANY]

    def has_handler(self, kind: str) -> bool:
        return bool(self._routes.get(kind) or self._routes[ANY])

    #: Whether `run` may find a use for a type. A router that learns that only by running differs.
    takes = has_handler

    def advice(self, kind: str) -> str:
        """How to handle a type that nothing handles."""
        return f"add @client.on({kind!r}) over an `async def handler(event)`"

    async def run(self, event: Event) -> bytes | None:
        """The encoded result, or None if no handler matches."""
        plan = self.plan(event.type)
        route = plan.certain
        if route is None or event._has_mentions:
            route = await self._match(plan, event)
            if route is None:
                return None
        if not self.middleware:
            return encode_result(await route.handler(event))
        call = functools.partial(route.handler, event)
        for layer in reversed(self.middleware):
            call = functools.partial(layer, event, call)
        return encode_result(await call())

    async def skips_line(self, event: Event) -> bool:
        """Whether the handler that would get this message is marked unordered."""
        plan = self.plan(event.type)
        if _needs_identity(event):
            await event._context.api.bot()
        for candidate in plan.unordered:
            if await candidate.accepts(event):
                route = await self._match(plan, event)
                return route is not None and route.ordered is False
        return False

    async def report(self, event: Event, error: Exception) -> None:
        for hook in self.error_hooks:
            try:
                await hook(event, error)
            except Exception:
                log.exception("the error hook %s failed on event %r", _name(hook), event.id)

    async def _match(self, plan: Plan, event: Event) -> Route | None:
        for route in plan.routes:
            if (route.filters or route.ordered is not None) and _needs_identity(event):
                await event._context.api.bot()
            if not route.filters or await route.accepts(event):
                return route
        return None


def _needs_identity(event: Event) -> bool:
    """A message with mentions cannot be read until the bot knows its own id."""
    return event._has_mentions and event._context.api._transport.bot is None


def _name(fn: object) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))
