"""The tree of routers, and for each type of event the routes through it. Nothing here waits."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakSet

from ..._wire.needs import Needs
from .cron import Cron
from .filter import Filter

ANY = "*"
LINES = ("chat", "thread", "user")

Function = Callable[..., Awaitable[Any]]
#: One middleware.
Layer = Function
Lifespan = Callable[[Any], AbstractAsyncContextManager[Any]]
#: A message's line: one of `LINES`, a function that names it, or False to go ahead of all lines.
#: None is for handlers other than `on_message`'s, which have neither a line nor priority.
Order = str | Callable[[Any], object] | Literal[False] | None


@dataclass(frozen=True, eq=False)
class Handler:
    """What one decorator registered."""

    function: Function
    types: tuple[str, ...]
    filters: tuple[Filter, ...]
    order: Order = None
    #: The pause, in seconds, that ends a batch. 0 makes none.
    batch: float = 0


@dataclass(frozen=True)
class Route:
    """A handler as a client reaches it."""

    handler: Handler
    #: The client, and each router from there down to the handler.
    scopes: tuple[Scope, ...]
    #: Those of the routers and the handler that have filters, outermost first.
    gates: tuple[Scope | Handler, ...]
    middleware: tuple[Layer, ...]

    @classmethod
    def of_wait(
        cls, filters: tuple[Filter, ...], scopes: tuple[Scope, ...], middleware: tuple[Layer, ...]
    ) -> Route:
        """The way to a handler that is running already, so that its end has nothing to do."""

        async def arrive(event: object) -> None: ...

        handler = Handler(arrive, (), filters, "chat")
        return cls(handler, scopes, (handler,) if filters else (), middleware)


class Plan:
    """The routes that an event of one type may take. The first that accepts it gets it."""

    def __init__(self, routes: list[Route]) -> None:
        last = next((n for n, route in enumerate(routes) if not route.gates), len(routes))
        self.routes = routes[: last + 1]
        #: The first route, if it takes everything.
        self.certain = routes[0] if routes and not last else None
        lines = [route.handler.order for route in self.routes if route.handler.order in LINES]
        #: Where a message waits unless a special route takes it. The filters of the other routes
        #: are tested at its turn there, so they see what the messages before it have done.
        self.usual: Order = "chat" if "chat" in lines else lines[-1] if lines else None
        self.spans_chats = any(
            r.handler.order == "user" or callable(r.handler.order) for r in self.routes
        )
        self.special = [r for r in self.routes if r.handler.order != self.usual or r.handler.batch]


class Scope:
    """All that one client or router has registered."""

    def __init__(self, filters: tuple[Filter, ...] = ()) -> None:
        self.filters = filters
        self.middleware: list[Layer] = []
        self.error_hooks: list[Function] = []
        #: On a client's own scope: an error hook that runs before all others.
        self.witness: Function | None = None
        self.lifespans: list[Lifespan] = []
        #: By the name of the timer that each one sets off.
        self.schedules: dict[str, Cron] = {}
        #: What it needs of the app, beyond what its handlers imply.
        self.declared = Needs()
        self._members: list[Handler | Scope] = []
        self._parents: WeakSet[Scope] = WeakSet()
        #: Replaced whole, as the engine may be reading it from another thread.
        self._plans = {ANY: Plan([])}

    @property
    def types(self) -> frozenset[str]:
        """Those that a handler names, here or in all that this includes."""
        return frozenset(self._plans) - {ANY}

    def plan(self, kind: str) -> Plan:
        plans = self._plans
        return plans.get(kind) or plans[ANY]

    def add(self, member: Handler | Scope) -> None:
        """Changes nothing if it raises."""
        if isinstance(member, Scope):
            if self in member.walk():
                raise ValueError("a router cannot include itself, or a router that includes it")
            if member in self._members:
                raise ValueError("this router is included here already: include it once")
        self._members.append(member)
        try:
            self.replan()
        except ValueError:
            self._members.pop()
            self.replan()
            raise
        if isinstance(member, Scope):
            member._parents.add(self)

    def walk(self) -> Iterator[Scope]:
        """This scope, then all that it includes."""
        yield self
        for member in self._members:
            if isinstance(member, Scope):
                yield from member.walk()

    def replan(self) -> None:
        """After a change, here and in all that include this."""
        by_type: dict[str, list[Route]] = {ANY: []}
        for route in self._routes(()):
            for kind in route.handler.types:
                by_type.setdefault(kind, []).append(route)
        for kind, routes in by_type.items():
            _check_reachable(kind, routes)
        self._plans = {
            kind: Plan(routes + ([] if kind == ANY else by_type[ANY]))
            for kind, routes in by_type.items()
        }
        for parent in self._parents:
            parent.replan()

    def _routes(self, above: tuple[Scope, ...]) -> Iterator[Route]:
        scopes = (*above, self)
        middleware = tuple(layer for scope in scopes for layer in scope.middleware)
        for member in self._members:
            if isinstance(member, Scope):
                yield from member._routes(scopes)
            else:
                steps: tuple[Scope | Handler, ...] = (*scopes, member)
                yield Route(member, scopes, tuple(s for s in steps if s.filters), middleware)


def _check_reachable(kind: str, routes: list[Route]) -> None:
    greedy: list[Route] = []
    for route in routes:
        for earlier in greedy:
            if set(earlier.gates) <= set(route.gates):
                first, second = name_of(earlier.handler.function), name_of(route.handler.function)
                raise ValueError(
                    f"{second} can never run: {first} takes every {kind!r} event, and only "
                    f"the first match runs. Give {first} a filter, move it last, or merge them"
                )
        if not route.handler.filters:
            greedy.append(route)


def name_of(fn: object) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))
