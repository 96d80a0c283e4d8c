"""What blocking calls give, where that has calls of its own."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

import trio

from .._api import sending
from .._api.marking import Users
from .._api.streams import stream
from .._api.streams.answer import REASONING
from .._bridge.blocking import Blocking
from .._content.writing import Content, Image


class SentMessage:
    """`lark_trio.SentMessage` with blocking calls."""

    def __init__(self, sent: sending.SentMessage, blocking: Blocking) -> None:
        #: Its id: of several `parts`, the first.
        self.message_id = sent.message_id
        #: The chat that it went to.
        self.chat_id = sent.chat_id
        #: The ids of all the messages that it went as, in order.
        self.parts = sent.parts
        self._sent, self._blocking = sent, blocking

    def __repr__(self) -> str:
        return repr(self._sent)

    def edit(self, content: Content, *, timeout: float | None = None) -> None:
        """Replace the text, or the card."""
        self._blocking.call(lambda: self._sent.edit(content), timeout)

    def recall(self, *, timeout: float | None = None) -> None:
        """Take it back."""
        self._blocking.call(self._sent.recall, timeout)

    def pin(self, *, timeout: float | None = None) -> None:
        """Pin it in its chat."""
        self._blocking.call(self._sent.pin, timeout)

    def buzz(self, users: Users, *, idempotent: bool = False, timeout: float | None = None) -> None:
        """Make it urgent for these members of its chat."""
        users = listed(users)
        self._blocking.call(lambda: self._sent.buzz(users, idempotent=idempotent), timeout)

    def forward(
        self,
        to: str,
        *,
        id_type: str | None = None,
        key: str | None = None,
        timeout: float | None = None,
    ) -> SentMessage:
        """Forward it, and return the copy."""
        copy = self._blocking.call(
            lambda: self._sent.forward(to, id_type=id_type, key=key), timeout
        )
        return SentMessage(copy, self._blocking)


@dataclass(frozen=True)
class BroadcastResult:
    """What became of a broadcast for one recipient: a `message` or an `error`."""

    #: The recipient's id or address.
    to: str
    #: What they were sent.
    message: SentMessage | None
    #: Why they were not.
    error: Exception | None


class Stream:
    """`lark_trio.Stream` with blocking calls, which have the `Api`'s timeout."""

    def __init__(self, inner: stream.Stream, blocking: Blocking) -> None:
        self._stream, self._blocking = inner, blocking

    @property
    def text(self) -> str:
        """The answer's Markdown so far."""
        return self._stream.text

    @property
    def message_id(self) -> str | None:
        """The id of the answer's first message, or None until that has been sent."""
        return self._stream.message_id

    def write(self, chunk: str | Image) -> None:
        """Add Markdown or an image."""
        self._blocking.call(lambda: self._stream.write(chunk), None)

    def relay(self, events: Iterable[Any]) -> None:
        """Write what a model's blocking `events` say, and close them. It has no timeout."""
        iterator, end = iter(events), object()

        def take() -> object:
            return next(iterator, end)

        async def taken() -> AsyncIterator[object]:
            while (event := await trio.to_thread.run_sync(take, abandon_on_cancel=True)) is not end:
                yield event

        try:
            self._blocking.call(lambda: self._stream.relay(taken()), math.inf)
        finally:
            with suppress(ValueError):  # after Ctrl-C, a generator may still be running
                getattr(events, "close", lambda: None)()

    def task(self, title: str) -> AbstractContextManager[None]:
        """A line of plain text over the answer: running in the block, and then done or failed."""
        return self._blocking.entered(self._stream.task(title), None)

    def replace(self, text: str) -> None:
        """Put this Markdown in place of all that has been written."""
        self._blocking.call(lambda: self._stream.replace(text), None)

    def status(self, text: str) -> None:
        """Show a line of plain text under the answer."""
        self._blocking.call(lambda: self._stream.status(text), None)

    def think(self, chunk: str, *, title: str = REASONING) -> None:
        """Add plain text to a folded panel over the answer."""
        self._blocking.call(lambda: self._stream.think(chunk, title=title), None)

    def end_with(self, *elements: dict[str, Any] | str) -> None:
        """Put card elements under the answer once it is finished."""
        self._blocking.call(lambda: self._stream.end_with(*elements), None)


def listed(users: Users) -> Users:
    """On the caller's thread, as going through them may query a database."""
    return users if isinstance(users, str) or not isinstance(users, Iterable) else list(users)
