"""The private event loop of ``start()``."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import Any


def run(main: Coroutine[Any, Any, None], in_handler: Callable[[], bool]) -> None:
    """Like `asyncio.run`, but it leaves the thread's own loop set, and can interrupt a handler.

    Anywhere else, `KeyboardInterrupt` could make the loop lose a callback and hang, so there the
    first Ctrl-C cancels `main` instead.
    """
    loop = asyncio.new_event_loop()
    task, interrupted = loop.create_task(main), False

    def on_interrupt(*_: object) -> None:
        nonlocal interrupted
        again, interrupted = interrupted, True
        if again or in_handler():
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(task.cancel)

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if ours:
        signal.signal(signal.SIGINT, on_interrupt)
    try:
        loop.run_until_complete(task)
    except asyncio.CancelledError:
        if not interrupted:
            raise
    finally:
        if ours and signal.getsignal(signal.SIGINT) is on_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _close(loop)
    if interrupted:
        raise KeyboardInterrupt


def _close(loop: asyncio.AbstractEventLoop) -> None:
    """End what handlers left running, or what Ctrl-C interrupted."""
    try:
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.run_until_complete(loop.shutdown_default_executor())
    finally:
        loop.close()
