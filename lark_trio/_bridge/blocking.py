"""Blocking calls of Trio code, from any thread, in any process that has inherited the object."""

from __future__ import annotations

import contextvars
import math
import os
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar

import trio

from .._base.errors import ConfigError, NetworkError
from .thread import Job, TrioThread

T = TypeVar("T")

#: For a cancelled call to unwind, before Ctrl-C or `close` goes on without it.
UNWIND = 5.0


class OutOfTime(NetworkError, TimeoutError):
    """A blocking call's timeout has passed."""


def check_timeout(timeout: object) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise ConfigError(f"timeout is more than 0 seconds, or math.inf, not {timeout!r}")
    return timeout


class _Process:
    """What belongs to one process. A fork copies no thread, and may copy a lock that is held."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.thread: TrioThread | None = None


def _close(processes: dict[int, _Process]) -> TrioThread | None:
    """It takes no lock, as the garbage collector may call it anywhere."""
    process = processes.pop(os.getpid(), None)
    if process is None or process.thread is None or not process.thread.is_alive:
        return None
    process.thread.close(lambda: None)
    return process.thread


async def _hold(resource: AbstractAsyncContextManager[object]) -> None:
    await resource.__aenter__()
    try:
        await trio.sleep_forever()
    finally:
        with trio.move_on_after(UNWIND, shield=True):
            await resource.__aexit__(None, None, None)


class Blocking:
    """Its thread starts with the first call, and keeps `resource` entered until it is closed.

    A parent's thread and connections are left alone after a fork. The thread is a daemon and is
    not closed at exit, so that an ``atexit`` function can still make calls.
    """

    def __init__(self, resource: AbstractAsyncContextManager[object], timeout: float) -> None:
        self._resource = resource
        self._timeout = check_timeout(timeout)
        self._processes: dict[int, _Process] = {}
        weakref.finalize(self, _close, self._processes).atexit = False

    def close(self) -> None:
        """Calls that are under way fail. A later one starts a new thread."""
        if thread := _close(self._processes):
            thread.join(UNWIND + 1)

    def call(self, fn: Callable[[], Awaitable[T]], timeout: float | None) -> T:
        seconds = self._seconds(timeout)

        async def in_time() -> T:
            with trio.move_on_after(seconds):
                return await fn()
            raise _out_of_time(seconds)

        return self._finish(*self._start(in_time))

    def each(self, items: AsyncIterator[T], timeout: float | None) -> Iterator[T]:
        """`timeout` is for each item."""

        async def step() -> list[T]:
            async for item in items:
                return [item]
            return []

        while found := self.call(step, timeout):
            yield found[0]

    @contextmanager
    def entered(self, block: AbstractAsyncContextManager[T], timeout: float | None) -> Iterator[T]:
        """One task holds it, as its scopes demand. `timeout` is for entering, and for leaving."""
        seconds, leaving, ready = self._seconds(timeout), trio.Event(), threading.Event()
        values: list[T] = []
        failures: list[Exception] = []

        async def hold() -> None:
            with trio.move_on_after(seconds) as scope:
                async with block as value:
                    scope.deadline = math.inf
                    values.append(value)
                    ready.set()
                    await leaving.wait()
                    scope.deadline = trio.current_time() + seconds
                    if failures:
                        raise failures.pop()
            if scope.cancelled_caught:
                raise _out_of_time(seconds)

        thread, job, done = self._start(hold, ready)
        try:
            ready.wait()
            if values:
                yield values[0]
        except Exception as error:  # the block gets it, and raises it again
            failures.append(error)
        except BaseException:
            thread.cancel(job)
            done.wait(UNWIND)
            raise
        thread.soon(leaving.set)
        self._finish(thread, job, done)

    def _seconds(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else check_timeout(timeout)

    def _start(
        self, fn: Callable[[], Awaitable[T]], also: threading.Event | None = None
    ) -> tuple[TrioThread, Job[T], threading.Event]:
        thread, done = self._thread(), threading.Event()

        def on_done() -> None:
            done.set()
            if also is not None:
                also.set()

        return thread, _submit(thread, fn, on_done), done

    def _finish(self, thread: TrioThread, job: Job[T], done: threading.Event) -> T:
        try:
            done.wait()
        except BaseException:  # as from Ctrl-C
            thread.cancel(job)
            done.wait(UNWIND)
            raise
        return job.result()

    def _thread(self) -> TrioThread:
        if sys.is_finalizing():
            raise RuntimeError("Python has ended its threads: make the call from atexit instead")
        process = self._processes.setdefault(os.getpid(), _Process())
        with process.lock:
            if process.thread is None or not process.thread.is_alive:
                thread, resource = TrioThread(), self._resource
                thread.start()
                _submit(thread, lambda: _hold(resource), lambda: None)
                process.thread = thread
            return process.thread


def _submit(
    thread: TrioThread, fn: Callable[[], Awaitable[T]], on_done: Callable[[], None]
) -> Job[T]:
    """Without the caller's variables: a handler's journal belongs to another Trio run."""
    return contextvars.Context().run(thread.submit, fn, (), on_done)


def _out_of_time(seconds: float) -> OutOfTime:
    return OutOfTime(
        f"the call did not end within {seconds:g} s, and may or may not have been carried out: "
        "check the network, or pass a longer timeout="
    )
