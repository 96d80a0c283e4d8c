"""The bot that ``lark-trio chat`` serves."""

from __future__ import annotations

import math

import trio

from .._base.host import Host
from .._client import sources
from .._client.client import BaseClient
from .._client.parts import parts_of
from ..testing import Platform
from .bots import RELOAD_GRACE, serve_all


class Bot:
    def __init__(self, client: BaseClient, platform: Platform, host: Host) -> None:
        self.client = platform.attach(client, inbox="memory")
        self._platform = platform
        self._host = host
        self._restarting = trio.Lock()

    async def serve(self) -> bool:
        """Until it stops for good. False if it failed."""
        with parts_of(self.client).fed_by(sources.any_link):
            while (fine := await serve_all([self.client], self._host)) and self.is_restarting:
                pass
        return fine

    @property
    def is_restarting(self) -> bool:
        return self._restarting.locked()

    async def connected(self) -> None:
        await self._platform.connected(timeout=math.inf)

    async def restart(self) -> None:
        """As a deploy does: it stops, and serves again with the same store."""
        async with self._restarting:
            link = await self._platform.connected(timeout=math.inf)
            self.stop(RELOAD_GRACE)
            await link.closed(timeout=math.inf)
            await self.connected()

    def stop(self, grace: float | None) -> None:
        parts_of(self.client).stop(grace)
