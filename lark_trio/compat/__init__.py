"""A drop-in for ``lark_oapi.ws.Client`` and ``lark_channel.ws.Client``, on our engine."""

from __future__ import annotations

import asyncio
import logging
import math
import ssl
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .._base.errors import LarkError
from .._base.settings import FEISHU, Settings, Timing, parse_headers
from .._base.status import Changes, State, wait_for
from .._bridge.host import AsyncioHost
from .._client.background import Background
from .._client.parts import HasParts, Parts
from .._sources.link.discovery import discover
from .._sources.link.options import LinkOptions
from . import _arguments, _loop
from ._dispatching import SdkHandlers
from ._exceptions import ClientException, ServerException, translate

__all__ = ["Client", "ClientException", "ServerException", "loop"]

log = logging.getLogger("lark_trio.compat")

#: The loop of the client started last, for code that reads it. Nothing of ours does.
loop: asyncio.AbstractEventLoop | None = None


class _Conn:
    """What ``_conn`` holds while the link is up."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def open(self) -> bool:
        return self._client._conn is self

    @property
    def closed(self) -> bool:
        return not self.open

    async def close(self) -> None:
        """As in the SDKs, a client that may reconnect then does."""
        if self._client._auto_reconnect:
            self._client.request_reconnect()
        else:
            await self._client._disconnect()


class Client(HasParts):
    """Takes the arguments of both SDKs' clients, and some for what bots used to patch."""

    _background: Background

    def __init__(
        self,
        app_id: str,
        app_secret: str | None,
        log_level: Any = None,
        event_handler: Any = None,
        domain: str = FEISHU,
        auto_reconnect: bool = True,
        source: str | None = None,
        extra_ua_tags: list[str] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        client_assertion_provider: Any = None,
        connection_host: str | None = None,
        connection_headers: Mapping[str, str] | None = None,
        proxy_url: str | None = None,
        trust_env_proxy: bool | None = None,
        handshake_timeout: float | None = None,
        security: Any = None,
        ssl_context: ssl.SSLContext | None = None,
        ping_interval: float | None = None,
        reconnect_interval: float | None = None,
        reconnect_count: int | None = None,
        receive_timeout: float = Timing.receive_timeout,
        grace_period: float = Timing.grace_period,
        inbox: str | None = None,
        answer_card_frames: bool = False,
    ) -> None:
        self._app_id = app_id
        self._log_level = log_level
        self._event_handler = event_handler
        self._auto_reconnect = auto_reconnect
        #: Called on the client's loop when retrying begins, and when it has succeeded.
        self.on_reconnecting: Callable[[], object] = lambda: None
        self.on_reconnected: Callable[[], object] = lambda: None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._live: _Conn | None = None
        self._retrying = False

        settings = Settings(
            app_id=app_id,
            app_secret=app_secret or "",
            domain=domain,
            inbox=inbox,
            limits=_arguments.limits(security, inbox),
            timing=Timing(
                handler_timeout=math.inf,  # a plain function cannot be cancelled
                connect_timeout=handshake_timeout or Timing.connect_timeout,
                ping_interval=ping_interval,
                reconnect_interval=reconnect_interval,
                reconnect_count=reconnect_count,
                receive_timeout=receive_timeout,
                grace_period=grace_period,
            ),
            proxy=proxy_url,
            trust_env=trust_env_proxy is True,
            ssl_context=ssl_context,
            headers={
                **parse_headers(headers),
                "user-agent": _arguments.user_agent(source, extra_ua_tags),
            },
            assertion=_arguments.assertion(client_assertion_provider),
        )
        link = LinkOptions(
            handshake_headers=parse_headers(connection_headers),
            gateway_url=_arguments.gateway_url(connection_host, security),
            may_reconnect=lambda: bool(self._auto_reconnect),
            answer_card_frames=answer_card_frames,
        )
        # A callback is not stored, so with an inbox it is out of order already.
        self._handlers = SdkHandlers(lambda: self._event_handler, callbacks_first=bool(inbox))
        self._parts = Parts(settings, AsyncioHost(), self._handlers, link)
        self._parts.board.listeners.append(self._state_changed)

    def start(self) -> None:
        """Serve until `stop` or a fatal error, on a loop of its own."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError(
                "start() would block this running event loop: use `await client.start_async()`, "
                "or call start() in a thread"
            )
        _loop.run(self.start_async(), lambda: self._handlers.in_handler)

    async def start_async(self) -> None:
        """Serve on the caller's loop until `stop` or a fatal error."""
        self._adopt_loop()
        try:
            self._background = Background(self._parts)
            await self._background.task
        except LarkError as error:
            raise translate(error) from error

    def stop(self) -> None:
        """From any thread or a handler. It does not wait."""
        self._parts.stop()

    def probe_endpoint(self, *, timeout: float) -> bool:
        """Whether discovery works. It blocks, and opens no long connection."""

        async def probe() -> None:
            host = AsyncioHost()
            await host.engine(discover, self._parts.settings, self._parts.link, host, timeout)

        try:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(lambda: asyncio.run(probe())).result()
        except LarkError as error:
            log.warning("the endpoint probe failed: %s", error)
            return False
        return True

    def request_reconnect(self) -> None:
        """Replace the connection, from any thread. It does nothing unless the client is serving."""
        if (serving := self._parts.serving) is not None:
            serving.reconnect()

    # The SDKs' private lifecycle, which many bots drive themselves.

    @property
    def _conn(self) -> _Conn | None:
        return self._live

    @_conn.setter
    def _conn(self, value: object) -> None:
        """Bots reset it by hand. It tells the truth without that."""

    async def _connect(self) -> None:
        parts = self._parts
        if parts.serving is not None and parts.board.state is State.STOPPING:
            await self._disconnect()
        if parts.serving is not None:
            await self._until_connected(unlike=None)
            return
        self._adopt_loop()
        try:
            self._background = Background(parts)
            await self._background.started()
        except LarkError as error:
            raise translate(error) from error
        self._background.task.add_done_callback(self._log_fatal)

    async def _ping_loop(self) -> None:
        """The engine pings. This only waits to be cancelled."""
        await asyncio.get_running_loop().create_future()

    async def _disconnect(self, *, expected_conn: object = None) -> bool:
        parts = self._parts
        if parts.serving is None or expected_conn not in (None, self._live):
            return False
        parts.stop()
        if self._background.task.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([self._background.task])
        else:
            await wait_for(parts.board, parts.host, State.STOPPED)
        return True

    async def _reconnect(self) -> None:
        if self._parts.serving is None:
            self._retrying = True
            self._call_hook("on_reconnecting")
            await self._connect()
        else:
            old = self._live
            self.request_reconnect()
            await self._until_connected(unlike=old)

    async def _until_connected(self, unlike: _Conn | None) -> None:
        parts = self._parts
        changes, ended = Changes(parts.board, parts.host), self._background.task
        while self._live in (None, unlike) and not ended.done():
            change = asyncio.ensure_future(anext(changes))
            try:
                await asyncio.wait([change, ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                change.cancel()
        if ended.done() and not ended.cancelled() and isinstance(ended.exception(), LarkError):
            raise translate(ended.exception()) from ended.exception()  # type: ignore[arg-type]

    def _adopt_loop(self) -> None:
        global loop
        loop = self._loop = asyncio.get_running_loop()
        if self._log_level is not None:  # the SDKs' own logger, which their dispatcher writes to
            logging.getLogger("Lark").setLevel(getattr(self._log_level, "value", self._log_level))

    def _log_fatal(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            log.error("%s has stopped, and receives nothing: %s", self._app_id, task.exception())

    def _state_changed(self) -> None:
        """On the engine's thread."""
        state = self._parts.board.state
        self._live = _Conn(self) if state is State.CONNECTED else None
        was_retrying = self._retrying
        self._retrying = state is State.WAITING or (was_retrying and state is State.CONNECTING)
        if self._retrying != was_retrying and state in (State.WAITING, State.CONNECTED):
            hook = "on_reconnecting" if self._retrying else "on_reconnected"
            if self._loop is not None:
                with suppress(RuntimeError):  # the loop is closed
                    self._loop.call_soon_threadsafe(self._call_hook, hook)

    def _call_hook(self, name: str) -> None:
        try:
            getattr(self, name)()
        except Exception:
            log.exception("%s failed", name)
