"""The tree of routers, and for each type of event the routes through it. Nothing here waits."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from ..._wire.envelope import TIMER
from ..._wire.needs import Needs
from ..events.conditions import Filter
from .cron import Cron
from .reach import Reach, Way, check_pair

ANY = "*"
LINES = ("chat", "conversation", "thread", "user")

Function = Callable[..., Awaitable[Any]]
#: One middleware.
Layer = Function
Lifespan = Callable[[Any], AbstractAsyncContextManager[Any]]
#: An event's line: one of `LINES`, a function that names it, or False to go ahead of all lines.
#: None is for neither a line nor priority.
Order = str | Callable[[Any], object] | Literal[False] | None


class Retries(NamedTuple):
    """When a failed event is dead: after so many runs, or so many seconds. None says nothing."""

    attempts: int | None = None
    seconds: float | None = None


@dataclass(frozen=True, eq=False)
class Handler:
    """What one decorator registered."""

    function: Function
    types: tuple[str, ...]
    filters: tuple[Filter, ...]
    order: Order = None
    #: The pause, in seconds, that ends a batch. 0 makes none.
    batch: float = 0
    retries: Retries = Retries()  # noqa: RUF009

    @functools.cached_property
    def name(self) -> str:
        """Its module's name would be "__main__" or not, depending on how the bot is started."""
        return name_in_file(self.function)


@dataclass(frozen=True)
class Route:
    """A handler as a client reaches it."""

    handler: Handler
    #: The client, and each router from there down to the handler.
    scopes: tuple[Scope, ...]
    #: Those of the routers and the handler that have filters, outermost first.
    gates: tuple[Scope | Handler, ...]
    middleware: tuple[Layer, ...]
    #: What a journal knows it by. No other route for the same type has it.
    name: str = ""

    def to_wait(self, filters: Sequence[Any], middleware: Sequence[Layer] | None) -> Route:
        """The way for an answer to a wait of this handler. Its end has nothing to do."""

        async def arrive(event: object) -> None: ...

        handler = Handler(arrive, (), tuple(filters), "chat")
        layers = self.middleware if middleware is None else tuple(middleware)
        return Route(handler, self.scopes, (handler,) if filters else (), layers)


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
        self.has_conversations = "conversation" in lines
        self.special = [r for r in self.routes if r.handler.order != self.usual or r.handler.batch]

    def named(self, name: str) -> Route | None:
        """It may have moved to another file, if no other has its function's name."""
        exact = [route for route in self.routes if route.name == name]
        bare = name.rpartition(".")[2]
        found = exact or [route for route in self.routes if route.name.rpartition(".")[2] == bare]
        return found[0] if len(found) == 1 else None

    def label(self, route: Route) -> str:
        """A lone route needs no name, and so can be renamed."""
        return route.name if len(self.routes) > 1 else ""

    def let_in(self, earlier: Route) -> dict[str, int]:
        """For an event that follows from one that went by `earlier`.

        By each route's label: how many of its scopes have let that one in, and so let this one in.
        """
        depths = {}
        for route in self.routes:
            shared = [a is b for a, b in zip(route.scopes, earlier.scopes, strict=False)]
            depth = shared.index(False) if False in shared else len(shared)
            if any(scope.filters for scope in route.scopes[:depth]):
                depths[self.label(route)] = depth
        return depths


