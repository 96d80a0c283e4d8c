"""A client as an ASGI app."""

from __future__ import annotations

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import trio

from .._base.errors import ConfigError, LarkError, describe
from .._base.host import Host
from .._base.logs import log_failure
from .._base.tasks import open_nursery
from .._sources.webhook.asgi import Bodies, Message, Receive, Send, Unread, headers_of, respond
from .._sources.webhook.complaints import Complaints
from .._sources.webhook.exchange import UNAVAILABLE, Exchange, refusal
from .._sources.webhook.source import Webhook
from . import sources
from .parts import parts_of

log = logging.getLogger("lark_trio.webhook")

_NOT_STARTED = (
    "the bot is not serving webhooks. A mounted app gets no lifespan events, so serve inside "
    "`async with webhook.lifespan():`, as FastAPI(lifespan=webhook.lifespan) does"
)


def _callers_host() -> Host:
    if trio.lowlevel.in_trio_task():
        return Host()
    from .._bridge.host import AsyncioHost

    return AsyncioHost()


@asynccontextmanager
async def running(client: Any) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Have a client of the caller's loop connected inside the block, and stopped after it.

    It gives a function that stops the client and serves it again.
    """

    async def enter_again() -> None:
        await client.__aexit__(None, None, None)
        await client.__aenter__()

    async def start_again() -> None:
        client.stop()
        await client.wait_for("stopped")
        await nursery.start(client.serve)

    if not trio.lowlevel.in_trio_task():
        async with client:
            yield enter_again
        return
    async with open_nursery() as nursery:
        await nursery.start(client.serve)
        yield start_again
        client.stop()


class WebhookApp:
    """What ``client.asgi()`` gives: an ASGI app that takes the platform's POSTs, at any path."""

    def __init__(self, client: object) -> None:
        self._client = client
        self._parts = parts_of(client)
        self._bodies = Bodies()
        self._complaints = Complaints(self._parts.settings.app_id)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Serve inside the block, and stop gracefully after it.

        It is for a framework that passes no lifespan events on, and ignores that one's `app`.
        """
        if type(_callers_host()) is not type(self._parts.host):
            raise ConfigError(
                "this server runs on Trio: make the bot a lark_trio.Client"
                if trio.lowlevel.in_trio_task()
                else "this server runs on asyncio: make the bot a lark_trio.aio.Client, or serve "
                "it with `hypercorn --worker-class trio` or `lark-trio run --webhook`"
            )
        sources.check_webhook(self._parts.settings)
        with self._parts.fed_by(sources.webhook):
            async with running(self._client):
                yield

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """The ASGI entry point."""
        if scope["type"] == "lifespan":
            await self._follow_lifespan(receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif scope["method"] != "POST":
            await respond(send, refusal(405, "this is a webhook, which takes POST"), receive)
        else:
            await self._post(headers_of(scope), receive, send)

    async def _follow_lifespan(self, receive: Receive, send: Send) -> None:
        """A server takes an exception to mean that the app has no lifespan, and serves on."""
        await receive()
        phase = "startup"
        try:
            async with self.lifespan():
                await send({"type": "lifespan.startup.complete"})
                phase = "shutdown"
                await receive()
        except Exception as error:
            app_id = self._parts.settings.app_id or "the bot"
            if isinstance(error, LarkError):
                log.error("%s has stopped: %s", app_id, error)
            else:
                log_failure(log, error, "%s has stopped", app_id)
            await send({"type": f"lifespan.{phase}.failed", "message": describe(error)})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    async def _post(self, headers: dict[str, str], receive: Receive, send: Send) -> None:
        now = trio.current_time if trio.lowlevel.in_trio_task() else time.monotonic
        limits, began = self._parts.settings.limits, now()
        limit = min(limits.webhook_bytes, limits.message_bytes)
        try:
            body = await self._bodies.read(receive, headers.get("content-length", ""), limit)
        except Unread as unread:
            self._complaints.add(str(unread))
            rest = None if unread.status == 400 else receive
            return await respond(send, refusal(unread.status, str(unread)), rest)
        serving = self._parts.serving
        source = serving.source if serving else None
        if not isinstance(source, Webhook):
            if self._parts.source is sources.link and not self._parts.status.ended_with:
                self._complaints.add(_NOT_STARTED, logging.ERROR)
            return await respond(send, UNAVAILABLE)
        ring, answered = _callers_host().alarm()
        exchange = Exchange(headers, body, now() - began, ring)
        try:
            source.submit(exchange)
            await answered()
            await respond(send, exchange.answer)
        finally:
            exchange.finish()
