"""One `serve`: the nursery tree, and the order in which it comes down."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

import trio

from .._base.errors import InboxError, LarkError
from .._base.logs import label_records
from .._base.source import Source
from .._base.status import State
from .._base.tasks import Uninterrupted, bare_errors, open_nursery
from .._bot.events.context import Context
from .._engine.engine import Engine, open_engine
from .._engine.shared import Shared
from .._sources.timers import Timers
from .._store.contract import Profile, Store
from .._store.inbox import Inbox
from . import sources
from .equipment import Equipment
from .sources import MakeSource

log = logging.getLogger("lark_trio")

Lifespan = Callable[[], AbstractAsyncContextManager[object]]

#: Between a standby's tries to take over.
STANDBY_PAUSE = 0.2


class Serving:
    """Made on the caller's thread, so that it can be stopped before Trio has started it."""

    def __init__(
        self, parts: Equipment, make_source: MakeSource, lifespans: Sequence[Lifespan]
    ) -> None:
        self._parts = parts
        self._settings = parts.settings
        self._make_source = make_source
        self._lifespans = lifespans
        self._grace = parts.settings.timing.grace_period
        self._token: trio.lowlevel.TrioToken | None = None
        self._stop_asked = False
        self._stopped = trio.Event()
        #: Cancelled by a stop that comes before it stands by or has a source.
        self._scope = trio.CancelScope()
        self._has_begun = False
        self.source: Source | None = None
        self._running: tuple[Engine, Timers] | None = None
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
        """After the clock was put forward: take in the timers and the waits that are due."""
        if self._running is not None:
            engine, timers = self._running
            self._parts.values.clock.realign()
            await timers.catch_up()
            await engine.supply.next_commit()

    def abandon(self) -> None:
        """Just before `serve` is cancelled: cut its runs off, for a later one to go on with."""
        if self._running is not None:
            self._running[0].abandon()

    def _soon(self, fn: Callable[[], object]) -> None:
        if self._token is not None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(fn)

    def _stop(self) -> None:
        self._stopped.set()
        if not self._has_begun:
            self._scope.cancel()
        elif self.source is not None:
            self.source.halt()

    async def serve(self, on_started: Callable[[], None]) -> None:
        """`on_started` is called when it is connected or stands by, and may be called again."""
        parts = self._parts
        self._token = trio.lowlevel.current_trio_token()
        error = None
        label_records()
        try:
            parts.status.change(State.CONNECTING)
            await trio.lowlevel.checkpoint()
            if self._stop_asked:
                return
            self._settings.require_credentials()
            async with parts.transport.open():
                with bare_errors(), self._scope:
                    if self._lifespans:
                        await parts.host.call(self._within_lifespans, on_started)
                    else:
                        await self._with_inbox(on_started)
                if self._scope.cancelled_caught and self._has_begun:
                    log.warning("cancelled a lifespan hook: end its tasks after its `yield`")
            if self._fatal is not None:
                raise self._fatal
        except Exception as failure:
            error = failure
            raise
        finally:
            parts.counters.accepted = 0
            parts.status.change(State.STOPPED, error)

    async def _within_lifespans(self, on_started: Callable[[], None]) -> None:
        """On the user's loop."""
        async with AsyncExitStack() as stack:
            for lifespan in self._lifespans:
                await stack.enter_async_context(lifespan())
            await self._parts.host.engine(self._with_inbox, on_started)

    async def _with_inbox(self, on_started: Callable[[], None]) -> None:
        values = self._parts.values
        store = await values.load_store()
        async with store.opened(self._settings.app_id):
            log.info("%s: its inbox is %s", self._settings.app_id, store.name)
            if await self._take_over(store, on_started):
                with values.through(inbox := Inbox(store, values.clock)):
                    await self._run(inbox, on_started)
        # What is left is the lifespan hooks' clean-up.
        self._scope.deadline = trio.current_time() + max(self._grace, 1)

    async def _take_over(self, store: Store, on_started: Callable[[], None]) -> bool:
        """Stand by for as long as another client serves from the store. False after a stop."""
        handlers, status, app = self._parts.handlers, self._parts.status, self._settings.app_id
        role = "\n".join(sorted(handlers.types)) if handlers.has_only_timers else ""
        profile = Profile(handlers.types, role, handlers.version)
        if await store.take_over(profile):
            return True
        if self._make_source not in (sources.link, sources.any_link, sources.nothing):
            raise InboxError(
                f"another client of {app} is serving from {store.name}, and a webhook's workers "
                "cannot stand by, as each must answer the requests that reach it: run one worker, "
                'or give them all a Redis inbox, such as inbox="redis://host:6379/0"'
            )
        log.warning("%s: stands by, as another client is serving from %s", app, store.name)
        self._has_begun = True
        status.change(State.STANDBY)
        on_started()
        while not await store.take_over(profile):
            with trio.move_on_after(STANDBY_PAUSE):
                await self._stopped.wait()
                return False
        log.info("%s: takes over from the client that has ended", app)
        status.change(State.CONNECTING)
        return True

    async def _run(self, inbox: Inbox, on_started: Callable[[], None]) -> None:
        """Here the sources and the engine meet."""
        parts = self._parts
        shared = Shared(
            Context(parts.host, parts.api, parts.transport), parts.handlers, inbox, parts.story
        )
        async with open_nursery() as nursery, open_engine(shared, parts.status) as engine:
            source = self._make_source(parts, engine.receive)
            timers = Timers(parts.values, parts.handlers, engine.receive)

            def connected() -> None:
                engine.note_link()
                on_started()

            try:
                await trio.lowlevel.checkpoint()
                self.source, self._running, self._has_begun = source, (engine, timers), True
                parts.values.on_timer = engine.supply.on_timer = timers.expect
                if self._stopped.is_set():  # while it stood by
                    source.halt()
                Uninterrupted(nursery).start_soon(self._run_source, source, connected)
                async with open_nursery() as until_stopped:
                    until_stopped.start_soon(timers.run)
                    await self._stopped.wait()
                    until_stopped.cancel_scope.cancel()
                parts.status.change(State.STOPPING, self._fatal)
                await engine.drain(self._grace)
            finally:
                self._running = parts.values.on_timer = None
                engine.abandon()
                source.close()
                parts.status.change(State.STOPPING)

    async def _run_source(self, source: Source, on_connected: Callable[[], None]) -> None:
        try:
            await source.run(on_connected)
        except LarkError as error:
            self._fatal = error  # raised once the accepted events have had their grace
            self._stopped.set()
