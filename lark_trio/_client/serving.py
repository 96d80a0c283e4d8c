"""One `serve`: the nursery tree, and the order in which it comes down."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import TYPE_CHECKING

import trio

from .._base.errors import LarkError
from .._base.source import Source
from .._base.status import State
from .._base.tasks import Uninterrupted, bare_errors, open_nursery
from .._engine.run import Engine
from .._inbox.durable import DurableInbox
from .._inbox.urls import load_store
from .._sources.timers import Timers

if TYPE_CHECKING:
    from .parts import Parts

log = logging.getLogger("lark_trio")

Lifespan = Callable[[], AbstractAsyncContextManager[object]]

#: Between looks for timers that another process has set, or that a jump of the clock has made due.
DURABLE_POLL, MEMORY_POLL = 1.0, 60.0


class Serving:
    """Made on the caller's thread, so that it can be stopped before Trio has started it."""

    def __init__(self, parts: Parts, lifespans: Sequence[Lifespan]) -> None:
        self._parts = parts
        self._settings = parts.settings
        self._make_source = parts.source
        self._lifespans = lifespans
        self._grace = parts.settings.timing.grace_period
        self._token: trio.lowlevel.TrioToken | None = None
        self._stop_asked = False
        self._stopped = trio.Event()
        #: Cancelled by a stop that comes before the source exists.
        self._scope = trio.CancelScope()
        self.source: Source | None = None
        self._timers: Timers | None = None
        self._fatal: LarkError | None = None

    def stop(self, grace: float | None = None) -> None:
        """From any thread, or a signal handler."""
        self._grace = self._grace if grace is None else grace
        self._stop_asked = True
        self._soon(self._stop)

    def reconnect(self) -> None:
        """From any thread."""
        if self.source is not None:
            self._soon(self.source.reconnect)

    async def catch_up(self) -> None:
        """Take in the timers that are due, without waiting for the next look."""
        if self._timers is not None:
            await self._timers.catch_up()

    def _soon(self, fn: Callable[[], object]) -> None:
        if self._token is not None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(fn)

    def _stop(self) -> None:
        self._stopped.set()
        if self.source is None:
            self._scope.cancel()
        else:
            self.source.halt()

    async def serve(self, on_connected: Callable[[], None]) -> None:
        parts = self._parts
        self._token = trio.lowlevel.current_trio_token()
        error = None
        try:
            parts.board.change(State.CONNECTING)
            await trio.lowlevel.checkpoint()
            if self._stop_asked:
                return
            self._settings.require_credentials()
            async with parts.transport.open():
                with bare_errors(), self._scope:
                    if self._lifespans:
                        await parts.host.call(self._within_lifespans, on_connected)
                    else:
                        await self._with_inboxes(on_connected)
                if self._scope.cancelled_caught and self.source is not None:
                    log.warning("cancelled a lifespan hook: end its tasks after its `yield`")
            if self._fatal is not None:
                raise self._fatal
        except Exception as failure:
            error = failure
            raise
        finally:
            parts.counters.accepted = 0
            parts.board.change(State.STOPPED, error)

    async def _within_lifespans(self, on_connected: Callable[[], None]) -> None:
        """On the user's loop."""
        async with AsyncExitStack() as stack:
            for lifespan in self._lifespans:
                await stack.enter_async_context(lifespan())
            await self._parts.host.engine(self._with_inboxes, on_connected)

    async def _with_inboxes(self, on_connected: Callable[[], None]) -> None:
        settings, durable = self._settings, None
        async with AsyncExitStack() as stack:
            stack.enter_context(self._parts.memory.open())
            if (store := await load_store(settings)) is not None:
                durable = DurableInbox(store, settings, self._parts.counters)
                await stack.enter_async_context(durable.open())
                await stack.enter_async_context(self._parts.values.using(store.shelf))
            await self._run(durable, on_connected)
        # What is left is the lifespan hooks' clean-up.
        self._scope.deadline = trio.current_time() + max(self._grace, 1)

    async def _run(self, durable: DurableInbox | None, on_connected: Callable[[], None]) -> None:
        """Here the sources and the engine meet."""
        parts = self._parts
        async with open_nursery() as nursery:
            engine = Engine(
                nursery,
                self._settings,
                handlers=parts.handlers,
                api=parts.api,
                transport=parts.transport,
                memory=parts.memory,
                durable=durable,
                board=parts.board,
                counters=parts.counters,
            )
            source = self._make_source(parts, engine.receive)
            poll = DURABLE_POLL if durable else MEMORY_POLL
            timers = Timers(parts.values, parts.handlers, engine.receive, poll)

            def connected() -> None:
                engine.logged_in()
                on_connected()

            try:
                await engine.start()
                await trio.lowlevel.checkpoint()
                self.source, self._timers, parts.values.on_timer = source, timers, timers.expect
                nursery.start_soon(timers.run)
                Uninterrupted(nursery).start_soon(self._run_source, source, connected)
                await self._stopped.wait()
                parts.board.change(State.STOPPING, self._fatal)
                await engine.drain(self._grace)
            finally:
                self._timers = parts.values.on_timer = None
                engine.abandon()
                source.close()
                parts.board.change(State.STOPPING)

    async def _run_source(self, source: Source, on_connected: Callable[[], None]) -> None:
        try:
            await source.run(on_connected)
        except LarkError as error:
            self._fatal = error  # raised once the accepted events have had their grace
            self._stopped.set()
