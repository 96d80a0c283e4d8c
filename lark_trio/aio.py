"""The client for asyncio programs. Handlers and hooks run on the caller's loop."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from types import TracebackType

from ._base.host import Host
from ._bridge.host import AsyncioHost, serving_host
from ._bridge.waiting import outlast
from ._client.background import Background
from ._client.client import BaseClient
from ._client.custom_bot import BaseCustomBot

__all__ = ["Client", "CustomBot"]

log = logging.getLogger("lark_trio")


class Client(BaseClient):
    """`lark_trio.Client` with an asyncio face: the same arguments, decorators and `api`."""

    _host_class = AsyncioHost
    _task: asyncio.Task[None]
    _body: asyncio.Task[object] | None = None
    _body_cancelled = False

    async def serve(self, *, link: bool = True) -> None:
        """Receive events until `stop`, cancellation or a fatal `LarkError`.

        :param link: False opens no long connection, for a client that has only timers.
        """
        await Background(self._parts, self._lifespans(), link).task

    async def __aenter__(self) -> Client:
        """Serve in the background, and return once it is connected or stands by.

        A later fatal error cancels the block and is raised from it, as in a task group.
        """
        return await self._enter(wait=True)

    @asynccontextmanager
    async def running(self, *, wait: bool = True) -> AsyncIterator[Client]:
        """Like ``async with client``.

        :param wait: False enters the block at once, and not when it is connected or stands by.
        """
        self._parts.settings.require_credentials()
        async with AsyncExitStack() as stack:
            yield stack.push_async_exit(await self._enter(wait))

    async def _enter(self, wait: bool) -> Client:
        background = Background(self._parts, self._lifespans())
        if wait:
            await background.started()
        self._task = background.task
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
        cancelled_from_outside = isinstance(error, asyncio.CancelledError)
        if self._body_cancelled and body is not None:
            cancelled_from_outside &= sys.version_info >= (3, 11) and body.uncancel() > 0
        await outlast(self._task, self._task.cancel)
        if not self._task.cancelled() and (fatal := self._task.exception()):
            if not cancelled_from_outside:
                raise fatal from fatal.__cause__
            if not self._body_cancelled:  # which has logged it
                log.error("%s has stopped: %s", self.app_id, fatal)

    def _interrupt_body(self, task: asyncio.Task[None]) -> None:
        if self._body is not None and not task.cancelled() and (error := task.exception()):
            log.error("%s has stopped: %s", self.app_id, error)
            self._body_cancelled = self._body.cancel()


class CustomBot(BaseCustomBot):
    """`lark_trio.CustomBot` with an asyncio face."""

    _host_class = AsyncioHost

    def _host(self) -> Host:
        return serving_host.get(self._own_host)
