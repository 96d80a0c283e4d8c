"""Hypercorn on listeners of ours, so that one connection's failure or idleness is its own."""

from __future__ import annotations

import logging
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import trio

from ..._base.errors import ConfigError
from ..._base.tasks import open_nursery
from .asgi import App, Message, Receive, Send, respond
from .exchange import refusal

try:
    from hypercorn.config import Config
    from hypercorn.trio.tcp_server import TCPServer
    from hypercorn.trio.worker_context import WorkerContext
    from hypercorn.typing import ConnectionState
except ModuleNotFoundError:
    raise ConfigError("webhooks need Hypercorn: pip install 'lark-trio[webhook]'") from None

log = logging.getLogger("lark_trio.webhook")

#: Connections that wait for no answer of ours. A further one closes the oldest.
MAX_IDLE = 256
#: How long each of those may stay. Hypercorn's own timer misses an HTTP/2 one with no request.
IDLE_WAIT = 5.0


@contextmanager
def _ending_on_error(visit: trio.CancelScope) -> Iterator[None]:
    """A peer can make Hypercorn raise, in words that may quote the peer."""
    try:
        yield
    except Exception as error:
        log.debug("a connection ended in %s", type(error).__name__)
        visit.cancel()


class Server:
    def __init__(self, apps: Mapping[str, App]) -> None:
        """`apps` are by path, with no slash at the end."""
        self._apps = apps
        self._idle: dict[trio.CancelScope, None] = {}  # oldest first
        self._context = WorkerContext(None)
        self._config = config = Config()
        config.errorlog = log
        config.include_server_header = False
        # A full queue would stall Hypercorn for good once a request is refused. Ours are read
        # as they come, so it stays short.
        config.max_app_queue_size = sys.maxsize

    async def serve(self, listeners: Sequence[trio.SocketListener]) -> NoReturn:
        await trio.serve_listeners(self._visit, list(listeners))

    async def _visit(self, stream: trio.SocketStream) -> None:
        async with open_nursery() as nursery:
            visit = nursery.cancel_scope
            self._rest(visit)
            nursery.start_soon(self._speak_http, stream, visit)
            try:
                await trio.sleep_forever()
            finally:
                self._idle.pop(visit, None)
                stream.socket.close()  # Hypercorn shields its writes, and only this ends them

    def _rest(self, visit: trio.CancelScope) -> None:
        if not visit.cancel_called:
            self._idle[visit] = None
            visit.deadline = trio.current_time() + IDLE_WAIT
        if len(self._idle) > MAX_IDLE:
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            oldest.cancel()

    async def _speak_http(self, stream: Any, visit: trio.CancelScope) -> None:
        async def app(scope: Any, receive: Any, send: Any, *_: Any, **__: Any) -> None:
            async def watched_receive() -> Message:
                message: Message = await receive()
                if not message.get("more_body"):
                    self._idle.pop(visit, None)
                    visit.deadline = math.inf
                return message

            async def watched_send(message: Message) -> None:
                self._rest(visit)
                with _ending_on_error(visit):  # or Hypercorn logs it as a failure of ours
                    await send(message)

            visit.deadline = max(visit.deadline, trio.current_time() + IDLE_WAIT)  # for the body
            await self._route(scope, watched_receive, watched_send)

        with _ending_on_error(visit):
            await TCPServer(app, self._config, self._context, ConnectionState({}), stream)
        visit.cancel()

    async def _route(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif app := self._apps.get(scope["path"].rstrip("/")):
            await app(scope, receive, send)
        else:
            await respond(send, refusal(404, "no bot is at this path"), receive)
