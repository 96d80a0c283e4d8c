"""The event loop of ``start()``: the thread's own, or else a private one."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

#: An exception that another thread injects is raised only once the loop wakes.
TICK = 0.2


def refuse_a_running_loop() -> None:
    if asyncio._get_running_loop() is not None:
        raise RuntimeError(
            "start() would block this running event loop: use `await client.start_async()`, "
            "or call start() in a thread"
        )


@contextmanager
def current() -> Iterator[asyncio.AbstractEventLoop]:
    """The thread's loop if it is idle, and it stays open. Otherwise a private one."""
    try:
        loop = asyncio.get_event_loop()
    except (RuntimeError, DeprecationWarning):  # it has none
        loop = None
    if loop is not None and not loop.is_closed() and not loop.is_running():
        yield loop
        return
    loop = asyncio.new_event_loop()
    try:
        yield loop
    finally:
        if not loop.is_running():
            end(loop, asyncio.all_tasks(loop))
            loop.close()


def run_awake(task: asyncio.Task[None]) -> None:
    """Run the task's loop until it is done, never asleep for longer than `TICK`."""
    loop = task.get_loop()
    timer: asyncio.TimerHandle

    def tick() -> None:
        nonlocal timer
        timer = loop.call_later(TICK, tick)

    timer = loop.call_later(TICK, tick)
    try:
        loop.run_until_complete(task)
    finally:
        timer.cancel()


def end(loop: asyncio.AbstractEventLoop, tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks, and give them a moment: an interrupted loop may have lost their wake-ups."""
    if loop.is_closed() or loop.is_running() or not (tasks := list(tasks)):
        return
    for task in tasks:
        task.cancel()
    timer = loop.call_later(TICK, loop.stop)
    try:
        with suppress(RuntimeError):  # it was stopped
            loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
    finally:
        timer.cancel()
