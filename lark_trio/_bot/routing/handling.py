"""From an event to its handler: which line it waits in, which route takes it, and the call."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._wire.envelope import CARD_ACTION, MESSAGE, TIMER, Envelope
from ..events.context import Context
from ..events.event import Event
from ..events.message import Message
from ..events.replying import Replyable
from ..events.typed import make_event
from .cron import Cron
from .routes import Function, Handler, Order, Plan, Route, Scope


class Priority(enum.IntEnum):
    """Of the events whose turn has come, the lowest gets the next free slot."""

    #: Somebody is waiting for it, so nothing holds it back.
    PROMPT = 0
    URGENT = 1
    NORMAL = 2


class Place(NamedTuple):
    """Where an event waits for its turn."""

    #: Events with the same line run one at a time. An empty one waits for nothing but a slot.
    line: str = ""
    priority: Priority = Priority.NORMAL
    #: Whether a conversation may take it from there.
    awaitable: bool = False
    #: Whether messages of several chats can be in that line.
    spans_chats: bool = False
    #: The handler that takes it in a batch, if one does.
    batched_by: Handler | None = None


class Handlers:
    """A client's handlers, as the engine sees them. These methods run no user code."""

    #: What a callback with no result is answered.
    empty_result = b"{}"

    def __init__(self, root: Scope) -> None:
        self._root = root

    def takes(self, kind: str) -> bool:
        """Whether a handler may want events of this type."""
        return bool(self._root.plan(kind).routes)

    def advice(self, kind: str) -> str:
        """What to do about an event of this type that no handler took. Empty if that is usual."""
        if not kind.startswith(TIMER):
            fix = f"add @client.on({kind!r}) over an `async def handler(event)`"
            return "" if self.takes(kind) else fix
        if self.takes(kind):
            return "a filter turned it away, and its router's filters count too"
        return f"add @client.on_timer({kind.removeprefix(TIMER)!r}), or unschedule them"

    def report_to(self, witness: Function) -> None:
        """Call an error hook before the bot's own, in place of the last one given here."""
        self._root.witness = witness

    def schedules(self) -> dict[str, Cron]:
        return {n: cron for scope in self._root.walk() for n, cron in list(scope.schedules.items())}

    def place(self, event: Envelope) -> Place | None:
        """None if it takes the user's code to tell: see `Handling.sort`."""
        if event.is_callback:
            return Place("", Priority.PROMPT, event.type == CARD_ACTION)
        plan = self._root.plan(event.type)
        if not plan.special:
            return _place(event, plan.usual)
        if plan.certain and not callable(plan.certain.handler.order):
            return _place(event, plan.certain.handler.order, plan.certain)
        return None

    def spans_chats(self, kind: str) -> bool:
        """Whether any of the lines for this type can hold messages of several chats."""
        return self._root.plan(kind).spans_chats

    def handling(self, event: Envelope, context: Context) -> Handling:
        return Handling(make_event(event, context), self._root.plan(event.type), (self._root,))


def _place(event: Envelope, order: Order, route: Route | None = None, key: str = "") -> Place:
    batched_by = route.handler if route and route.handler.batch else None
    if order is None:
        return Place(awaitable=event.type == MESSAGE)
    if order is False:  # such as a /stop command, which a conversation must not swallow
        return Place("", Priority.URGENT, awaitable=not (route and route.gates))
    if order == "thread":
        key = event.thread_id
    elif order == "user":
        key = event.actor
    spans_chats = order not in ("chat", "thread")
    return Place(event.scoped(key or event.chat_id), Priority.NORMAL, True, spans_chats, batched_by)


