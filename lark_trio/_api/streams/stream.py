"""The writer's side of a stream."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import trio

from ... import cards
from ..._base.errors import LarkError
from ..._base.logs import log_failure
from ..._base.tasks import open_nursery
from ..._content.card_rules import check_card
from ..._content.writing import Image, wire_size
from ..._journal.effects import Effect, Here, digest, here
from ..._journal.replay import Said
from ..._wire.envelope import STOP_FIELD
from .. import uploads
from ..messages import Destination
from ..transport import Transport
from .answer import MAX_ENDING, REASONING, Edit, Item, Options
from .model_events import Reader
from .pump import Pump
from .tasks import Task
from .trail import Trail

log = logging.getLogger("lark_trio.api")

#: Returns, on Trio, once the user has stopped the stream whose button carries this token.
Watch = Callable[[Here, str], Awaitable[None]]
#: For hanging up on a model, and for marking a task, after a cancellation too.
CLEAN_UP_WAIT = 5.0

#: Those of the streams whose blocks the code is inside.
open_pumps = ContextVar[tuple[Pump, ...]]("lark_trio streams", default=())


class Stream:
    """Where a streaming answer is written. A method waits only when the platform is far behind."""

    def __init__(self, pump: Pump, transport: Transport, stopped_at: str | None) -> None:
        """`stopped_at` is the text at which the user has stopped it in an earlier run."""
        #: Whether the stop button or the asker's next message has cancelled the block.
        self.stopped = stopped_at is not None
        self._pump = pump
        self._transport = transport
        self._host = transport.host
        self._stopped_at = stopped_at
        self._chunks: list[str] = []
        self._reader = Reader()

    @property
    def text(self) -> str:
        """The answer's Markdown so far, without reasoning, tasks or the bot's images."""
        return "".join(self._chunks) if self._stopped_at is None else self._stopped_at

    @property
    def message_id(self) -> str | None:
        """The id of the answer's first message, or None until that has been sent."""
        return self._pump.message_id

    async def write(self, chunk: str | Image) -> None:
        """Add Markdown, or upload an `Image` and add that.

        Text waits only while more than 200,000 characters are unsent.
        """
        if isinstance(chunk, Image):
            key = await uploads.upload(self._transport, chunk)
            await self._hand_over(self._pump.inflow.put(f"\n\n![image]({key})\n\n"))
        else:
            await self._say(_text("write", chunk))

    async def relay(self, events: AsyncIterable[Any]) -> None:
        """Write what a model's `events` say, and close them however this ends.

        They are strings, OpenAI chat chunks, Anthropic stream events or AG-UI events, as objects
        or dicts. Reasoning goes to `think`, and each tool call becomes a `task`, by its name
        alone. An error among them raises `ModelError`.
        """
        if not isinstance(events, AsyncIterable):
            raise TypeError(
                f"relay takes an async iterable, not {type(events).__name__}: use the model's "
                "async client with stream=True, and `await` or enter what that gives"
            )
        reader, iterator = self._reader, aiter(events)
        try:
            await self._say(*reader.end_calls("done"))  # the model goes on from their results
            async for event in iterator:
                await self._say(*reader.read(event))
            await self._say(*reader.end_message())
        except BaseException:
            self._note(*reader.end_calls("failed"))
            raise
        finally:
            await self._host.clean_up(functools.partial(_close, iterator, events), CLEAN_UP_WAIT)

    @asynccontextmanager
    async def task(self, title: str) -> AsyncIterator[None]:
        """A line of plain text over the answer: running in the block, and then done or failed.

        The card shows the last 20 lines, of 100 characters each, and keeps them when it is
        finished.
        """
        task = Task(object(), _text("task", title))
        try:
            await self._say(task)
            yield
        except BaseException:
            if self._note(task._replace(state="failed")):
                await self._host.clean_up(functools.partial(self._hand_over, True), CLEAN_UP_WAIT)
            raise
        await self._say(task._replace(state="done"))

    async def replace(self, text: str) -> None:
        """Put this Markdown in place of all that has been written."""
        await self._say(Edit("replace", _text("replace", text)))

    async def status(self, text: str) -> None:
        """Show a line of plain text under the answer, until the next status, text or the end."""
        await self._say(Edit("status", _text("status", text)))

    async def think(self, chunk: str, *, title: str = REASONING) -> None:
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

    async def _say(self, *items: Item) -> None:
        await self._hand_over(sum(map(self._put, items)) > 0)

    def _put(self, item: Item) -> bool:
        is_awaited = self._pump.inflow.put(item)
        if isinstance(item, str):
            self._chunks.append(item)
        elif isinstance(item, Edit) and item.kind == "replace":
            self._chunks = [item.text]
        return is_awaited

    def _note(self, *items: Item) -> bool:
        """On the way out of a block, when the stream may have ended."""
        with suppress(RuntimeError, LarkError):
            return sum(map(self._put, items)) > 0
        return False

    async def _hand_over(self, is_awaited: bool) -> None:
        if is_awaited:
            await self._host.engine(self._pump.inflow.hand_over)
        else:
            await self._host.checkpoint()


async def _close(iterator: object, iterable: object) -> None:
    """An SDK's stream holds the connection, and its iterator is a generator of its own."""
    try:
        await _close_one(iterator)
    finally:
        if iterable is not iterator:
            await _close_one(iterable)


async def _close_one(thing: object) -> None:
    close = getattr(thing, "aclose", None) or getattr(thing, "close", None)
    if close is not None and inspect.isawaitable(closing := close()):
        await closing


def _text(method: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{method} takes a str, not {type(value).__name__}")
    return value


@asynccontextmanager
async def writing(
    transport: Transport, destination: Destination, options: Options, watches: Sequence[Watch] = ()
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
        stream = Stream(pump, transport, trail.stopped_text if trail.is_stopped else None)
        stops = [functools.partial(watch, effect.inner, effect.seed) for watch in watches]
        open_pumps.set((*(outer := open_pumps.get()), pump))
        try:
            async with _beside(stream, trail, stops):
                yield stream
        finally:
            open_pumps.set(outer)
    if (done := pump.finished) and done.ids:
        at.note_said(Said(digest(effect.name, done.digest), "a stream", *done[1:], is_card=True))


@asynccontextmanager
async def _beside(
    stream: Stream, trail: Trail, stops: Sequence[Callable[[], Awaitable[None]]]
) -> AsyncIterator[None]:
    """Run the pump beside the block, which the first of `stops` to return cancels."""
    pump, host, was_stopped = stream._pump, stream._host, stream.stopped
    block, watching = host.cancel_scope(), trio.CancelScope()
    if was_stopped or trail.finished:  # the user has had an answer, and sees none under way
        stops = ()

    async def watch(stop: Callable[[], Awaitable[None]]) -> None:
        await stop()
        if not watching.cancel_called:
            trail.stop(stream.text)
            stream.stopped = True
            block.cancel()
            watching.cancel()

    async def run() -> None:
        async with open_nursery() as nursery:
            nursery.start_soon(pump.run)
            with watching:
                async with open_nursery() as watchers:
                    for stop in stops:
                        watchers.start_soon(watch, stop)

    async def close() -> None:
        watching.cancel()
        if stream.stopped:  # a last chunk may have come on the way out
            trail.stop(stream.text)
        pump.inflow.close()

    failure = None
    try:
        async with host.alongside(run):
            try:
                with block:
                    if was_stopped:
                        block.cancel()
                    yield
                    stream._note(*stream._reader.end_calls("called"))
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
