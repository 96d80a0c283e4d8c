"""The server's side of webhooks: an ASGI request's body and answer, on Trio or on asyncio."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any, TypeVar

import trio

from ..._base.settings import MIB
from .exchange import SEND_WAIT, Answer

T = TypeVar("T")
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

#: For a whole body. The platform waits 3 s for the answer.
READ_WAIT = 2.0
#: What all unfinished bodies may hold, beyond the `FREE_BYTES` that each is sure of.
SHARED_BYTES = 64 * MIB
FREE_BYTES = 64 * 1024


class Unread(Exception):
    """A body that was given up, with the status and the words for it."""

    def __init__(self, status: int, words: str) -> None:
        super().__init__(words)
        self.status = status


def headers_of(scope: Message) -> dict[str, str]:
    return {name.decode("latin-1").lower(): v.decode("latin-1") for name, v in scope["headers"]}


class Bodies:
    """Reads bodies within bounds of size and time."""

    def __init__(self) -> None:
        self._shared = 0

    async def read(self, receive: Receive, declared: str, limit: int) -> bytes:
        """`declared` is the ``content-length``. Raises `Unread`."""
        too_large = Unread(413, "the body is over Limits.webhook_bytes or message_bytes")
        if declared.isdecimal() and float(declared) > limit:
            raise too_large
        body, taken = bytearray(), 0

        async def gather() -> bytes:
            nonlocal taken
            while (message := await receive())["type"] == "http.request":
                body.extend(message.get("body", b""))
                more = max(0, len(body) - FREE_BYTES) - taken
                taken, self._shared = taken + more, self._shared + more
                if len(body) > limit:
                    raise too_large
                if more and self._shared > max(SHARED_BYTES, limit):
                    raise Unread(503, "too many large bodies are coming at once")
                if not message.get("more_body"):
                    return bytes(body)
            raise Unread(400, "the body was cut short")

        try:
            return await _within(READ_WAIT, gather)
        except TimeoutError:
            raise Unread(408, f"the body took over {READ_WAIT:g} s") from None
        finally:
            self._shared -= taken


async def respond(send: Send, answer: Answer, unread: Receive | None = None) -> None:
    """With `unread`, what is left of the body is dropped for a moment, and the connection closed.

    A peer that is still sending would otherwise get a reset in place of the answer.
    """
    headers = [
        (b"content-type", b"application/json; charset=utf-8"),
        (b"content-length", b"%d" % len(answer.body)),
        *([(b"connection", b"close")] if unread else []),
        *([(b"allow", b"POST")] if answer.status == 405 else []),
    ]
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    await send({"type": "http.response.body", "body": answer.body, "more_body": bool(unread)})
    if unread is not None:

        async def drop() -> None:
            while (await unread()).get("more_body"):
                pass

        with suppress(TimeoutError):
            await _within(SEND_WAIT, drop)
        await send({"type": "http.response.body"})


async def _within(seconds: float, fn: Callable[[], Awaitable[T]]) -> T:
    if trio.lowlevel.in_trio_task():
        with trio.move_on_after(seconds):
            return await fn()
    else:
        import asyncio

        with suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(fn(), seconds)
    raise TimeoutError