class Handling:
    """One run's way through filters and middleware. Its coroutines run on the user's loop."""

    def __init__(self, event: Event, plan: Plan, scopes: tuple[Scope, ...]) -> None:
        self.event = event
        #: Whether the middleware let it through to the handler.
        self.reached = False
        self._plan = plan
        #: The routers whose code is being run, for their error hooks.
        self._scopes = self._outermost = scopes
        #: For each gate tested so far, whether it opened and the pattern's match that it left.
        self._verdicts: dict[Scope | Handler, tuple[bool, re.Match[str] | None]] = {}
        self._sort_failure: BaseException | None = None

    @classmethod
    def of_wait(cls, event: Envelope, context: Context, route: Route) -> Handling:
        return cls(make_event(event, context), Plan([route]), route.scopes)

    @property
    def error_hooks(self) -> list[Function]:
        """Those that cover the code that has just failed, innermost router first."""
        witnesses = [scope.witness for scope in self._scopes if scope.witness]
        return witnesses + [hook for scope in reversed(self._scopes) for hook in scope.error_hooks]

    def note_history(self, ran_before: bool) -> None:
        """For an event in a durable inbox, which knows."""
        if isinstance(self.event, Replyable):
            self.event._ran_before = ran_before

    def again(self) -> Handling:
        """For the next run, with an event that no run has touched.

        Filters are tested anew, except that a batch stays with the handler that it was made for.
        """
        envelope, context = self.event._envelope, self.event._context
        envelope.shrink()
        fresh = Handling(make_event(envelope, context), self._plan, self._outermost)
        if any(route.handler.batch and self._has_accepted(route) for route in self._plan.special):
            fresh._verdicts = self._verdicts
        return fresh

    async def sort(self) -> Place:
        """Find a message's line, testing no filter that makes no difference to that."""
        envelope = self.event._envelope
        for candidate in self._plan.special:
            if await self._accepts(candidate) and (route := await self._match()):
                order = route.handler.order
                key = order(self.event) if callable(order) else None
                name = "" if key is None else key if type(key) is str else repr(key)
                return _place(envelope, order, route, name)
        return _place(envelope, self._plan.usual)

    def unsorted(self, error: BaseException) -> Place:
        """The place of a message whose `sort` failed. At its turn there, `run` raises `error`."""
        self._sort_failure = error
        return _place(self.event._envelope, self._plan.usual or "chat")

    async def run(self, earlier: Sequence[Event] = ()) -> bytes | None:
        """The encoded result, or None if no handler matches. `earlier` is the rest of a batch."""
        if self._sort_failure is not None:
            raise self._sort_failure
        event, route = self.event, self._plan.certain
        if route is None or event._envelope.has_mentions:
            route = await self._match()
            if route is None:
                return None
        self._scopes = route.scopes
        if earlier and isinstance(event, Message):
            event.batch = (*(e for e in earlier if isinstance(e, Message)), event)
            for message in earlier:
                await _identify(message)
        for each in (*earlier, event):
            each._scopes, each._passed = route.scopes, route.middleware
        self.reached = not route.middleware
        call = self._call(route, 0) if route.middleware else route.handler.function(event)
        return event._encode(await call)

    async def _call(self, route: Route, depth: int) -> Any:
        """The middleware from `depth` on, and the handler inside it."""
        event, outside = self.event, self.event._passed
        event._passed = route.middleware[:depth]  # what the answer to a wait from here must pass
        try:
            if depth < len(route.middleware):
                call_next = functools.partial(self._call, route, depth + 1)
                return await route.middleware[depth](event, call_next)
            self.reached = True
            return await route.handler.function(event)
        finally:
            event._passed = outside

    async def _match(self) -> Route | None:
        for route in self._plan.routes:
            if await self._accepts(route):
                return route
        return None

    def _has_accepted(self, route: Route) -> bool:
        return all(self._verdicts.get(gate, (False, None))[0] for gate in route.gates)

    async def _accepts(self, route: Route) -> bool:
        """Tests each gate once, however many routes lead through it and however often asked."""
        event, match = self.event, None
        self._scopes = route.scopes
        if event._envelope.has_mentions and (route.gates or route.handler.order is not None):
            await _identify(event)
        for gate in route.gates:
            if gate not in self._verdicts:
                inside = route.scopes.index(gate) + 1 if isinstance(gate, Scope) else None
                self._scopes = route.scopes[:inside]
                self._verdicts[gate] = await self._test(gate, match)
            opened, match = self._verdicts[gate]
            if not opened:
                return False
        self._scopes = route.scopes
        if isinstance(event, Message):
            event.match = match
        return True

    async def _test(
        self, gate: Scope | Handler, match: re.Match[str] | None
    ) -> tuple[bool, re.Match[str] | None]:
        event = self.event
        if isinstance(event, Message):
            event.match = match
        for condition in gate.filters:
            if not await condition(event):
                return False, None
        return True, getattr(event, "match", None)


async def _identify(event: Event) -> None:
    """A message with mentions cannot be read until the bot knows its own id."""
    if event._envelope.has_mentions and event._context.transport.bot is None:
        await event._context.api.bot()
