"""Trio in a thread of its own, for a program that runs something else, or no loop at all.

A thread rather than guest mode: heartbeats and acks go on while the program blocks.
"""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import trio

T = TypeVar("T")


def adopt(context: contextvars.Context) -> None:
    """Give the running task the variables of `context`, on top of those that it has.

    sniffio is not misled by them: Trio marks its thread, and the mark outranks any variable.
    """
    for variable, value in context.items():
        variable.set(value)


def _emptying(queue: deque[T]) -> Iterator[T]:
    """Other threads may add to it and take from it meanwhile."""
    with suppress(IndexError):
        while queue:
            yield queue.popleft()


class Job(Generic[T]):
    """A call of Trio code, with the context variables of whoever made it."""

    def __init__(
        self, fn: Callable[..., Awaitable[T]], args: tuple[Any, ...], on_done: Callable[[], None]
    ) -> None:
        self._fn = fn
        self._args = args
        self._context = contextvars.copy_context()
        self._results: list[T] = []
        self.on_done = on_done
        self.scope = trio.CancelScope()
        self.error: BaseException | None = None

    async def run(self) -> None:
        adopt(self._context)
        try:
            with self.scope:
                self._results.append(await self._fn(*self._args))
        except trio.Cancelled:  # the thread's own end
            raise
        except BaseException as error:
            self.error = error
        finally:
            self.on_done()

    def result(self) -> T:
        """Once, when it is done."""
        try:
            if self.error is not None:
                raise self.error
        finally:
            self.error = None  # its traceback leads back here
        if not self._results:
            raise RuntimeError("the client's event loop was closed")
        return self._results.pop()


class TrioThread:
    """Its methods are for any thread, and only `join` blocks."""

    #: For code on Trio.
    nursery: trio.Nursery

    def __init__(self) -> None:
        self._on_end: deque[Callable[[], None]] = deque()
        self._token: trio.lowlevel.TrioToken | None = None
        self._to_call: deque[Callable[[], None]] = deque()
        self._is_woken = False
        # Unbounded, but each job has a caller that waits for it.
        self._jobs: deque[Job[Any]] = deque()
        self._ended = False
        self._failure: Exception | None = None
        # A daemon, as a loop that is dropped without cancelling its tasks never tells us.
        self._thread = threading.Thread(target=self._main, name="lark-trio", daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def soon(self, fn: Callable[[], None]) -> None:
        """Call `fn` on Trio, unless that has ended. One wake-up serves all who come before it."""
        if self._ended:
            return
        self._to_call.append(fn)
        if self._token is None or self._is_woken:
            return
        try:
            self._is_woken = True
            self._token.run_sync_soon(self._catch_up)
        except trio.RunFinishedError:
            pass
        except BaseException:  # Ctrl-C
            self._is_woken = False
            raise

    def submit(
        self, fn: Callable[..., Awaitable[T]], args: tuple[Any, ...], on_done: Callable[[], None]
    ) -> Job[T]:
        """Jobs start in this order. `on_done` is called once, even if the job never runs."""
        self._jobs.append(job := Job(fn, args, on_done))
        self.soon(self._start_job)
        if self._ended:
            self._tell_of_end()
        return job

    def cancel(self, job: Job[Any]) -> None:
        self.soon(job.scope.cancel)

    def close(self, on_end: Callable[[], None]) -> None:
        """Cancel every job. `on_end` is called once Trio has ended, even if that was earlier."""
        self._on_end.append(on_end)
        self.soon(lambda: self.nursery.cancel_scope.cancel())
        if self._ended:
            self._tell_of_end()

    def join(self, timeout: float | None = None) -> None:
        if self.is_alive:
            self._thread.join(timeout)

    def _main(self) -> None:
        try:
            contextvars.Context().run(trio.run, self._serve)
        except Exception as error:  # Trio could not start, as when no descriptor is left
            self._failure = error
        finally:
            self._ended = True
            self._tell_of_end()

    async def _serve(self) -> None:
        async with trio.open_nursery() as self.nursery:
            self._token = trio.lowlevel.current_trio_token()
            self._catch_up()
            await trio.sleep_forever()

    def _catch_up(self) -> None:
        self._is_woken = False
        for fn in _emptying(self._to_call):
            fn()

    def _start_job(self) -> None:
        if not self.nursery.cancel_scope.cancel_called:
            self.nursery.start_soon(self._run_oldest_job)

    async def _run_oldest_job(self) -> None:
        """Trio shuffles tasks that start together, where its callers expect their order kept.

        So a task picks its job only as it starts, and sends line up in the order they were made.
        """
        await self._jobs.popleft().run()

    def _tell_of_end(self) -> None:
        for job in _emptying(self._jobs):
            job.error = self._failure
            job.on_done()
        for on_end in _emptying(self._on_end):
            on_end()
