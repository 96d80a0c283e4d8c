"""Liveness, readiness and Prometheus metrics, served from the bots' own Trio loop."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import trio

from .._base.errors import ConfigError
from .._client.client import BaseClient
from .._client.health import TEXT, Health
from .._client.parts import parts_of
from .._net.server import Reply, Request, serve_connection

log = logging.getLogger("lark_trio")

MAX_CONNECTIONS = 256


async def serve_health(
    address: str, clients: Sequence[BaseClient], task_status: trio.TaskStatus[None]
) -> None:
    host, _, port = address.strip().removeprefix("http://").rstrip("/").rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ConfigError(f"--health takes HOST:PORT, such as 127.0.0.1:9100, not {address!r}")
    health = Health([parts_of(client) for client in clients])
    visitors: list[trio.CancelScope] = []  # oldest first

    async def respond(request: Request) -> Reply:
        return Reply(*await health.answer(request.path), TEXT)

    async def handle(stream: trio.SocketStream) -> None:
        """Nothing that a visitor does, or leaves undone, reaches the bots or the next probe."""
        if len(visitors) == MAX_CONNECTIONS:
            visitors.pop(0).cancel()
        with trio.CancelScope() as visit:
            visitors.append(visit)
            try:
                await serve_connection(stream, respond, max_body=1024, timeout=10)
            except Exception:
                log.exception("a request to the health port failed")
            finally:
                if visit in visitors:
                    visitors.remove(visit)

    try:
        listeners = await trio.open_tcp_listeners(int(port), host=host.strip("[]") or "127.0.0.1")
    except OSError as error:
        raise ConfigError(f"cannot listen on {address} ({error}): change --health") from None
    log.info("health and metrics on port %d", listeners[0].socket.getsockname()[1])
    task_status.started()
    await trio.serve_listeners(handle, listeners)
