"""A client's sessions: beginning one, waiting for its link, ending it, and raising its error.

It stands apart from the client, whose subclasses give their own attributes any name they like.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import NoReturn, TypeVar

from .._base.errors import LarkError
from .._client.parts import Parts
from ._exceptions import translate
from ._session import Session

T = TypeVar("T")

log = logging.getLogger("lark_trio.compat")

ALREADY_SERVING = "this client is already serving: make another Client"


class Lifecycle:
    def __init__(
        self, parts: Parts, on_begin: Callable[[], None], hook: Callable[[str], None]
    ) -> None:
        """`on_begin` and `hook`, which takes a hook's name, are called on the session's loop."""
        self._parts = parts
        self._on_begin = on_begin
        self._hook = hook
        self._retrying = False
        #: The latest, which may have ended.
        self.session: Session | None = None
        #: What runs the handlers after `connect`.
        self._background: asyncio.Task[None] | None = None

    @property
    def serving(self) -> Session | None:
        return None if self.session is None or self.session.ended else self.session

    async def serve(self) -> None:
        await self._serve(self._begin())

    async def connect(self) -> None:
        """Serve in the background, and return once connected or stopped."""
        if (running := self.serving) and running.stopping:
            await running.wait()
        if running := self.serving:
            return await self.until_connected(running, unlike=None)
        session = self._begin()
        task = self._background = asyncio.create_task(self._serve(session))
        task.add_done_callback(lambda _: session.cancel())  # even before its first step
        try:
            await session.until(lambda: session.link)
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            await session.wait()
            raise
        if session.ended:
            await task
        task.add_done_callback(self._log_fatal)

    async def until_connected(self, session: Session, unlike: object) -> None:
        await session.until(lambda: session.link not in (None, unlike))
        self._raise_if_failed(session)

    def begin_retrying(self) -> None:
        """The next session's first link counts as a reconnect."""
        self._retrying = True
        self._hook("on_reconnecting")

    def stop(self) -> None:
        if self.session is not None:
            self.session.stopping = True
        self._parts.stop()

    async def disconnect(self) -> bool:
        if (session := self.serving) is None:
            return False
        background = self._background
        self.stop()
        await session.wait()
        if background and background.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([background])
        return True

    async def call(self, handler: Callable[[], T]) -> T:
        """From the engine."""
        assert self.session is not None
        return await self.session.call(handler)

    def fail(self, error: LarkError) -> NoReturn:
        raise translate(error, error.code) from error

    def _exits(self, error: BaseException) -> bool:
        return isinstance(error, SystemExit | KeyboardInterrupt)

    def _begin(self) -> Session:
        if self.serving:
            raise RuntimeError(ALREADY_SERVING)
        retrying, self._retrying = self._retrying, False
        self._on_begin()
        self.session = session = Session(self._parts, self._hook, self._exits, retrying)
        session.start()
        return session

    async def _serve(self, session: Session) -> None:
        await session.serve()
        self._raise_if_failed(session)

    def _raise_if_failed(self, session: Session) -> None:
        if isinstance(session.error, LarkError):
            self.fail(session.error)
        if session.error is not None:
            raise session.error

    def _log_fatal(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            app = self._parts.settings.app_id
            log.error("%s has stopped, and receives nothing: %s", app, error)
