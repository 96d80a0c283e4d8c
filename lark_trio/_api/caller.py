"""API calls as they are made from the user's loop, and carried out on Trio."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from .._base.host import Host
from .._base.json import as_text
from .._content.writing import Content
from . import messages
from .messages import Destination
from .streams.answer import Options
from .streams.live_card import Handles
from .streams.pump import Origin, Pump
from .streams.stream import Pressed, Stream, writing
from .transport import Transport

T = TypeVar("T")


class Caller:
    """What `Api` and the typed events are made of. A `seed` tells the platform a repeat."""

    def __init__(self, transport: Transport, host: Host, cards: Handles | None = None) -> None:
        self.transport = transport
        self.host = host
        self._cards = cards or Handles()

    def through(self, view: Transport) -> Caller:
        return Caller(view, self.host, self._cards)

    async def run(self, fn: Callable[..., Awaitable[T]], *args: object) -> T:
        async def in_session() -> T:
            await self.transport.acquire()
            try:
                return await fn(*args)
            finally:
                await self.transport.release()

        return await self.host.engine(in_session)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with self.host.held():
            acquired = False

            async def acquire() -> None:
                nonlocal acquired
                await self.transport.acquire()
                acquired = True  # even if the caller was cancelled meanwhile

            try:
                await self.host.engine(acquire)
                yield
            finally:
                if acquired:
                    await self.host.engine(self.transport.release)

    async def post(self, destination: Destination, content: Content, seed: str) -> SentMessage:
        sent = await self.run(messages.post, self.transport, destination, content, seed)
        ids = tuple(as_text(message.get("message_id")) for message in sent)
        return SentMessage(ids[0], as_text(sent[0].get("chat_id")), ids, self)

    @asynccontextmanager
    async def stream(
        self,
        destination: Destination,
        origin: Origin,
        options: Options,
        pressed: Pressed | None = None,
    ) -> AsyncIterator[Stream]:
        pump = Pump(self.transport, self._cards, destination, origin, options)
        async with self.open(), writing(pump, self.host, pressed) as stream:
            yield stream

    async def edit(self, message_id: str, content: Content) -> None:
        await self.run(messages.edit, self.transport, message_id, content)

    async def recall(self, message_id: str) -> None:
        await self.run(messages.recall, self.transport, message_id)


@dataclass(frozen=True)
class SentMessage:
    """A message of the bot's. Long text goes as several: `message_id` is the first of `parts`."""

    #: Its id. Empty if the platform took it for a repeat, and gave none.
    message_id: str
    #: The chat that it went to.
    chat_id: str
    #: The ids of all the messages that it went as, in order.
    parts: tuple[str, ...]
    _caller: Caller = field(repr=False, compare=False)

    async def edit(self, content: Content) -> None:
        """Replace the text, or the card. Of several `parts`, it changes only the first."""
        await self._caller.edit(self.message_id, content)

    async def recall(self) -> None:
        """Take back all of its `parts`."""
        for part in self.parts:
            await self._caller.recall(part)
