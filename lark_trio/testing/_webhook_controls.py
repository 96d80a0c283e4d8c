"""The embedded platform's controls for webhooks."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import trio

from .._client import sources
from .._client.asgi import running
from .._client.parts import parts_of
from ._gateway import Gateway
from ._webhook import Endpoint
from ._world import World, on_trio


class WebhookControls:
    app_id: str
    _world: World
    _gateway: Gateway
    _nursery: trio.Nursery

    @on_trio
    async def webhook(
        self,
        url: str,
        *,
        verification_token: str = "",
        encrypt_key: str = "",
        app_id: str | None = None,
    ) -> None:
        """Post the app's events to a server of yours, as saving `url` in the console does.

        It sends the challenge first, and raises `ConnectionError` if that fails.
        """
        if urlsplit(url).scheme != "http":
            raise ValueError("give the server's whole URL, such as http://127.0.0.1:8000/")
        endpoint = Endpoint(self._world, self._nursery, url, verification_token, encrypt_key)
        await endpoint.challenge()
        self._gateway.webhooks[app_id or self.app_id] = [endpoint.send]

    @asynccontextmanager
    async def _serve_webhook(self, client: Any) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        parts, host = parts_of(client), self._world.host
        if not (parts.settings.verification_token or parts.settings.encrypt_key):
            parts.redirect(
                verification_token=secrets.token_hex(16), encrypt_key=secrets.token_hex(16)
            )
        sources.check_webhook(parts.settings)
        server, posts = trio.CancelScope(), self._gateway.webhooks.setdefault(client.app_id, [])
        endpoint = await host.engine(self._nursery.start, self._listen_for, client, server)
        assert isinstance(endpoint, Endpoint)

        async def close() -> None:
            posts.remove(endpoint.send)
            endpoint.saved.set()
            server.cancel()

        posts.append(endpoint.send)
        try:
            with parts.fed_by(endpoint.source):
                async with running(client) as again:
                    await host.engine(endpoint.challenge)
                    yield again
        finally:
            await host.engine(close)

    async def _listen_for(
        self, client: Any, scope: trio.CancelScope, task_status: trio.TaskStatus[Endpoint]
    ) -> None:
        from .._sources.webhook.server import Server

        settings = parts_of(client).settings
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}/"
        token, key = settings.verification_token, settings.encrypt_key
        task_status.started(Endpoint(self._world, self._nursery, url, token, key, is_watched=True))
        with scope:
            await Server({"": client.asgi()}).serve(listeners)
