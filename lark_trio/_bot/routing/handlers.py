"""A client's handlers, as the engine sees them. Nothing here runs the user's code, or waits."""

from __future__ import annotations

from msgspec.structs import replace

from ..._journal.effects import digest
from ..._wire.envelope import CARD_ACTION, TIMER, Envelope
from ..events.context import Context, Run
from ..events.typed import make_event
from .cron import Cron
from .handling import Handling
from .places import Place, Priority, place_of, unrouted
from .routes import ANY, Scope


class Handlers:
    #: What a callback with no result is answered.
    empty_result = b"{}"
    #: Whether they get even what `Hearing` would keep from them.
    hears_all = False

    def __init__(self, root: Scope) -> None:
        self._root = root
        self.plan = root.plan

    @property
    def types(self) -> frozenset[str]:
        return self._root.types

    @property
    def has_only_timers(self) -> bool:
        types = self.types
        return bool(types) and all(t.startswith(TIMER) for t in types) and not self.takes(ANY)

    @property
    def version(self) -> str:
        """Differs between versions of a bot that have other handlers."""
        kinds = sorted([*self.types, ANY])
        return digest(
            *(f"{kind} {route.name}" for kind in kinds for route in self.plan(kind).routes)
        )

    def takes(self, kind: str) -> bool:
        """Whether a handler may want events of this type."""
        return bool(self.plan(kind).routes)

    def advice(self, kind: str) -> str:
        """What to do about an event of this type that no handler took. Empty if that is usual."""
        if not kind.startswith(TIMER):
            fix = f"add @client.on({kind!r}) over an `async def handler(event)`"
            return "" if self.takes(kind) else fix
        if self.takes(kind):
            return "a filter turned it away. A router's filters count, unless it let in its setter"
        return f"add @client.on_timer({kind.removeprefix(TIMER)!r}), or unschedule them"

    def schedules(self) -> dict[str, Cron]:
        return {n: cron for scope in self._root.walk() for n, cron in list(scope.schedules.items())}

    def place(self, event: Envelope, handler: str = "") -> Place:
        """`handler` is the name of the one that an earlier run has chosen, if one has."""
        plan = self.plan(event.type)
        route = plan.named(handler) if handler else plan.certain
        if not plan.routes or (handler and route is None):
            return replace(place_of(event, None), priority=Priority.PROMPT)
        if plan.has_conversations and event.type == CARD_ACTION:  # it has to be looked up
            return unrouted(event)
        if route is not None and not callable(route.handler.order):
            return place_of(event, route.handler.order, route)
        return unrouted(event) if plan.special else place_of(event, plan.usual)

    def handling(self, event: Envelope, context: Context, run: Run, handler: str = "") -> Handling:
        return Handling(
            make_event(event, context, run), self.plan(event.type), (self._root,), handler
        )
