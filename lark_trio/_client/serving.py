"""One `serve`: the nursery tree, and the order in which it comes down."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

import trio

from .._api.transport import Transport
from .._base.errors import LarkError
from .._base.settings import Settings
from .._base.stats import Counters
from .._base.status import Board, State
from .._base.tasks import Uninterrupted, bare_errors, in_thread, open_nursery
from .._bot.event import Context
from .._bot.handling import Router
from .._dispatch.dispatcher import Dispatcher
from .._inbox.base import Inbox
from .._inbox.durable import DurableInbox
from .._inbox.memory import MemoryInbox
from .._inbox.urls import MEMORY, store_for
from .._sources.link.reconnect import Link

log = logging.getLogger("lark_trio")

Lifespan = Callable[[], AbstractAsyncContextManager[object]]


class Parts:
    """What a client keeps from one `serve` to the next."""

    def __init__(self, settings: Settings, context: Context, transport: Transport) -> None:
        self.settings = settings
        self.context = context
        self.transport = transport
        self.board = Board()
        self.counters = Counters()
        self.memory = MemoryInbox(settings.limits.dedupe_ids, settings.timing.dedupe_window)


class Run:
    """Made on the caller's thread, so that it can be stopped before Trio has started it."""

    def __init__(self, parts: Parts, router: Router, lifespans: Sequence[Lifespan]) -> None:
        self._parts = parts
        self._router = router
        self._lifespans = lifespans
        self._token: trio.lowlevel.TrioToken | None = None
        self._stop_asked = False
        self._stopped = trio.Event()
        #: Cancelled by a stop that comes before the link exists.
        self._scope = trio.CancelScope()
        self._link: Link | None = None
        self._fatal: LarkError | None = None

    def stop(self) -> None:
        """From any thread, or a signal handler."""
        self._stop_asked = True
        self._soon(self._stop)

    def reconnect(self) -> None:
        """From any thread."""
        if self._link is not None:
            self._soon(self._link.reconnect)

    def _soon(self, fn: Callable[[], object]) -> None:
        if self._token is not None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(fn)

    def _stop(self) -> None:
        self._stopped.set()
        if self._link is None:
            self._scope.cancel()
        else:
            self._link.halt()

    async def serve(self, on_connected: Callable[[], None]) -> None:
        parts = self._parts
        self._token = trio.lowlevel.current_trio_token()
        if self._stop_asked:
            return await trio.lowlevel.checkpoint()
        error = None
        try:
            parts.board.change(State.CONNECTING)
            parts.settings.require_credentials()
            async with parts.transport.open():
                with bare_errors(), self._scope:
                    if self._lifespans:
                        await parts.context.host.call(self._within_lifespans, on_connected)
                    else:
                        await self._serve(on_connected)
                if self._scope.cancelled_caught and self._link is not None:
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
            await self._parts.context.host.engine(self._serve, on_connected)

    async def _open_inbox(self) -> Inbox:
        parts, settings = self._parts, self._parts.settings
        if settings.inbox is None or settings.inbox == MEMORY:
            return parts.memory
        # In a thread for the sake of a slow import.
        store = await in_thread(store_for, settings.inbox, settings.timing, abandon=True)
        return DurableInbox(store, settings, parts.counters)

    async def _serve(self, on_connected: Callable[[], None]) -> None:
        parts, settings = self._parts, self._parts.settings
        inbox = await self._open_inbox()
        dispatcher = Dispatcher(
            settings,
            self._router,
            parts.context,
            (inbox, parts.memory),
            parts.board,
            parts.counters,
        )
        async with AsyncExitStack() as stack:
            for opened in dict.fromkeys([parts.memory, inbox]):
                await stack.enter_async_context(opened.open(dispatcher))
            await trio.lowlevel.checkpoint()
            link = Link(
                settings, parts.context.host, parts.board, parts.counters, dispatcher.receive
            )
            self._link = link
            parts.context.session = dispatcher
            try:
                async with open_nursery() as nursery:
                    try:
                        dispatcher.start(nursery)
                        Uninterrupted(nursery).start_soon(self._keep_connected, link, on_connected)
                        await self._stopped.wait()
                        parts.board.change(State.STOPPING, self._fatal)
                        await dispatcher.drain(settings.timing.grace_period)
                    finally:
                        dispatcher.abandon()
                        link.close()
                        parts.board.change(State.STOPPING)
                    nursery.cancel_scope.cancel()
            finally:
                parts.context.session = None
        # What is left is the lifespan hooks' clean-up.
        self._scope.deadline = trio.current_time() + max(settings.timing.grace_period, 1)

    async def _keep_connected(self, link: Link, on_connected: Callable[[], None]) -> None:
        try:
            await link.run(on_connected)
        except LarkError as error:
            self._fatal = error  # raised once the accepted events have had their grace
            self._stopped.set()
