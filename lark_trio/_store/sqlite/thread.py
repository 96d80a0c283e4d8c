"""The thread that owns a file's connection. It lasts, as starting work in one costs far less."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Literal, TypeVar

import trio
from msgspec import Struct

T = TypeVar("T")

#: Between looks for what other connections have written, and the same where an ack may wait for it.
LOOK_INTERVAL, EAGER_INTERVAL = 1.0, 0.1

# Waking a thread costs far more than a look, so the oldest of a Trio run's looks for them all.
_crew = trio.lowlevel.RunVar[list["Thread"]]("lark_trio inbox threads")


class _Work(Struct):
    fn: Callable[..., Any]
    args: tuple[object, ...]
    is_done: bool = False
    result: Any = None
    error: Exception | None = None


class Thread:
    """Made on Trio. `close` must follow."""

    def __init__(self) -> None:
        #: Called while the thread is idle, perhaps by another. True is news.
        self.look: Callable[[], bool] | None = None
        #: Whether another client is known to serve from the file.
        self.has_company: Callable[[], bool] = lambda: False
        self._token = trio.lowlevel.current_trio_token()
        self._work: SimpleQueue[_Work | Literal["take over", "end"]] = SimpleQueue()
        self._busy = threading.Lock()
        self._crew = _crew.get([])
        _crew.set(self._crew)
        self._news = trio.Event()
        self._thread = threading.Thread(target=self._main, name="lark-trio inbox", daemon=True)
        # A socket wakes the caller itself, where `run_sync_soon` would go by way of another task.
        self._bell, self._ringer = socket.socketpair()
        self._crew.append(self)
        try:
            self._thread.start()
        except RuntimeError:  # no thread is left
            self._let_go()
            raise

    async def run(self, fn: Callable[..., T], *args: object) -> T:
        """For one task at a time. If that is cancelled, `fn` still runs, before any later one."""
        self._work.put(work := _Work(fn, args))
        while True:
            await trio.lowlevel.wait_readable(self._bell)
            self._bell.recv(64)
            if work.error is not None:
                raise work.error
            if work.is_done:
                result: T = work.result
                return result

    async def wait_for_news(self) -> None:
        await self._news.wait()
        self._news = trio.Event()

    def close(self) -> None:
        """After the last `run`, when the thread has only to return."""
        self._work.put("end")
        self._thread.join()
        self._let_go()

    def _let_go(self) -> None:
        self._crew.remove(self)
        for heir in self._crew[:1]:
            heir._work.put("take over")
        self._bell.close()
        self._ringer.close()

    def _main(self) -> None:
        self._next_look = time.monotonic() + LOOK_INTERVAL
        while (work := self._next_work()) != "end":
            if isinstance(work, _Work):
                try:
                    with self._busy:
                        work.result, work.is_done = work.fn(*work.args), True
                except Exception as error:
                    work.error = error
                del work  # it holds payloads
                self._ringer.send(b"!")

    def _next_work(self) -> _Work | str:
        while self._crew[:1] == [self]:
            if (left := self._next_look - time.monotonic()) <= 0:
                is_eager = [thread._look() or thread.has_company() for thread in self._crew.copy()]
                left = EAGER_INTERVAL if any(is_eager) else LOOK_INTERVAL
                self._next_look = time.monotonic() + left
            try:
                return self._work.get(timeout=left)
            except Empty:
                continue
        return self._work.get()

    def _look(self) -> bool:
        if not self._busy.acquire(blocking=False):  # a commit looks for itself
            return False
        try:
            if has_news := self.look is not None and self.look():
                with suppress(trio.RunFinishedError):
                    self._token.run_sync_soon(lambda: self._news.set())
            return has_news
        finally:
            self._busy.release()
