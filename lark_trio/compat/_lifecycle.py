"""A client's sessions: beginning one, waiting for its link, ending it, and raising its error.

It stands apart from the client, whose subclasses give their own attributes any name they like.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, TypeVar

from .._base.errors import LarkError, TooManyConnectionsError
from .._client.parts import Parts
from . import _loop
from ._arguments import Provider
from ._exceptions import translate
from ._session import Session

T = TypeVar("T")

log = logging.getLogger("lark_trio.compat")

ALREADY_SERVING = "this client is already serving: make another Client"
#: How long `start` waits for a task that called `_disconnect` and has more to do.
DISCONNECT_WAIT = 2.0
#: And then for the thread that submitted it, which may have a last call for a loop it saw open.
LINGER = 0.25


class Lifecycle:
    def __init__(
        self,
        parts: Parts,
        provider: Provider | None,
        on_begin: Callable[[], None],
        hook: Callable[[str], None],
    ) -> None:
        """`on_begin` and `hook`, which takes a hook's name, are called on the session's loop."""
        self._parts = parts
        self._provider = provider
        self._on_begin = on_begin
        self._hook = hook
        self._retrying = False
        #: The latest, which may have ended.
        self.session: Session | None = None
        #: What runs the handlers after `connect`.
        self._background: asyncio.Task[None] | None = None
        self._disconnecting: frozenset[asyncio.Task[Any]] = frozenset()

    @property
    def serving(self) -> Session | None:
        return None if self.session is None or self.session.ended else self.session

    def run(self, connect: Callable[[], Awaitable[None]]) -> None:
        """Block until the end, which a program may bring about in any way."""
        with _loop.current() as loop:
            if (session := self.serving) and not session.stopping and session.loop is not loop:
                raise RuntimeError(ALREADY_SERVING)
            main = loop.create_task(self._main(connect))
            try:
                _loop.run_awake(main)
            finally:
                if self.session is not None:
                    self.session.abandon()
                _loop.end(loop, [t for t in (main, self._background) if t and t.get_loop() is loop])

    async def _main(self, connect: Callable[[], Awaitable[None]]) -> None:
        try:
            await connect()
            while True:
                if background := self._background:
                    await background
                await self._see_disconnects_out()
                if self._background is background:  # or else a watchdog has connected again
                    return
        except Exception:
            await self._see_disconnects_out()
            raise

    async def _see_disconnects_out(self) -> None:
        while tasks := self._disconnecting:
            self._disconnecting = frozenset()
            await asyncio.wait(tasks, timeout=DISCONNECT_WAIT)
            await asyncio.sleep(LINGER)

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
        task = asyncio.current_task()
        if task and self.session and task.get_loop() is self.session.loop:
            self._disconnecting = frozenset(t for t in (task, *self._disconnecting) if not t.done())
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
        raised = self._provider and self._provider.error
        if raised is not None and raised in (error, error.__cause__):
            raise raised
        # The SDKs give the handshake's status, not the reason that comes with it.
        cause = error.__cause__ if isinstance(error, TooManyConnectionsError) else None
        raise translate(error, (cause if isinstance(cause, LarkError) else error).code) from error

    def _begin(self) -> Session:
        if self.serving:
            raise RuntimeError(ALREADY_SERVING)
        retrying, self._retrying = self._retrying, False
        self._on_begin()
        self.session = session = Session(self._parts, self._hook, retrying)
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
