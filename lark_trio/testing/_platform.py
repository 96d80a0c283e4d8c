"""The embedded platform's controls."""

from __future__ import annotations

import functools
import json
import math
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import trio

from .._base.json import Object
from .._base.settings import MIB
from .._base.tasks import open_nursery
from .._client.asgi import running
from .._client.client import BaseClient, Client
from .._client.parts import parts_of
from .._net.server import Request, serve_connection
from .._store.location import MEMORY
from .._wire.endpoint import DISCOVERY_PATH
from .._wire.envelope import CALLBACKS
from ._accounts import AccountControls
from ._chat import Chat
from ._documents import Documents
from ._failures import Alarm
from ._foreign import make_known, payload_in
from ._gateway import Delivery, Gateway, Link, refusal_headers
from ._group_controls import GroupControls
from ._http import Fault, Service
from ._logins import TENANT
from ._outcomes import Watcher
from ._rooms import Room, State
from ._routes import Handler
from ._rules import json_reply
from ._time import TimeControls
from ._webhook_controls import WebhookControls
from ._world import TIMEOUT, World, keep, on_trio

T = TypeVar("T")
C = TypeVar("C")


class Platform(AccountControls, GroupControls, TimeControls, WebhookControls):
    """Discovery, the gateway and the HTTP API on loopback ports.

    Enter it with ``async with``, under Trio or asyncio. With a server's `ssl_context` it speaks
    TLS, as ``localhost``. A wait that runs out raises the built-in `TimeoutError`, which names
    the last exception that a handler raised.
    """

    #: The base URL, once entered.
    domain: str

    def __init__(self, *, ssl_context: ssl.SSLContext | None = None) -> None:
        #: The app that `client` and `attach` log in as.
        self.app_id = f"cli_{secrets.token_hex(8)}"
        #: That app's secret.
        self.app_secret = secrets.token_hex(16)
        self._ssl_context = ssl_context
        self._world = World()
        self._attached: WeakSet[object] = WeakSet()
        self._restarts = WeakKeyDictionary[object, tuple[Callable[[], Awaitable[None]], bool]]()
        self._state = State(self._world)
        self._gateway = Gateway(self._world)
        self._service = Service(self._gateway, self._state)
        self._documents = Documents(self.route)
        self._service.logins.resend = self._resend_ticket
        self._service.everyday.delivery = self._delivery
        self._service.logins.secrets[self.app_id] = self.app_secret
        #: What discovery and each pong tell clients. Change it in place.
        self.client_config = self._gateway.client_config

    async def __aenter__(self) -> Platform:
        self._running: AbstractAsyncContextManager[None] = self._run()
        await self._running.__aenter__()
        return self

    async def __aexit__(self, *exc_info: Any) -> bool | None:
        return await self._running.__aexit__(*exc_info)

    # Clients

    def client(self, *, app_id: str | None = None, **options: Any) -> Any:
        """A new client that points here: an ``aio.Client`` under asyncio.

        Another `app_id` makes another app. `options` go to the constructor. Its inbox is in memory,
        unless they name one.
        """
        kind: type[BaseClient] = Client
        if not trio.lowlevel.in_trio_run():
            from ..aio import Client as AsyncioClient

            kind = AsyncioClient
        app_id = app_id or self.app_id
        secret = self._service.logins.secrets.setdefault(app_id, self.app_secret)
        secret = options.pop("app_secret", secret)
        options |= {"inbox": options.get("inbox") or MEMORY}
        client = kind(app_id, secret, **{"trust_env": False, **options}, domain=self.domain)
        self._adopt(client)
        return client

    def attach(self, client: C, *, inbox: str | None = None) -> C:
        """Point an existing client (Trio, ``aio`` or ``compat``) here, for good.

        It loses its domain, credentials and proxy, and what it had cached. Its inbox is `inbox`, or
        else in memory.
        """
        parts = parts_of(client)
        if client not in self._attached or parts.settings.domain != self.domain:
            self._adopt(client)
            parts.redirect(
                domain=self.domain,
                app_id=self.app_id,
                app_secret=self.app_secret,
                secret_provider=None,
                assertion=None,
                proxy=None,
                trust_env=False,
                inbox=MEMORY,
            )
        if inbox is not None:
            parts.use_inbox(inbox)
        return client

    @asynccontextmanager
    async def serve(
        self,
        client: C,
        *,
        inbox: str | None = None,
        webhook: bool = False,
        raise_errors: bool = False,
    ) -> AsyncIterator[C]:
        """`attach` a client, and have it connected inside the block and stopped after it.

        :param inbox: An inbox's URL, in place of memory.
        :param webhook: Its events come by HTTP, sealed with its own verification token and encrypt
            key. A client that has neither is given both.
        :param raise_errors: The first exception of a handler, a filter or a middleware cancels the
            block, and is raised from it.
        """
        if isinstance(client, Client) != trio.lowlevel.in_trio_run():
            raise TypeError("serve a lark_trio.Client from Trio, and an aio.Client from asyncio")
        self.attach(client, inbox=inbox)
        self._world.failures.forget()  # an earlier block's explain nothing in this one
        alarm = Alarm(self._world.host.cancel_scope())
        with self._world.failures.raising(id(client), alarm) if raise_errors else nullcontext():
            async with self._serve_webhook(client) if webhook else running(client) as again:
                if not webhook:
                    await self._has_link(client)
                self._restarts[client] = again, webhook
                alarm.check()  # a stored event may have failed already
                try:
                    with alarm.block if raise_errors else nullcontext():
                        yield client
                finally:
                    self._restarts.pop(client, None)
                alarm.check()

    async def restart(self, client: object) -> None:
        """Do a deploy, inside the block of `serve`: stop the client gracefully, and serve it again.

        It keeps its inbox, even one in memory. Its handlers that were waiting run again from the
        top when their answer or their deadline comes.
        """
        if client not in self._restarts or parts_of(client).serving is None:
            raise RuntimeError("restart a client inside `async with platform.serve(client):`")
        again, is_webhook = self._restarts[client]
        await again()
        if not is_webhook:
            await self._has_link(client)

    # Events

    @on_trio
    async def push(
        self,
        event_type: str,
        data: dict[str, Any] | None = None,
        *,
        event_id: str | None = None,
        schema: int = 2,
        fragments: int = 1,
        card_frame: bool = False,
        app_id: str | None = None,
        tenant: str = TENANT,
    ) -> Delivery:
        """Send an event to the app's webhook, or to one of its links in shuffled fragments."""
        kind = "card" if card_frame else "event"
        delivery = self._delivery(app_id, event_type, data or {}, event_id, schema, kind, tenant)
        return await delivery._send(fragments)

    @on_trio
    async def push_raw(self, payload: bytes, *, fragments: int = 1) -> Delivery:
        """Send any payload. A chat, user, message or card that it names is made if need be."""
        delivery = Delivery(self._gateway, self.app_id, payload, "event")
        make_known(self._state, delivery, functools.partial(self._delivery, None), TENANT)
        return await delivery._send(fragments)

    async def replay(self, shown: str | bytes) -> Delivery:
        """Send a dead event, as ``lark-trio inbox show`` printed it. Answers come in its ``chat``.

        If it mentions a bot, that is taken for this one.
        """
        return await self.push_raw(payload_in(shown))

    def chat(
        self,
        user: str = "Ann",
        *,
        group: bool = False,
        app_id: str | None = None,
        tenant: str = TENANT,
    ) -> Chat:
        """A new chat between a user and the bot."""
        deliver = functools.partial(self._delivery, app_id, tenant=tenant)
        room = Room(self._world.new_id("oc"), group, deliver, self._state, tenant)
        chat = Chat(keep(self._state.rooms, room.id, room), user)
        room.user = "" if group else chat.open_id
        return chat

    def document(
        self, text: str, *readers: Chat, bot: bool = False, wiki: bool = False, tenant: str = TENANT
    ) -> str:
        """The URL of a new document, or with `wiki` of a wiki's page that holds one.

        Only `readers` can read it, and with `bot` the bot.
        """
        return self._documents.add(text, *readers, bot=bot, wiki=wiki, tenant=tenant)

    # Endpoints

    def route(self, method: str, path: str, handler: Handler) -> None:
        """Answer an endpoint, such as ``/drive/v1/files/{token}/download``. The newest route wins.

        `handler`, plain or async, takes a `Request`. It returns a dict as the ``data``, bytes as a
        file, or a `Response`. What it raises is raised again when the platform is left.
        """
        self._service.own_routes.add(method, path, handler)

    # Watching

    @property
    def links(self) -> Sequence[Link]:
        """Every connection so far, oldest first."""
        return list(self._gateway.links)

    @property
    def requests(self) -> Sequence[Request]:
        """Every HTTP request so far: ``method``, ``path``, ``query``, ``headers`` and ``body``."""
        return list(self._service.requests)

    @on_trio
    async def connected(self, count: int = 1, *, timeout: float = TIMEOUT) -> Link:
        """Wait until so many working links are up, and return the newest."""

        def newest() -> Link | None:
            live = set(self._gateway.live())
            found = (link for link in reversed(self._gateway.links) if link in live)
            return next(found, None) if len(live) >= count else None

        return await self._world.until(newest, timeout, f"{count} client(s) did not connect")

    @on_trio
    async def until(self, condition: Callable[[], T | None], *, timeout: float = TIMEOUT) -> T:
        """Wait for `condition`, which is asked again after each request and each frame."""
        return await self._world.until(condition, timeout, "the condition did not come true")

    # Faults

    @on_trio
    async def drop(self, code: int | None = None) -> None:
        """`Link.drop` for every link."""
        await trio.lowlevel.checkpoint()  # a handshake may have only just been answered
        for link in self._gateway.live():
            await link._drop(code)

    def black_hole(self) -> None:
        """`Link.black_hole` for every link that is up now."""
        for link in self._gateway.live():
            link.black_hole()

    def delay_pongs(self, seconds: float | None) -> None:
        """Answer platform pings late, or never for ``None``. WebSocket pings are not affected."""
        self._gateway.pong_delay = seconds

    def refuse_login(self, code: int = 1000040345, *, times: float = math.inf) -> None:
        """Answer discovery with this code. Code 1 is "busy", and ``times=0`` ends the refusals."""
        self.fail(DISCOVERY_PATH, code=code, status=200, times=times)

    def refuse_handshake(
        self, status: int, auth_code: int | None = None, *, times: int = 1
    ) -> None:
        """Refuse upgrades with this ``handshake-status`` and ``handshake-autherrcode``."""
        self._gateway.refusals.extend([refusal_headers(status, auth_code)] * times)

    def fail(
        self,
        path: str,
        *,
        code: int | None = None,
        status: int = 400,
        error: dict[str, Any] | None = None,
        times: float = 1,
        after: bool = False,
    ) -> None:
        """Fail requests whose path holds `path`: with `code`, or with none by hanging up.

        With `after`, the request is carried out first. It replaces an earlier fault on `path`.
        """
        body = {"code": code, "msg": "refused by the test", "error": error or {}}
        reply = None if code is None else json_reply(body, status, {"x-tt-logid": "log_fault"})
        others = [fault for fault in self._service.faults if fault.path != path]
        self._service.faults = [*others, Fault(path, times, reply, after)]

    # Inside

    def _adopt(self, client: object) -> None:
        self._attached.add(client)
        self._set_clock(client)
        parts, outcomes = parts_of(client), self._gateway.outcomes
        parts.watchers[:] = [w for w in parts.watchers if not isinstance(w, Watcher)]
        parts.watchers.append(Watcher(outcomes, id(client), parts))

    @on_trio
    async def _has_link(self, client: object) -> None:
        """Its own, or that of the client for which it stands by."""
        app_id = parts_of(client).settings.app_id
        await self._world.until(lambda: self._gateway.live(app_id), TIMEOUT, "no link came up")

    def _delivery(
        self,
        app_id: str | None,
        event_type: str,
        data: Object,
        event_id: str | None = None,
        schema: int = 2,
        kind: str = "event",
        tenant: str = TENANT,
    ) -> Delivery:
        app_id, event_id, now = (
            app_id or self.app_id,
            event_id or self._world.new_id("ev"),
            time.time(),
        )
        self._service.console.require_subscription(app_id, event_type)
        origin = {"app_id": app_id} | ({"tenant_key": tenant} if tenant else {})
        if schema == 1:
            body = {"type": event_type, **origin, **data}
            envelope = {"type": "event_callback", "uuid": event_id, "ts": f"{now:.6f}", "token": ""}
            payload: Object = {**envelope, "event": body}
        else:
            scale = 1e6 if event_type in CALLBACKS else 1e3
            header = {"event_id": event_id, "event_type": event_type, "token": "", **origin}
            header["create_time"] = str(int(now * scale))
            payload = {"schema": "2.0", "header": header, "event": data}
        encoded = json.dumps(payload, ensure_ascii=False).encode()
        delivery = Delivery(self._gateway, app_id, encoded, kind)
        delivery.event_id = event_id
        return delivery

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[None]:
        world = self._world
        if not trio.lowlevel.in_trio_run():
            from .._bridge.host import AsyncioHost

            world.host = AsyncioHost()
        ready, scope = trio.Event(), trio.CancelScope()
        answer = functools.partial(
            serve_connection, respond=self._service.respond, max_body=64 * MIB, timeout=600
        )

        async def listen() -> None:
            with scope:
                async with open_nursery() as nursery:
                    self._nursery = nursery
                    self._gateway.outcomes.token = trio.lowlevel.current_trio_token()
                    self.domain = self._service.base = await self._listen(nursery, "http", answer)
                    self._service.gateway_base = await self._listen(
                        nursery, "ws", self._gateway.serve_connection
                    )
                    ready.set()

        async def close() -> None:
            scope.cancel()

        async with world.host.held(), world.host.alongside(listen):
            await world.host.engine(ready.wait)
            yield
            await world.host.engine(close)
        if (failure := self._service.own_routes.failure) is not None:
            raise failure

    async def _listen(
        self, nursery: trio.Nursery, scheme: str, handle: Callable[[Any], Awaitable[None]]
    ) -> str:
        (tcp,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
        port, tls = tcp.socket.getsockname()[1], self._ssl_context
        listener: trio.abc.Listener[Any] = tcp
        if tls is not None:
            listener = trio.SSLListener(tcp, tls, https_compatible=True)
        nursery.start_soon(trio.serve_listeners, handle, [listener])
        return f"{scheme}s://localhost:{port}" if tls else f"{scheme}://127.0.0.1:{port}"
