"""The writer's side of a stream."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import trio

from ... import cards
from ..._base.host import Host
from ..._base.logs import log_failure
from ..._base.tasks import open_nursery
from ..._content.card_rules import check_card
from ..._content.writing import wire_size
from ..._journal.effects import Effect, Here, digest, here
from ..._journal.replay import Said
from ..._wire.envelope import STOP_FIELD
from ..messages import Destination
from ..transport import Transport
from .answer import MAX_ENDING, Edit, Options
from .inflow import Inflow
from .pump import Pump
from .trail import Trail

log = logging.getLogger("lark_trio.api")

#: Returns, on Trio, once the stop button that carries this token is pressed.
Pressed = Callable[[Here, str], Awaitable[None]]

#: Those of the streams whose blocks the code is inside.
open_pumps = ContextVar[tuple[Pump, ...]]("lark_trio streams", default=())


class Stream:
    """Where a streaming answer is written. A method waits only when the platform is far behind."""

    def __init__(self, inflow: Inflow, host: Host) -> None:
        #: Whether the stop button has cancelled the block.
        self.stopped = False
        self._inflow = inflow
        self._host = host

    async def write(self, chunk: str) -> None:
        """Add Markdown."""
        await self._say(_text("write", chunk))

    async def replace(self, text: str) -> None:
        """Put this Markdown in place of all that has been written."""
        await self._say(Edit("replace", _text("replace", text)))

    async def status(self, text: str) -> None:
        """Show a line of plain text under the answer, until the next status, text or the end."""
        await self._say(Edit("status", _text("status", text)))

    async def think(self, chunk: str, *, title: str = "Reasoning") -> None:
        """Add plain text to a folded panel over the answer. It shows the last 1,500 characters."""
        await self._say(Edit("think", _text("think", chunk), _text("think's title", title)))

    async def end_with(self, *elements: dict[str, Any] | str) -> None:
        """Put card elements, such as buttons or a footer, under the answer once it is finished."""
        card = cards.card(*elements)
        check_card(card)
        if wire_size(card) > MAX_ENDING:
            raise ValueError(
                f"an answer can end with {MAX_ENDING // 1000} KB of elements at most: send these "
                "as a card of their own"
            )
        await self._say(Edit("end_with", elements=tuple(card["body"]["elements"])))

    async def _say(self, item: str | Edit) -> None:
        if self._inflow.put(item):
            await self._host.engine(self._inflow.hand_over)
        else:
            await self._host.checkpoint()


def _text(method: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{method} takes a str, not {type(value).__name__}")
    return value


@asynccontextmanager
async def writing(
    transport: Transport, destination: Destination, options: Options, pressed: Pressed | None = None
) -> AsyncIterator[Stream]:
    """A stream's block, as its run's journal knows it."""
    at = here()

    async def begin() -> tuple[Effect, Trail]:
        effect = at.effect(f"stream {digest(transport.speaker, destination.name)}")
        if effect.found is None:
            at.replay.check_room()
        return effect, Trail(at, effect)

    async with transport.held():
        effect, trail = await transport.host.engine(begin)
        button = dataclasses.replace(options, stop_value={STOP_FIELD: effect.seed})
        pump = Pump(transport, destination, button, trail)
        watch = pressed and functools.partial(pressed, effect.inner, effect.seed)
        open_pumps.set((*(outer := open_pumps.get()), pump))
        try:
            async with _beside(pump, trail, transport.host, watch) as stream:
                yield stream
        finally:
            open_pumps.set(outer)
    if (done := pump.finished) and done.ids:
        at.note_said(Said(digest(effect.name, done.digest), "a stream", *done[1:], is_card=True))


@asynccontextmanager
async def _beside(
    pump: Pump, trail: Trail, host: Host, pressed: Callable[[], Awaitable[None]] | None
) -> AsyncIterator[Stream]:
    """Run `pump` beside the block, which a press of the stop button cancels."""
    stream, block, watching = Stream(pump.inflow, host), host.cancel_scope(), trio.CancelScope()
    was_stopped = trail.is_stopped

    async def run() -> None:
        async with open_nursery() as nursery:
            nursery.start_soon(pump.run)
            if pressed is not None and not was_stopped:
                with watching:
                    await pressed()
                    trail.stop()
                    stream.stopped = True
                    block.cancel()

    async def close() -> None:
        watching.cancel()
        pump.inflow.close()

    failure = None
    try:
        async with host.alongside(run):
            try:
                with block:
                    if was_stopped:
                        stream.stopped = True
                        block.cancel()
                    yield stream
                pump.is_whole = True
            except Exception as error:
                failure = error  # held back, so that the pump finishes with no hurry
            await host.engine(close)
    # Trio raises its cancellation again at the next checkpoint. asyncio's must pass.
    except (Exception, trio.Cancelled):
        if failure is None:
            raise
    except BaseException:
        if failure is not None:
            log_failure(log, failure, "a stream's block failed, and was then cancelled")
        raise
    if failure is not None:
        raise failure
