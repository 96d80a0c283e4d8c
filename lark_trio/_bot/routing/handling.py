"""One run's way through filters and middleware to its handler. All of it is on the user's loop."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from ..._base.errors import DoNotRetry
from ..._base.json import Object, as_object
from ..._journal.effects import here
from ..._wire.envelope import CARD_ACTION
from ..events import belonging
from ..events.context import passed
from ..events.event import Event
from ..events.message import Message
from .places import Place, place_of
from .routes import Function, Handler, Order, Plan, Route, Scope

#: The names of records: the route that was chosen, its pattern's match, and that the middleware
#: let the event through.
HANDLER, _MATCH, _REACHED = "handler", "match", "reached"


class HandlerGone(DoNotRetry):
    """Another version of the bot may still have it."""


class Handling:
    def __init__(
        self, event: Event, plan: Plan, scopes: tuple[Scope, ...], named: str = ""
    ) -> None:
        """If an earlier run has `named` its handler, no filter has a say."""
        self.event = event
        #: Once it is known.
        self.route: Route | None = None
        #: Whether the middleware let it through to the handler.
        self.reached = False
        self._plan = plan
        self.named = named
        #: The routers whose code is being run, for their error hooks.
        self._scopes = scopes
        #: For each gate tested so far, whether it opened and the pattern's match that it left.
        self._verdicts: dict[Scope | Handler, tuple[bool, re.Match[str] | None]] = {}
        #: Of a click: those on its card, once they are read.
        self._notes: Object | None = None

    @property
    def error_hooks(self) -> list[Function]:
        """Those that cover the code that has just failed, innermost router first."""
        return [hook for scope in reversed(self._scopes) for hook in scope.error_hooks]

    def join(self, first: Handling) -> None:
        """Its event is in a batch, and so belongs to the run of that batch's first."""
        self.event._context = first.event._context

    async def find_place(self) -> Place:
        """Find the event's line, testing no filter that makes no difference to that."""
        envelope = self.event._envelope
        if envelope.type == CARD_ACTION:
            await self._card_notes()
        with here().inside("filters").entered():
            for candidate in self._plan.special:
                if (self.named or await self._accepts(candidate)) and (
                    route := await self._match()
                ):
                    order = route.handler.order
                    key = order(self.event) if callable(order) else None
                    name = "" if key is None else key if type(key) is str else repr(key)
                    return await self._place(order, route, name)
        return await self._place(self._plan.usual)

    async def _place(self, order: Order, route: Route | None = None, key: str = "") -> Place:
        envelope = self.event._envelope
        if order == "conversation" and envelope.type == CARD_ACTION and not envelope.conversation:
            await belonging.ask_platform(self.event)
        return place_of(envelope, order, route, key)

    async def _card_notes(self) -> Object:
        if self._notes is None:
            envelope, context = self.event._envelope, self.event._context
            values = context.transport.values
            self._notes = await context.host.engine(belonging.read_notes, values, envelope)
        return self._notes

    async def run(self, earlier: Sequence[Handling] = ()) -> bytes | None:
        """The encoded result, or None if no handler matches. `earlier` is the rest of a batch."""
        event, route, at = self.event, self._plan.certain, here()
        if event.type == CARD_ACTION and self._plan.routes:
            await self._card_notes()
        if route is None or self.named or event._envelope.has_mentions or earlier:
            with at.inside("filters").entered():
                for handling in earlier:
                    await handling._match()
                route = await self._match()
            if route is None:
                return None
        self.route, self._scopes = route, route.scopes
        if earlier and isinstance(event, Message):
            event.batch = (*(h.event for h in earlier if isinstance(h.event, Message)), event)
        if not at.prefix and not at.replay.reach(HANDLER):
            at.replay.ride(HANDLER, "", route.name.encode())
        if isinstance(event, Message) and route.gates and not at.prefix:
            _keep_match(event)
        if not route.middleware:
            self.reached = True
            result = await route.handler.function(event)
        else:
            result = await self._call(route, 0)
            if not self.reached and at.replay.reach(at.prefix + _REACHED):
                raise DoNotRetry("middleware has turned away a run that it had let through before")
        return b"" if result is None else await event._conclude(result)

    async def _call(self, route: Route, depth: int) -> Any:
        """The middleware from `depth` on, and the handler inside it."""
        outside = passed.set(route.middleware[:depth])
        try:
            if depth < len(route.middleware):
                call_next = functools.partial(self._call, route, depth + 1)
                return await route.middleware[depth](self.event, call_next)
            self.reached = True
            if not (at := here()).prefix and not at.replay.reach(_REACHED):
                at.replay.ride(_REACHED, "", b"")
            return await route.handler.function(self.event)
        finally:
            passed.reset(outside)

    async def _match(self) -> Route | None:
        if not self.named:
            for route in self._plan.routes:
                if await self._accepts(route):
                    return route
            return None
        if (named := self._plan.named(self.named)) is None:
            raise HandlerGone(
                f"its handler {self.named} is gone: bring that back and `lark-trio inbox retry` it"
            )
        await self._accepts(named)  # for what the filters fetch or note, whatever they say
        self._scopes = named.scopes
        return named

    async def _accepts(self, route: Route) -> bool:
        """Tests each gate once, however many routes lead through it and however often asked."""
        event, match = self.event, None
        self._scopes = route.scopes
        # A message with mentions cannot be read until the bot knows its own id.
        is_read = route.gates or route.handler.order is not None
        if event._envelope.has_mentions and is_read and event._context.transport.bot is None:
            await event.api.bot()
        for gate in route.gates:
            depth = route.scopes.index(gate) + 1 if isinstance(gate, Scope) else None
            if gate not in self._verdicts:
                self._scopes = route.scopes[:depth]
                self._verdicts[gate] = await self._test(gate, match)
            opened, match = self._verdicts[gate]
            if not (opened or self.named or (depth and depth <= await self._depth_let_in(route))):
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

    async def _depth_let_in(self, route: Route) -> int:
        """A timer follows from an earlier event, as does a click on the card that answered it."""
        envelope = self.event._envelope
        notes = envelope.body if envelope.is_timer else {}
        if envelope.type == CARD_ACTION:
            notes = await self._card_notes()
            notes = notes if notes.get("user") == envelope.actor else {}
        return int(as_object(notes.get("let_in")).get(self._plan.label(route), 0))


def _keep_match(message: Message) -> None:
    """A filter that comes before the pattern, such as `max_age`, may keep a replay from it."""
    replay = here().replay
    if record := replay.reach(_MATCH):
        pattern, flags, text, start = msgspec.json.decode(record.result)
        message.match = message.match or re.compile(pattern, flags).search(text, start)
    elif found := message.match:
        parts = found.re.pattern, found.re.flags, found.string, found.start()
        replay.ride(_MATCH, "", msgspec.json.encode(parts))
