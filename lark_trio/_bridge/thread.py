"""The thread that Trio runs in, and its calls of user code on the asyncio loop.

A thread rather than guest mode: heartbeats and acks go on while the application blocks its loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import trio

from .._base.tasks import leaves
from .waiting import outlast, resolver

T = TypeVar("T")
_Job = Callable[[], Awaitable[None]]

#: Calls that come closer together than this share one wake-up of the asyncio loop.
BATCH_WINDOW = 0.001


def adopt(context: contextvars.Context) -> None:
    """Give the running task the variables of `context`, on top of those that it has.

    sniffio is not misled by them: Trio marks its thread, and the mark outranks any variable.
    """
    for variable, value in context.items():
        variable.set(value)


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


class TrioThread:
    _token: trio.lowlevel.TrioToken
    _nursery: trio.Nursery

    def __init__(self) -> None:
        self.users = 0
        self.make_home()
        self._on_end: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._before_start: list[Callable[[], None]] | None = []
        # Unbounded, but each entry is a task on the loop that waits for it.
        self._to_spawn: deque[_Job] = deque()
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

    def spawn(self, fn: _Job) -> None:
        self._to_spawn.append(fn)
        self.soon(self._start_job)

    def _start_job(self) -> None:
        if not self._nursery.cancel_scope.cancel_called:
            self._nursery.start_soon(self._run_oldest_job)

    async def _run_oldest_job(self) -> None:
        """Trio shuffles tasks that start together, where asyncio keeps their order.

        So a task picks its job only as it starts, and sends line up in the order they were made.
        """
        await self._to_spawn.popleft()()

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
        if not isinstance(call.error, asyncio.CancelledError | KeyboardInterrupt):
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
            adopt(call.waiter.context)  # which is at rest, as its task waits for us
            call.result = await call.fn(*call.args)
        except asyncio.CancelledError as error:
            call.error = error
            raise
        except BaseException as error:  # left to the task, SystemExit would end the loop
            call.error = error
            for leaf in leaves(error):
                if isinstance(leaf, KeyboardInterrupt):
                    call.error = leaf
                    raise leaf from None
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
