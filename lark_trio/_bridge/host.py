"""The `Host` for user code on asyncio."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import trio

from .._base.host import Host, P
from .cancelling import TaskScope
from .thread import TrioThread, adopt
from .waiting import outlast, resolver

T = TypeVar("T")


class AsyncioHost(Host):
    """Its Trio thread lives for as long as anything holds it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: TrioThread | None = None

    @asynccontextmanager
    async def held(self, *, home: bool = False) -> AsyncIterator[TrioThread]:
        thread = self._hold()
        if home:
            thread.make_home()
        try:
            yield thread
        finally:
            await self._let_go(thread)

    def _hold(self) -> TrioThread:
        with self._lock:
            thread = self._thread = self._thread or TrioThread()
            thread.users += 1
        return thread

    async def _let_go(self, thread: TrioThread) -> None:
        with self._lock:
            thread.users -= 1
            if last := not thread.users:
                self._thread = None
        if last:
            await thread.close()

    def call(self, fn: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        assert self._thread is not None
        return self._thread.call(fn, args)

    async def engine(self, fn: Callable[..., Awaitable[T]], *args: Any) -> T:
        done = asyncio.get_running_loop().create_future()
        ring, scope = resolver(done), trio.CancelScope()
        context = contextvars.copy_context()
        results: list[T] = []
        errors: list[BaseException] = []

        async def run() -> None:
            adopt(context)
            try:
                with scope:
                    results.append(await fn(*args))
            except BaseException as error:
                errors.append(error)
                await trio.lowlevel.checkpoint_if_cancelled()  # the thread's own end passes
            finally:
                ring()

        thread = self._hold()
        try:
            thread.spawn(run)
            await outlast(done, lambda: thread.soon(scope.cancel))
        finally:
            await self._let_go(thread)
        if errors:
            raise errors.pop()
        if not results:
            raise RuntimeError("the client's event loop was closed")
        return results[0]

    async def checkpoint(self) -> None:
        await asyncio.sleep(0)

    def cancel_scope(self) -> TaskScope:
        return TaskScope()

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
