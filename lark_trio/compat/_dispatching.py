"""Handing events to an SDK's ``EventDispatcherHandler``."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from .._bot.events.context import Context, Run
from .._bot.events.event import Event
from .._bot.routing.handlers import Handlers
from .._bot.routing.handling import Handling
from .._bot.routing.places import Place, Priority
from .._bot.routing.routes import Plan, Scope
from .._wire.envelope import TIMER, Envelope
from ._exceptions import SDKS

log = logging.getLogger("lark_trio.compat")

OnLoop = Callable[[Callable[[], bytes | None]], Awaitable[bytes | None]]


def _marshal(dispatcher: object, result: object) -> str:
    """By the serialiser of the SDK that the dispatcher comes from."""
    packages = [kind.__module__.partition(".")[0] for kind in type(dispatcher).__mro__]
    for package in (*packages, *SDKS):
        if package in SDKS and (module := sys.modules.get(f"{package}.core.json")):
            return str(module.JSON.marshal(result))
    return json.dumps(result, ensure_ascii=False)


class SdkHandlers(Handlers):
    """No event waits in a line: `on_loop` runs them one at a time, in the order of asking."""

    empty_result = b""
    hears_all = True

    def __init__(self, dispatcher: Callable[[], Any], on_loop: OnLoop) -> None:
        super().__init__(Scope())
        self._dispatcher = dispatcher
        self._on_loop = on_loop

    def takes(self, kind: str) -> bool:
        """Only the dispatcher knows, and it tells by raising."""
        return self._dispatcher() is not None and not kind.startswith(TIMER)

    def advice(self, kind: str) -> str:
        return "register a processor for it on the EventDispatcherHandler"

    def place(self, event: Envelope, handler: str = "") -> Place:
        return Place(priority=Priority.PROMPT if event.is_callback else Priority.NORMAL)

    def handling(self, event: Envelope, context: Context, run: Run, handler: str = "") -> Handling:
        return _SdkHandling(Event(event, context), self)

    async def dispatch(self, payload: bytes) -> bytes | None:
        """The encoded result, or None if the dispatcher has no processor for it."""
        return await self._on_loop(lambda: self._dispatch(payload))

    def _dispatch(self, payload: bytes) -> bytes | None:
        dispatcher = self._dispatcher()
        dispatch = getattr(dispatcher, "_do_without_validation", None)
        try:
            result = (dispatch or dispatcher.do_without_validation)(payload)
        except Exception as error:
            if type(error).__name__ == "EventException" and "processor not found" in str(error):
                return None
            raise
        return b"" if result is None else _marshal(dispatcher, result).encode()


class _SdkHandling(Handling):
    def __init__(self, event: Event, handlers: SdkHandlers) -> None:
        super().__init__(event, Plan([]), ())
        self._handlers = handlers

    async def run(self, earlier: Sequence[Handling] = ()) -> bytes | None:
        return await self._handlers.dispatch(self.event.raw)
