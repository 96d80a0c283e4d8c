"""Liveness, readiness and metrics: for the command's own port, and as an ASGI app."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import trio

from .._base.errors import LarkError
from .._base.status import State
from .._base.tasks import open_nursery
from .._sources.webhook.asgi import Message, Receive, Send
from .asgi import _callers_host
from .equipment import Equipment
from .parts import parts_of

TEXT = "text/plain; version=0.0.4; charset=utf-8"
#: For an inbox's counts. The other metrics matter most when it does not answer.
TALLY_WAIT = 2.0


class Health:
    def __init__(self, bots: Sequence[Equipment]) -> None:
        from .metrics import render  # only a program that serves metrics pays for the import

        self._render = render
        self._bots = bots

    async def answer(self, path: str) -> tuple[int, bytes]:
        """On Trio: a status and a body. Only the path's last segment counts."""
        states = [(bot.settings.app_id, _condition(bot)) for bot in self._bots]
        listing = "".join(f"{app} {state}\n" for app, state in states).encode()
        match path.rstrip("/").rpartition("/")[2]:
            case "livez" | "healthz":
                return 200, listing
            case "readyz":
                is_ready = all(state in (State.CONNECTED, State.STANDBY) for _, state in states)
                return 200 if is_ready else 503, listing
            case "metrics":
                return 200, await self._metrics()
        return 404, b"try /livez, /readyz or /metrics\n"

    async def _metrics(self) -> bytes:
        tallies: dict[Equipment, Mapping[str, tuple[int, float]]] = {bot: {} for bot in self._bots}

        async def tally(bot: Equipment) -> None:
            with trio.move_on_after(TALLY_WAIT), suppress(LarkError):
                tallies[bot] = await bot.values.tally()

        async with open_nursery() as nursery:
            for bot in self._bots:
                nursery.start_soon(tally, bot)
        own = trio.CapacityLimiter(1)  # handlers may have taken all of Trio's threads
        return await trio.to_thread.run_sync(self._render, tallies, limiter=own)


def _condition(bot: Equipment) -> str:
    state = bot.status.state
    return f"{state}, credentials refused" if bot.status.credentials_error else str(state)


class HealthApp:
    """What ``client.health_asgi()`` gives: an ASGI app for /livez, /readyz and /metrics.

    Mount it under any path, in a server on asyncio or on Trio. It does not start the client.
    """

    def __init__(self, client: object) -> None:
        self._parts = parts_of(client)
        self._health = Health([self._parts])

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """The ASGI entry point."""
        if scope["type"] == "lifespan":
            for phase in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{phase}.complete"})
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        else:
            ours, callers = self._parts.host, _callers_host()
            host = ours if type(ours) is type(callers) else callers
            status, body = await host.engine(self._health.answer, scope["path"])
            headers = [(b"content-type", TEXT.encode()), (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
