"""Trio's calls of user code on an asyncio loop, with one wake-up for a batch each way."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

import trio

from .._base.tasks import leaves
from .thread import TrioThread, adopt

T = TypeVar("T")

#: Calls that come closer together than this share one wake-up of the asyncio loop.
BATCH_WINDOW = 0.001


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


class LoopCalls:
    def __init__(self, thread: TrioThread) -> None:
        self._thread = thread
        self._calls: set[_Call] = set()
        self._to_start: deque[_Call] = deque()
        self._loop_woken = False
        self._last_wake = 0.0
        self.make_home()

    def make_home(self) -> None:
        """Run user code on the caller's loop, with the caller's context variables."""
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()

    async def call(self, fn: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> T:
        call = _Call(fn, args)
        self._calls.add(call)
        self._to_start.append(call)
        if not self._loop_woken or self._loop.is_closed():
            self._loop_woken = True
            if len(self._calls) > 1 and time.monotonic() - self._last_wake < BATCH_WINDOW:
                self._thread.nursery.start_soon(self._wake_loop_later)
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
            self._thread.soon(self._give_up)

    def _give_up(self) -> None:
        """The loop was closed under us. Staying connected would ack events that nobody handles."""
        self._thread.nursery.cancel_scope.cancel()
        for call in list(self._calls):
            call.error = asyncio.CancelledError()
            self._finish(call)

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
            if isinstance(call.error, KeyboardInterrupt):  # the engine hears of its own end first
                self._loop.call_soon(self._done, call)
            else:
                self._done(call)  # now, as the next handler may block the loop

    def _unstarted(self, call: _Call) -> None:
        if call.task is not None:  # cancelled before its first step
            call.error = asyncio.CancelledError()
            self._done(call)

    def _done(self, call: _Call) -> None:
        call.task = None
        self._thread.soon(functools.partial(self._finish, call))

    def _finish(self, call: _Call) -> None:
        if call in self._calls:
            self._calls.remove(call)
            trio.lowlevel.reschedule(call.waiter)
