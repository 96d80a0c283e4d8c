"""One `serve` as a task on an asyncio loop."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from .._bridge.host import AsyncioHost, serving_host
from .._bridge.waiting import outlast, resolver
from .parts import Parts
from .serving import Lifespan


class Background:
    """It starts at once, on the running loop, which is where the user's code will run."""

    def __init__(self, parts: Parts, lifespans: Sequence[Lifespan] = (), link: bool = True) -> None:
        loop, host = asyncio.get_running_loop(), parts.host
        assert isinstance(host, AsyncioHost)
        self._connected: asyncio.Future[None] = loop.create_future()
        serving = parts.begin(lifespans, link)

        async def serve() -> None:
            serving_host.set(host)
            async with host.held(home=True):
                await host.engine(serving.serve, resolver(self._connected), warn=serving.abandon)

        self.task = loop.create_task(serve(), name=f"lark-trio {parts.settings.app_id}")
        self.task.add_done_callback(lambda _: parts.end())

    async def started(self) -> None:
        """Until it is connected or has stopped. Cancelling this cancels it."""
        task = self.task
        try:
            await asyncio.wait([task, self._connected], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            await outlast(task, task.cancel)
            raise
        if task.done():
            task.result()
