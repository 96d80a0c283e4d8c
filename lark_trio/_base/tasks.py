"""Small Trio building blocks."""

from __future__ import annotations

import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Generic, NoReturn, TypeVar

import outcome
import trio

if sys.version_info < (3, 11):
    from exceptiongroup import BaseExceptionGroup

T = TypeVar("T")


def leaves(error: BaseException) -> list[BaseException]:
    """The exceptions inside any nesting of groups."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]


def lone(error: BaseException) -> BaseException:
    """The single cause inside nested exception groups, or `error` if there is no single one."""
    found = leaves(error)
    # Leaving out Cancelled loses nothing: the next checkpoint raises it again.
    causes = [leaf for leaf in found if not isinstance(leaf, trio.Cancelled)] or found[:1]
    return causes[0] if len(causes) == 1 else error


@contextmanager
def bare_errors() -> Iterator[None]:
    """Raise a lone error without the exception groups around it."""
    try:
        yield
    except BaseExceptionGroup as group:
        error = lone(group)
        context = error.__context__
        try:
            raise error
        finally:
            error.__context__ = context


@asynccontextmanager
async def open_nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery that raises a lone error bare."""
    with bare_errors():
        async with trio.open_nursery() as nursery:
            yield nursery


class Uninterrupted:
    """Starts tasks that Ctrl-C never lands in. Trio gives it to the main task instead."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    def start_soon(self, fn: Callable[..., Awaitable[object]], *args: object) -> None:
        self._nursery.start_soon(self._run, fn, args, name=fn)

    @trio.lowlevel.enable_ki_protection
    async def _run(self, fn: Callable[..., Awaitable[object]], args: tuple[object, ...]) -> None:
        await fn(*args)


async def in_thread(fn: Callable[..., T], *args: object, abandon: bool = False) -> T:
    """Run blocking work in a thread that ends with it. Only with `abandon` can it be cancelled.

    Trio's pool would make us queue behind handlers' threads, and its idle ones outlive `serve`.
    """
    await trio.lowlevel.checkpoint_if_cancelled()
    done, token = trio.Event(), trio.lowlevel.current_trio_token()
    outcomes: list[outcome.Maybe[T]] = []

    def work() -> None:
        outcomes.append(outcome.capture(fn, *args))
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    thread = threading.Thread(target=work, name="lark-trio worker", daemon=True)
    thread.start()
    with trio.CancelScope(shield=not abandon):
        await done.wait()
    thread.join()  # it has only to return
    return outcomes.pop().unwrap()


class Deadlines(Generic[T]):
    """Items that fall due a fixed time after they were added.

    They fall due in the order of adding, so one task serves them all, and an item that is
    discarded in time costs no timer.
    """

    def __init__(self, delay: float, on_due: Callable[[T], object]) -> None:
        self._delay = delay
        self._on_due = on_due
        self._added: dict[T, float] = {}
        self._asleep: trio.Event | None = None

    def __len__(self) -> int:
        return len(self._added)

    def add(self, item: T, now: float) -> None:
        self._added[item] = now
        if self._asleep is not None:
            self._asleep.set()
            self._asleep = None

    def discard(self, item: T) -> None:
        self._added.pop(item, None)

    async def run(self) -> NoReturn:
        while True:
            if not self._added:
                self._asleep = trio.Event()
                await self._asleep.wait()
            now = trio.current_time()
            oldest = next(iter(self._added.values()), now)
            await trio.sleep_until(max(oldest + self._delay, now + 0.01))
            limit = trio.current_time() - self._delay
            due = []
            for item, added in self._added.items():
                if added > limit:
                    break
                due.append(item)
            for item in due:
                self._on_due(item)
                self._added.pop(item, None)
