"""The class that `install` puts in the SDKs' place, for programs that do not know of us."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, NoReturn

from .._base.errors import LarkError, LoginError, TooManyConnectionsError
from . import _loop
from ._client import Client, find_gateway
from ._exceptions import is_fatal, translate
from ._lifecycle import ALREADY_SERVING, Lifecycle

log = logging.getLogger("lark_trio.compat")

#: How long `start` waits for a task that called `_disconnect` and has more to do.
DISCONNECT_WAIT = 2.0
#: And then for the thread that submitted it, which may have a last call for a loop it saw open.
LINGER = 0.25


class _Provider:
    """An assertion provider that remembers what it raised last."""

    def __init__(self, provider: Any) -> None:
        self._provider = provider
        self.error: Exception | None = None

    def retrieve_token(self, audience: str) -> Any:
        try:
            return self._provider.retrieve_token(audience)
        except Exception as error:
            self.error = error
            if is_fatal(error):
                raise LoginError("the assertion provider refused") from error
            raise


class _SdkLifecycle(Lifecycle):
    """With the SDKs' errors, and a `run` that a program can end in any way."""

    provider: _Provider | None = None
    _disconnecting: frozenset[asyncio.Task[Any]] = frozenset()

    def run(self, connect: Callable[[], Awaitable[None]]) -> None:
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

    async def disconnect(self) -> bool:
        task = asyncio.current_task()
        if task and self.session and task.get_loop() is self.session.loop:
            self._disconnecting = frozenset(t for t in (task, *self._disconnecting) if not t.done())
        return await super().disconnect()

    def fail(self, error: LarkError) -> NoReturn:
        raised = self.provider and self.provider.error
        if raised is not None and raised in (error, error.__cause__):
            raise raised
        # The SDKs give the handshake's status, not the reason that comes with it.
        cause = error.__cause__ if isinstance(error, TooManyConnectionsError) else None
        raise translate(error, (cause if isinstance(cause, LarkError) else error).code) from error

    def _exits(self, error: BaseException) -> bool:
        return not isinstance(error, asyncio.CancelledError)


class InstalledClient(Client):
    """`Client`, but with the SDKs' loop, their errors and the methods that programs wrap."""

    _lifecycle_class = _SdkLifecycle
    _lifecycle: _SdkLifecycle
    #: The options of `install`.
    _installed_with: ClassVar[dict[str, Any]] = {}

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {k: value for k, value in self._installed_with.items() if options.get(k) is None}
        provider = options.get("client_assertion_provider")
        watched = None if provider is None else _Provider(provider)
        options["client_assertion_provider"] = watched
        super().__init__(*args, **options)
        self._lifecycle.provider = watched

    # Programs look at it to learn what their version of the SDK takes.
    __init__.__signature__ = inspect.signature(Client.__init__)  # type: ignore[attr-defined]

    def start(self) -> None:
        """Serve on the thread's loop. However this is left, the link closes and stays closed."""

        async def connect() -> None:
            try:
                await self._connect()  # which a subclass may have added to
            except Exception as error:
                if is_fatal(error) or not self._auto_reconnect:
                    raise
                await self._reconnect()

        _loop.refuse_a_running_loop()
        self._lifecycle.run(connect)

    async def _reconnect(self) -> None:
        if self._lifecycle.serving:
            return await super()._reconnect()
        # Past a subclass's `_connect`, which may fail again, to the engine, which keeps trying.
        self._lifecycle.begin_retrying()
        await self._lifecycle.connect()

    # Programs read, wrap and replace these three. The engine calls none of them.

    def _get_conn_url(self, *, timeout: float | None = None) -> str:
        """A fresh URL of the gateway, with credentials in it. It blocks."""
        try:
            found = find_gateway(self._parts, timeout)
            return f"{'wss' if found.secure else 'ws'}://{found.authority}{found.resource}"
        except LarkError as error:
            failure = error
        self._lifecycle.fail(failure)  # out here, so that a provider's error gains no context

    async def _receive_message_loop(self, conn: object = None) -> None:
        """The engine receives. This only waits for the link's end."""
        if (session := self._lifecycle.serving) and (link := session.link):
            await session.until(lambda: session.link is not link)

    async def _handle_message(self, msg: bytes) -> None:
        """Not even a wrapper of this gets frames.

        Programs wrap it to time the link's silence, from the first frame on. One that sees no
        frame leaves a dead link to the engine, which finds it much sooner.
        """
        log.warning("dropped a frame given to _handle_message: lark-trio reads the link itself")
