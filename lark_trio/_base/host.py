"""The seam between the engine, which runs on Trio, and the user's code, wherever that runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any, Protocol, TypeVar

import trio

from .tasks import open_nursery


class Parcel(Protocol):
    def settle(self, received: bool, /) -> None:
        """Called once, on Trio, with whether it has reached the code that asked for it."""


class Scope(Protocol):
    """A block of user code that the engine can cancel."""

    def cancel(self) -> None: ...

    def __enter__(self) -> object: ...

    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> bool: ...


T = TypeVar("T")
P = TypeVar("P", bound=Parcel)


class Host:
    """User code that runs on Trio itself, so that crossing the seam is a plain call."""

    def call(self, fn: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        """From the engine: run user code."""
        return fn(*args)

    def engine(self, fn: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        """From user code: run Trio code."""
        return fn(*args)

    async def fetch(self, fn: Callable[..., Awaitable[P]], *args: Any) -> P:
        """Like `engine`, for a result that must not be lost to the caller's cancellation."""
        parcel = await fn(*args)
        parcel.settle(True)
        return parcel

    async def checkpoint(self) -> None:
        """From user code: let the other tasks of its own loop run."""
        await trio.lowlevel.checkpoint()

    def cancel_scope(self) -> Scope:
        """From user code."""
        return trio.CancelScope()

    async def clean_up(self, fn: Callable[[], Awaitable[object]], seconds: float) -> None:
        """From user code, in a `finally`: run `fn` for up to so long, even after a cancellation."""
        with trio.move_on_after(seconds, shield=True):
            await fn()

    def held(self) -> AbstractAsyncContextManager[object]:
        """From user code: keep the engine's Trio run alive between calls."""
        return nullcontext()

    @asynccontextmanager
    async def alongside(self, fn: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        """From user code: run Trio code while the block runs, and wait for it afterwards."""
        async with open_nursery() as nursery:
            nursery.start_soon(fn)
            yield

    def alarm(self) -> tuple[Callable[[], None], Callable[[], Awaitable[object]]]:
        """From user code: a function that rings from any thread, and one that waits for it."""
        event, token = trio.Event(), trio.lowlevel.current_trio_token()

        def ring() -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(event.set)

        return ring, event.wait