class Scope:
    """All that one client or router has registered."""

    def __init__(self, filters: tuple[Filter, ...] = ()) -> None:
        self.filters = filters
        self.middleware: list[Layer] = []
        self.error_hooks: list[Function] = []
        self.lifespans: list[Lifespan] = []
        #: By the name of the timer that each one sets off.
        self.schedules: dict[str, Cron] = {}
        #: What it needs of the app, beyond what its handlers imply.
        self.declared = Needs()
        self._members: list[Handler | Scope] = []
        #: Those that include it, and its index in each.
        self._parents = WeakKeyDictionary[Scope, int]()
        self._reach = Reach()
        #: Replaced at each change, as the engine may be filling the old one from another thread.
        self._plans: dict[str, Plan] = {}

    @property
    def types(self) -> frozenset[str]:
        """Those that a handler names, here or in all that this includes."""
        return frozenset(way.kind for way in self._reach.ways) - {ANY}

    def plan(self, kind: str) -> Plan:
        if ANY not in (plans := self._plans):
            plans.update(self._make_plans())
        return plans.get(kind) or (_NO_PLAN if kind.startswith(TIMER) else plans[ANY])

    def add(self, member: Handler | Scope) -> None:
        """Changes nothing if it raises."""
        if isinstance(member, Scope):
            if self in member.walk():
                raise ValueError("a router cannot include itself, or a router that includes it")
            if self in member._parents:
                raise ValueError("this router is included here already: include it once")
            ways = member._reach.ways
        else:
            greedy, name = not member.filters, name_of(member.function)
            ways = [Way(kind, (), (), greedy, name) for kind in member.types]
        found = [pair for way in ways for pair in self._seen_from_above(way, len(self._members))]
        for scope, way in found:
            scope._reach.check(way)
        if isinstance(member, Handler):  # whose router may be included in two places
            for (one, first), (other, second) in itertools.product(found, found):
                if one is other and first.is_greedy and first.kind == second.kind:
                    check_pair(first, second)
        for scope, way in found:
            scope._reach.add(way)
        if isinstance(member, Scope):
            member._parents[self] = len(self._members)
        self._members.append(member)
        self.replan()

    def _seen_from_above(self, way: Way, index: int) -> Iterator[tuple[Scope, Way]]:
        """A way from our member at `index`, as each scope from here up has it."""
        gates = (self, *way.gates) if self.filters else way.gates
        yield self, (way := way._replace(position=(index, *way.position), gates=gates))
        for parent, ours in self._parents.items():
            yield from parent._seen_from_above(way, ours)

    def walk(self) -> Iterator[Scope]:
        """This scope, then all that it includes."""
        yield self
        for member in self._members:
            if isinstance(member, Scope):
                yield from member.walk()

    def replan(self) -> None:
        """After a change, here and in all that include this."""
        self._plans = {}
        for parent in self._parents:
            parent.replan()

    def _make_plans(self) -> dict[str, Plan]:
        by_type: dict[str, list[Route]] = {}
        for route in self._routes(()):
            for kind in route.handler.types:
                by_type.setdefault(kind, []).append(route)
        rest = by_type.pop(ANY, [])
        plans = {
            kind: Plan(_with_names(routes if kind.startswith(TIMER) else routes + rest))
            for kind, routes in by_type.items()
        }
        return plans | {ANY: Plan(_with_names(rest))}

    def _routes(self, above: tuple[Scope, ...]) -> Iterator[Route]:
        scopes = (*above, self)
        middleware = tuple(layer for scope in scopes for layer in scope.middleware)
        for member in self._members:
            if isinstance(member, Scope):
                yield from member._routes(scopes)
            else:
                steps: tuple[Scope | Handler, ...] = (*scopes, member)
                yield Route(member, scopes, tuple(s for s in steps if s.filters), middleware)


_NO_PLAN = Plan([])


def _with_names(routes: list[Route]) -> list[Route]:
    """Functions that one factory has made have one name, and are told apart by their order."""
    seen, named = Counter[str](), []
    for route in routes:
        seen[name := route.handler.name] += 1
        named.append(
            dataclasses.replace(route, name=f"{name} {seen[name]}" if seen[name] > 1 else name)
        )
    return named


def name_in_file(fn: Callable[..., object]) -> str:
    file = getattr(getattr(inspect.unwrap(fn), "__code__", None), "co_filename", "")
    return f"{PurePath(file).stem}.{name_of(fn)}"


def name_of(fn: object) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))
