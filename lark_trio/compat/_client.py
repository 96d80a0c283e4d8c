"""The SDKs' client as their users know it, private lifecycle included."""

from __future__ import annotations

import asyncio
import logging
import math
import ssl
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import trio

from .._base.errors import LarkError
from .._base.host import Host
from .._base.settings import FEISHU, Settings, Timing, parse_headers
from .._client.parts import HasParts, Parts
from .._sources.link.discovery import discover
from .._sources.link.options import LinkOptions
from .._wire.endpoint import Endpoint
from . import _arguments, _loop
from ._arguments import Provider, option
from ._dispatching import SdkHandlers
from ._exceptions import is_fatal
from ._lifecycle import Lifecycle

log = logging.getLogger("lark_trio.compat")


class _Conn:
    """What ``_conn`` holds while the link is up."""

    def __init__(self, client: Client, link: object) -> None:
        self._client = client
        self.link = link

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
    """Takes the arguments of both SDKs' clients, and some for what bots used to patch.

    Unlike theirs, it raises ``ValueError`` at once for a malformed domain, proxy or header. Proxy
    variables apply to discovery and the socket with ``trust_env_proxy=True``, and otherwise to
    neither. Its ``User-Agent`` is ``lark-trio/<version>``, with your ``source`` and tags. An ack
    of 500 has a ``biz_rt`` header too. ``security`` gets no audit from it, and its
    ``max_concurrent_ws_handlers`` is ignored.

    A fatal error is an instance of the ``ClientException`` of each SDK that is imported, with the
    ``code`` 514 at the connection limit. Running out of attempts is also their
    ``ServerUnreachableException``. A failure that is final only because of
    ``auto_reconnect=False``, a network error too, is their ``ServerException``. What an assertion
    provider raises comes through unchanged if ``auto_reconnect`` is false, or if it is a
    ``ClientException``.

    For bots that use the SDKs' private members:

    - ``await _connect()`` returns once connected, and retries unless ``_auto_reconnect`` is false,
      which can be set at any time. The client then receives, pings and reconnects unaided. A later
      fatal error is logged.
    - ``_disconnect()`` lets handlers finish, and closes the link for good with code 1000. It can be
      repeated. ``_reconnect()`` replaces the link.
    - ``_conn`` is ``None`` unless the link is up, and has only ``open``, ``closed`` and
      ``close()``.
    - ``_get_conn_url``, ``_receive_message_loop`` and ``_handle_message`` can be called and
      replaced, but lark-trio never calls them.
    - Setting ``_configure``, ``_ping_interval``, ``_reconnect_interval`` or the module's ``loop``
      has no effect.
    """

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
        receive_timeout: float | None = None,
        grace_period: float | None = None,
        inbox: str | None = None,
        answer_card_frames: bool | None = None,
    ) -> None:
        self._app_id = app_id
        self._log_level = log_level
        self._event_handler = event_handler
        self._auto_reconnect = auto_reconnect
        #: Called on the client's loop when retrying begins.
        self.on_reconnecting: Callable[[], object] = lambda: None
        #: Called on the client's loop when retrying has succeeded.
        self.on_reconnected: Callable[[], object] = lambda: None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._live: _Conn | None = None

        provider = (
            None if client_assertion_provider is None else Provider(client_assertion_provider)
        )
        settings = Settings(
            app_id=app_id,
            app_secret=app_secret or "",
            domain=domain,
            inbox=option("inbox", inbox),
            limits=_arguments.limits(security),
            timing=Timing(
                handler_timeout=math.inf,  # a plain function cannot be cancelled
                connect_timeout=option("handshake_timeout", handshake_timeout)
                or Timing.connect_timeout,
                ping_interval=option("ping_interval", ping_interval),
                reconnect_interval=option("reconnect_interval", reconnect_interval),
                reconnect_count=option("reconnect_count", reconnect_count),
                receive_timeout=option("receive_timeout", receive_timeout, Timing.receive_timeout),
                grace_period=option("grace_period", grace_period, Timing.grace_period),
            ),
            proxy=option("proxy_url", proxy_url),
            trust_env=option("trust_env_proxy", trust_env_proxy) is True,
            ssl_context=option("ssl_context", ssl_context),
            headers={
                **parse_headers(headers),
                "user-agent": _arguments.user_agent(source, extra_ua_tags),
            },
            assertion=provider.provide if provider else None,
        )
        link = LinkOptions(
            handshake_headers=parse_headers(connection_headers),
            gateway_url=_arguments.gateway_url(connection_host, security),
            may_reconnect=lambda: bool(self._auto_reconnect),
            answer_card_frames=option("answer_card_frames", answer_card_frames, False),
        )
        handlers = SdkHandlers(
            lambda: self._event_handler,
            lambda handler: self._lifecycle.call(handler),
        )
        self._parts = Parts(settings, Host(), handlers, link)
        self._lifecycle: Lifecycle = Lifecycle(
            self._parts, provider, self._adopt_loop, self._call_hook
        )

    def start(self) -> None:
        """Serve on the thread's loop. However this is left, the link closes and stays closed.

        It uses the thread's current loop if that is idle, and leaves it open. Otherwise it makes a
        private one. It connects through ``_connect()``. After a ``_disconnect()`` on its loop, it
        gives the calling task up to 2 s to finish, and returns unless that has connected again.

        A handler's ``BaseException`` that is no ``Exception`` ends it. An exception that is
        injected into its thread is raised from it within a second, or when a blocking call has
        returned. But Python drops one that lands in a finalizer, and an ordinary ``Exception`` that
        lands in a handler fails only that event.
        """

        async def connect() -> None:
            try:
                await self._connect()  # which a subclass may have added to
            except Exception as error:
                if is_fatal(error) or not self._auto_reconnect:
                    raise
                await self._reconnect()

        _loop.refuse_a_running_loop()
        self._lifecycle.run(connect)

    async def start_async(self) -> None:
        """Serve on the caller's loop until `stop` or a fatal error."""
        await self._lifecycle.serve()

    def stop(self) -> None:
        """From any thread or a handler. It does not wait."""
        self._lifecycle.stop()

    def probe_endpoint(self, *, timeout: float) -> bool:
        """Whether discovery works. It blocks, and opens no long connection."""
        try:
            _find_gateway(self._parts, timeout)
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
        session = self._lifecycle.session
        if session is None or (link := session.link) is None:
            return None
        if self._live is None or self._live.link is not link:
            self._live = _Conn(self, link)
        return self._live

    @_conn.setter
    def _conn(self, value: object) -> None:
        """Bots reset it by hand. It tells the truth without that."""

    async def _connect(self) -> None:
        await self._lifecycle.connect()

    async def _ping_loop(self) -> None:
        """The engine pings. This only waits to be cancelled."""
        await asyncio.get_running_loop().create_future()

    async def _disconnect(self, *, expected_conn: object = None) -> bool:
        return expected_conn in (None, self._conn) and await self._lifecycle.disconnect()

    async def _reconnect(self) -> None:
        if (session := self._lifecycle.serving) is None:
            # Past a subclass's `_connect`, which may fail again, to the engine, which keeps trying.
            self._lifecycle.begin_retrying()
            await self._lifecycle.connect()
        else:
            old = session.link
            self.request_reconnect()
            await self._lifecycle.until_connected(session, unlike=old)

    # Programs read, wrap and replace these three. The engine calls none of them.

    def _get_conn_url(self, *, timeout: float | None = None) -> str:
        """A fresh URL of the gateway, with credentials in it. It blocks."""
        try:
            found = _find_gateway(self._parts, timeout)
            return f"{'wss' if found.secure else 'ws'}://{found.authority}{found.resource}"
        except LarkError as error:
            failure = error
        self._lifecycle.fail(failure)  # out here, so that a provider's error gains no context

    async def _receive_message_loop(self, conn: object = None) -> None:
        """The engine receives. This only waits for the link's end."""
        if (session := self._lifecycle.serving) and (link := session.link):
            await session.until(lambda: session.link is not link)

    async def _handle_message(self, msg: bytes) -> None:
        """Not even a wrapper of this gets frames.

        Programs wrap it to time the link's silence, from the first frame on. One that sees no
        frame leaves a dead link to the engine, which finds it much sooner.
        """
        log.warning("dropped a frame given to _handle_message: lark-trio reads the link itself")

    def _adopt_loop(self) -> None:
        vars(sys.modules[__package__])["loop"] = self._loop = asyncio.get_running_loop()
        if self._log_level is not None:  # the SDKs' own logger, which their dispatcher writes to
            logging.getLogger("Lark").setLevel(getattr(self._log_level, "value", self._log_level))

    def _call_hook(self, name: str) -> None:
        try:
            getattr(self, name)()
        except Exception:
            log.exception("%s failed", name)


def _find_gateway(parts: Parts, timeout: float | None) -> Endpoint:
    """Discovery alone. It blocks, and uses a thread, as the caller's may be running a loop."""
    seconds = parts.settings.timing.connect_timeout if timeout is None else timeout
    with ThreadPoolExecutor(1) as thread:
        found = thread.submit(
            lambda: trio.run(discover, parts.settings, parts.link, parts.host, seconds)
        )
        return found.result()[0]
