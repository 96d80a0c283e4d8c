"""The `Host` for user code on asyncio."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from .._base.host import Host, P
from .calls import LoopCalls
from .cancelling import TaskScope
from .thread import TrioThread
from .waiting import Ending, outlast, resolver

T = TypeVar("T")

#: In a handler: its client's. The run's journal can be used only on that host's thread.
serving_host = ContextVar[Host]("lark_trio host")


class AsyncioHost(Host):
    """Its Trio thread lives for as long as anything holds it."""

    _calls: LoopCalls

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: TrioThread | None = None
        self._holders = 0

    @asynccontextmanager
    async def held(self, *, home: bool = False) -> AsyncIterator[None]:
        thread = self._hold()
        if home:
            self._calls.make_home()
        try:
            yield
        finally:
            await self._let_go(thread)

    def _hold(self) -> TrioThread:
        with self._lock:
            if self._thread is None:
                thread = TrioThread()
                thread.start()
                self._thread, self._calls = thread, LoopCalls(thread)
            self._holders += 1
            return self._thread

    async def _let_go(self, thread: TrioThread) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders:
                return
            self._thread = None
            del self._calls  # or it would keep the loop and its variables alive
        thread.close(resolver(ended := Ending()))
        try:
            await ended
        finally:
            if ended.done():
                thread.join()  # it has only to return

    def call(self, fn: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        return self._calls.call(fn, args)

    async def engine(
        self, fn: Callable[..., Awaitable[T]], *args: Any, warn: Callable[[], None] | None = None
    ) -> T:
        """At a cancellation, `warn` is called on Trio, ahead of all that are made with this one.

        At its end `asyncio.run` cancels every task, in no order. Unless the engine has heard of its
        own end first, it takes each of the others for the doing of a handler.
        """
        done, thread = Ending(), self._hold()

        def cancel() -> None:
            if warn is not None:
                thread.soon(warn)
            done.get_loop().call_soon(thread.cancel, job)

        try:
            job = thread.submit(fn, args, resolver(done))
            done.on_cancel = cancel
            await done
        finally:
            done.on_cancel = None  # which leads back to it
            await self._let_go(thread)
        return job.result()

    async def checkpoint(self) -> None:
        await asyncio.sleep(0)

    def cancel_scope(self) -> TaskScope:
        return TaskScope()

    async def clean_up(self, fn: Callable[[], Awaitable[object]], seconds: float) -> None:
        with (scope := TaskScope()):  # in this task, as a generator may hold a task group
            timer = asyncio.get_running_loop().call_later(seconds, scope.cancel)
            try:
                await fn()
            finally:
                timer.cancel()

    async def fetch(self, fn: Callable[..., Awaitable[P]], *args: Any) -> P:
        made: list[P] = []

        async def make() -> None:
            made.append(await fn(*args))

        async def give_back() -> None:
            made[0].settle(False)

        try:
            await self.engine(make)
        except asyncio.CancelledError:
            if made:  # on the other thread, it had not seen the cancellation in time
                await self.engine(give_back)
            raise
        if self._thread is not None:  # with no `await`, as that could be cancelled in its turn
            self._thread.soon(lambda: made[0].settle(True))
        return made[0]

    @asynccontextmanager
    async def alongside(self, fn: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        task = asyncio.ensure_future(self.engine(fn))
        try:
            yield
        except BaseException:
            task.cancel()
            raise
        finally:
            await outlast(task, task.cancel)
            if not task.cancelled():
                task.exception()  # the block's own takes its place
        task.result()

    def alarm(self) -> tuple[Callable[[], None], Callable[[], Awaitable[object]]]:
        future = asyncio.get_running_loop().create_future()
        return resolver(future), lambda: future
