"""What the bot says, as the user's code asks for it."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from .._base.json import as_text
from .._content.writing import Content
from . import messages
from .messages import Destination
from .streams.answer import Options
from .streams.pump import Origin, Pump
from .streams.stream import Pressed, Stream, writing
from .transport import Transport


async def post(
    transport: Transport, destination: Destination, content: Content, seed: str
) -> SentMessage:
    sent = await transport.run(messages.post, transport, destination, content, seed)
    ids = tuple(as_text(message.get("message_id")) for message in sent)
    return SentMessage(ids[0], as_text(sent[0].get("chat_id")), ids, transport)


@asynccontextmanager
async def stream(
    transport: Transport,
    destination: Destination,
    origin: Origin,
    options: Options,
    pressed: Pressed | None = None,
) -> AsyncIterator[Stream]:
    pump = Pump(transport, transport.cards, destination, origin, options)
    async with transport.held(), writing(pump, transport.host, pressed) as stream:
        yield stream


async def edit(transport: Transport, message_id: str, content: Content) -> None:
    await transport.run(messages.edit, transport, message_id, content)


async def recall(transport: Transport, message_id: str) -> None:
    await transport.run(messages.recall, transport, message_id)


@dataclass(frozen=True)
class SentMessage:
    """A message of the bot's. Long text goes as several: `message_id` is the first of `parts`."""

    #: Its id. Empty if the platform took it for a repeat, and gave none.
    message_id: str
    #: The chat that it went to.
    chat_id: str
    #: The ids of all the messages that it went as, in order.
    parts: tuple[str, ...]
    _transport: Transport = field(repr=False, compare=False)
    _discarded: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    async def edit(self, content: Content) -> None:
        """Replace the text, or the card. Of several `parts`, the later ones are recalled."""
        await edit(self._transport, self.message_id, content)
        await self._discard_later_parts()

    async def recall(self) -> None:
        """Take back all of its `parts`."""
        await self._discard_later_parts()
        await recall(self._transport, self.message_id)

    async def _discard_later_parts(self) -> None:
        for part in self.parts[1:]:
            if part not in self._discarded:
                await self._transport.run(messages.discard, self._transport, part)
                self._discarded.add(part)
