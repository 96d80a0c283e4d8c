"""Waiting, on asyncio, for what happens on another thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any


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


class Ending(asyncio.Future[None]):
    """The end of work on another thread. Awaiting it is like `outlast`, and costs less.

    A task whose future will not be cancelled gets its `CancelledError` when that is done.
    """

    on_cancel: Callable[[], object] | None = None

    def cancel(self, msg: Any = None) -> bool:
        if self.on_cancel is not None and not self.done():
            self.on_cancel()
        return False


def resolver(future: asyncio.Future[None]) -> Callable[[], None]:
    """A function that completes `future` from any thread, any number of times."""

    def resolve() -> None:
        if not future.done():
            future.set_result(None)

    def ring() -> None:
        with suppress(RuntimeError):  # its loop is closed, so nobody waits
            future.get_loop().call_soon_threadsafe(resolve)

    return ring
