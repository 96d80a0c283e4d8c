"""User code on an asyncio loop, the engine on Trio in a thread of its own.

A thread rather than guest mode: heartbeats and acks go on while the application blocks its loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar, cast

import trio

from .._base.host import Host

T = TypeVar("T")

#: Calls that come closer together than this share one wake-up of the asyncio loop.
BATCH_WINDOW = 0.001


async def outlast(future: asyncio.Future[Any], on_cancel: Callable[[], object]) -> None:
    """Wait for `future` to the end. A cancellation is passed on, and raised only after that."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled is not None:
        if not future.cancelled():
            future.exception()  # the cancellation takes its place
        raise cancelled


def resolver(future: asyncio.Future[None]) -> Callable[[], None]:
    """A function that completes `future` from any thread, any number of times."""

    def resolve() -> None:
        if not future.done():
            future.set_result(None)

    def ring() -> None:
        with suppress(RuntimeError):  # its loop is closed, so nobody waits
            future.get_loop().call_soon_threadsafe(resolve)

    return ring


class _Call:
    """A Trio task's call of user code."""

    __slots__ = ("args", "error", "fn", "result", "task", "waiter")

    def __init__(self, fn: Callable[..., Awaitable[Any]], args: tuple[Any, ...]) -> None:
        self.fn = fn
        self.args = args
        self.waiter = trio.lowlevel.current_task()
        self.task: asyncio.Task[Any] | None = None
        self.result: Any = None
        self.error: BaseException | None = None


class _TrioThread:
    _token: trio.lowlevel.TrioToken
    _nursery: trio.Nursery

    def __init__(self) -> None:
        self.users = 0
        self.make_home()
        self._on_end: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._before_start: list[Callable[[], None]] | None = []
        self._calls: set[_Call] = set()
        self._to_start: deque[_Call] = deque()
        self._to_finish: deque[_Call] = deque()
        self._loop_woken = self._trio_woken = False
        self._last_wake = 0.0
        # A daemon, as a loop that is dropped without cancelling its tasks never tells us.
        self._thread = threading.Thread(target=self._main, name="lark-trio", daemon=True)
        self._thread.start()

    def make_home(self) -> None:
        """Run user code on the caller's loop, with the caller's context variables."""
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()

    def soon(self, fn: Callable[[], None]) -> None:
        with self._lock:
            if self._before_start is not None:
                self._before_start.append(fn)
                return
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(fn)

    def spawn(self, fn: Callable[[], Awaitable[None]]) -> None:
        self.soon(lambda: self._nursery.start_soon(fn))

    async def close(self) -> None:
        ended = asyncio.get_running_loop().create_future()
        self._on_end = resolver(ended)
        self.soon(lambda: self._nursery.cancel_scope.cancel())
        try:
            await outlast(ended, lambda: None)
        finally:
            if ended.done():
                self._thread.join()  # it has only to return

    def _main(self) -> None:
        try:
            contextvars.Context().run(trio.run, self._serve)
        finally:
            self._on_end()

    async def _serve(self) -> None:
        async with trio.open_nursery() as self._nursery:
            self._token = trio.lowlevel.current_trio_token()
            with self._lock:
                for fn in self._before_start or ():
                    fn()
                self._before_start = None
            await trio.sleep_forever()

    # From Trio to the loop and back, with one wake-up for a batch each way.

    async def call(self, fn: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> T:
        call = _Call(fn, args)
        self._calls.add(call)
        self._to_start.append(call)
        if not self._loop_woken or self._loop.is_closed():
            self._loop_woken = True
            if len(self._calls) > 1 and time.monotonic() - self._last_wake < BATCH_WINDOW:
                self._nursery.start_soon(self._wake_loop_later)
            else:
                self._wake_loop()

        def abort(_: object) -> trio.lowlevel.Abort:
            self._tell_loop(self._cancel, call)
            return trio.lowlevel.Abort.FAILED  # we wait until the user's code has unwound

        await trio.lowlevel.wait_task_rescheduled(abort)
        if call.error is None:
            return cast(T, call.result)
        if isinstance(call.error, Exception):
            raise call.error
        await trio.lowlevel.checkpoint_if_cancelled()
        raise RuntimeError(f"ended by {type(call.error).__name__}") from call.error

    async def _wake_loop_later(self) -> None:
        try:
            await trio.sleep(BATCH_WINDOW)
        finally:
            self._wake_loop()

    def _wake_loop(self) -> None:
        self._last_wake = time.monotonic()
        self._tell_loop(self._start_calls)

    def _tell_loop(self, fn: Callable[..., None], *args: object) -> None:
        try:
            self._loop.call_soon_threadsafe(fn, *args, context=self._context)
        except RuntimeError:
            self.soon(self._give_up)

    def _give_up(self) -> None:
        """The loop was closed under us. Staying connected would ack events that nobody handles."""
        self._nursery.cancel_scope.cancel()
        for call in self._calls:
            call.error = asyncio.CancelledError()
            self._to_finish.append(call)
        self._finish_calls()

    def _start_calls(self) -> None:
        self._loop_woken = False
        for _ in range(len(self._to_start)):
            call = self._to_start.popleft()
            call.task = self._loop.create_task(self._run(call))

    def _cancel(self, call: _Call) -> None:
        self._start_calls()
        if call.task is not None:
            call.task.cancel()
            call.task.add_done_callback(lambda _: self._unstarted(call))

    async def _run(self, call: _Call) -> None:
        try:
            call.result = await call.fn(*call.args)
        except Exception as error:
            call.error = error
        except BaseException as error:
            call.error = error
            raise
        finally:
            self._done(call)  # now, as the next handler may block the loop

    def _unstarted(self, call: _Call) -> None:
        if call.task is not None:  # cancelled before its first step
            call.error = asyncio.CancelledError()
            self._done(call)

    def _done(self, call: _Call) -> None:
        call.task = None
        self._to_finish.append(call)
        if not self._trio_woken:
            self._trio_woken = True
            self.soon(self._finish_calls)

    def _finish_calls(self) -> None:
        self._trio_woken = False
        while self._to_finish:
            call = self._to_finish.popleft()
            if call in self._calls:
                self._calls.remove(call)
                trio.lowlevel.reschedule(call.waiter)


class AsyncioHost(Host):
    """Its Trio thread lives for as long as anything holds it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: _TrioThread | None = None

    @asynccontextmanager
    async def held(self, *, home: bool = False) -> AsyncIterator[_TrioThread]:
        with self._lock:
            thread = self._thread = self._thread or _TrioThread()
            thread.users += 1
        if home:
            thread.make_home()
        try:
            yield thread
        finally:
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
        results: list[T] = []
        errors: list[Exception] = []

        async def run() -> None:
            try:
                with scope:
                    results.append(await fn(*args))
            except Exception as error:
                errors.append(error)
            finally:
                ring()

        async with self.held() as thread:
            thread.spawn(run)
            await outlast(done, lambda: thread.soon(scope.cancel))
        if errors:
            raise errors.pop()
        if not results:
            raise RuntimeError("the client's event loop was closed")
        return results[0]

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
        task.result()

    def alarm(self) -> tuple[Callable[[], None], Callable[[], Awaitable[object]]]:
        future = asyncio.get_running_loop().create_future()
        return resolver(future), lambda: future
