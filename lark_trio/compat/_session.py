"""One `serve` of the engine, on Trio in a thread, for plain functions on an asyncio loop.

Unlike under `aio`, the engine never waits for that loop in order to end, and none of it runs
there. So a bot may stop its loop for good, or raise an exception into the loop's thread at any
instruction, and the link still closes.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import outcome
import trio

from .._base.status import Changes, State
from .._base.tasks import open_nursery
from .._bridge.thread import Job, TrioThread
from .._bridge.waiting import resolver
from .._client.parts import Parts

T = TypeVar("T")

#: How long an exception that ends a session is held back for the close frame.
PARTING = 0.2


def _run_handler(fn: Callable[[], T]) -> outcome.Maybe[T]:
    """An exit, or whatever else is not an `Exception`, ends the session."""
    try:
        return outcome.Value(fn())
    except Exception as error:
        return outcome.Error(error)
    except asyncio.CancelledError as error:  # the handler's own, as nothing can cancel a function
        failure = RuntimeError("ended by CancelledError")
        failure.__cause__ = error
        return outcome.Error(failure)


class Session:
    """`call` is for the engine, `serve` for the loop, and the rest for any thread."""

    _job: Job[None] | None = None

    def __init__(self, parts: Parts, hook: Callable[[str], None], retrying: bool) -> None:
        """`hook` is called on the loop with the name of a hook that is due."""
        self.loop = asyncio.get_running_loop()
        #: Stands for the link that is up, if one is. Each link has a new one.
        self.link: object | None = None
        self.stopping = False
        self.ended = False
        #: What the engine raised, once it has ended.
        self.error: BaseException | None = None
        self._parts = parts
        self._serving = parts.begin()
        self._hook = hook
        self._retrying = retrying
        self._calls: deque[Callable[[], None]] = deque()
        self._finished: deque[trio.Event] = deque()
        self._waiters: set[Callable[[], None]] = set()
        self._cancelled = False
        self._thread = TrioThread()

    def start(self) -> None:
        thread = self._thread
        self._job = thread.submit(self._run, (), lambda: thread.close(self._end))
        thread.start()

    def cancel(self) -> None:
        """End with no grace."""
        self.stopping = self._cancelled = True
        if self._job is not None:
            self._thread.cancel(self._job)

    def abandon(self) -> None:
        """`cancel`, for a loop that is not running. It blocks for a moment."""
        self.cancel()
        if self._thread.is_alive:
            self._thread.join(PARTING)
        else:  # it has ended, or was interrupted before it could start
            self._end()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait, on any loop, for the end or for `condition`, which is asked at each change."""
        while True:
            changed = asyncio.get_running_loop().create_future()
            self._waiters.add(ring := resolver(changed))
            try:
                if self.ended or condition():
                    return
                await changed
            finally:
                self._waiters.discard(ring)

    async def wait(self) -> None:
        await self.until(lambda: False)
        self._thread.join()  # it has only to return

    # On the loop

    async def serve(self) -> None:
        """Run the engine's calls, one at a time, until it ends. Leaving early ends it too."""
        try:
            while not self.ended:
                await self.until(lambda: self._calls)
                for _ in range(len(self._calls)):
                    contextvars.copy_context().run(self._calls.popleft())
                await asyncio.sleep(0)  # the tasks that handlers made get their turn
            await self.wait()
        except GeneratorExit:  # its loop is gone
            self.cancel()
            raise
        except asyncio.CancelledError:
            self.cancel()
            await self.wait()
            raise
        except BaseException:
            self.cancel()
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.wait(), PARTING)
            raise

    # On Trio

    async def call(self, fn: Callable[[], T]) -> T:
        """Run a handler on the loop. If this is cancelled before its turn, it never runs."""
        results: list[outcome.Maybe[T]] = []
        done = trio.Event()

        def run() -> None:
            if not done.is_set() and not self._cancelled:
                results.append(_run_handler(fn))
                self._finished.append(done)
                if len(self._finished) == 1:  # else Trio has been told already
                    self._thread.soon(self._wake_callers)

        if self.loop.is_closed():  # staying connected would ack events that nobody handles
            self.cancel()
        self._calls.append(run)
        if len(self._calls) == 1:  # else the loop has been told already
            self._changed()
        try:
            await done.wait()
        finally:
            done.set()
        return results.pop().unwrap()

    def _wake_callers(self) -> None:
        while self._finished:
            self._finished.popleft().set()

    def _end(self) -> None:
        if not self.ended:
            self.error = self._job.error if self._job else None
            self._parts.end()
            self.link, self.ended = None, True
            self._changed()

    async def _run(self) -> None:
        async with open_nursery() as nursery:
            nursery.start_soon(self._follow, Changes(self._parts.status, self._parts.host))
            await self._serving.serve(lambda: None)
            nursery.cancel_scope.cancel()

    async def _follow(self, changes: Changes) -> None:
        retrying = self._retrying
        async for status in changes:
            self.link = object() if status.state is State.CONNECTED else None
            if status.state is State.STOPPING:
                self.stopping = True
            if status.state is (State.CONNECTED if retrying else State.WAITING):
                retrying = not retrying
                hook = "on_reconnecting" if retrying else "on_reconnected"
                self._calls.append(functools.partial(self._hook, hook))
            self._changed()

    def _changed(self) -> None:
        for ring in self._waiters.copy():
            ring()
