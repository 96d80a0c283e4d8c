"""The client for asyncio programs. Handlers and hooks run on the caller's loop."""

from __future__ import annotations

import asyncio
import logging
import sys
from types import TracebackType

from ._bridge.host import AsyncioHost, outlast, resolver
from ._client.client import BaseClient

__all__ = ["Client"]

log = logging.getLogger("lark_trio")


class Client(BaseClient):
    """`lark_trio.Client` with an asyncio face: the same arguments, decorators and `api`."""

    _host_class = AsyncioHost
    _host: AsyncioHost
    _task: asyncio.Task[None]
    _body: asyncio.Task[object] | None = None
    _body_cancelled = False

    async def serve(self) -> None:
        """Receive events until `stop`, cancellation or a fatal `LarkError`."""
        await self._launch()[0]

    async def __aenter__(self) -> Client:
        """Serve in the background, and return once connected.

        A later fatal error cancels the block and is raised from it, as in a task group.
        """
        await self._start()
        self._body, self._body_cancelled = asyncio.current_task(), False
        self._task.add_done_callback(self._interrupt_body)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        body, self._body = self._body, None
        if isinstance(error, Exception | None):
            self.stop()
        else:
            self._task.cancel()
        if self._body_cancelled and body is not None and sys.version_info >= (3, 11):
            body.uncancel()
        await outlast(self._task, self._task.cancel)
        if not self._task.cancelled() and (fatal := self._task.exception()):
            raise fatal from fatal.__cause__

    def _interrupt_body(self, task: asyncio.Task[None]) -> None:
        if self._body is not None and not task.cancelled() and (error := task.exception()):
            log.error("%s has stopped: %s", self.app_id, error)
            self._body_cancelled = self._body.cancel()

    async def _start(self) -> None:
        """Serve in `_task`, and return once connected or stopped."""
        task, connected = self._launch()
        try:
            await asyncio.wait([task, connected], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            await outlast(task, task.cancel)
            raise
        if task.done():
            task.result()

    def _launch(self) -> tuple[asyncio.Task[None], asyncio.Future[None]]:
        loop = asyncio.get_running_loop()
        connected = loop.create_future()
        run = self._begin()

        async def serve() -> None:
            async with self._host.held(home=True):
                await self._host.engine(run.serve, resolver(connected))

        self._task = loop.create_task(serve(), name=f"lark-trio {self.app_id}")
        self._task.add_done_callback(lambda _: self._end())
        return self._task, connected
