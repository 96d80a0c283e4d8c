"""The thread that owns a file's connection. It lasts, as starting work in one costs far less."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

import outcome
import trio

T = TypeVar("T")

#: With nothing to do for this long, it looks for what other processes have written.
LOOK_INTERVAL = 1.0


class Thread:
    """Made on Trio. `close` must follow."""

    def __init__(self) -> None:
        #: Called in the thread when it is idle. True is news.
        self.look: Callable[[], bool] | None = None
        self._token = trio.lowlevel.current_trio_token()
        self._work: SimpleQueue[tuple[trio.lowlevel.Task, Callable[[], Any]] | None] = SimpleQueue()
        self._news = trio.Event()
        self._thread = threading.Thread(target=self._main, name="lark-trio inbox", daemon=True)
        self._thread.start()

    @trio.lowlevel.enable_ki_protection
    async def run(self, fn: Callable[[], T]) -> T:
        """It cannot be cancelled, so its caller always learns how it ended."""
        self._work.put((trio.lowlevel.current_task(), fn))
        return cast(T, await trio.lowlevel.wait_task_rescheduled(_refuse))

    async def wait_for_news(self) -> None:
        await self._news.wait()
        self._news = trio.Event()

    def close(self) -> None:
        """After the last `run`, when the thread has only to return."""
        self._work.put(None)
        self._thread.join()

    def _main(self) -> None:
        while True:
            try:
                work = self._work.get(timeout=LOOK_INTERVAL)
            except Empty:
                if self.look is not None and self.look():
                    self._soon(lambda: self._news.set())
                continue
            if work is None:
                return
            self._soon(trio.lowlevel.reschedule, work[0], outcome.capture(work[1]))
            del work  # it holds payloads

    def _soon(self, fn: Callable[..., object], *args: object) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(fn, *args)


def _refuse(_: object) -> trio.lowlevel.Abort:
    return trio.lowlevel.Abort.FAILED
