"""Small Trio building blocks."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import trio

if sys.version_info < (3, 11):
    from exceptiongroup import BaseExceptionGroup


def pauses(first: float, longest: float) -> Iterator[float]:
    """Each twice the last, up to `longest`, with no end."""
    while True:
        yield first
        first = min(2 * first, longest)


def leaves(error: BaseException) -> list[BaseException]:
    """The exceptions inside any nesting of groups."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]


def causes(error: BaseException) -> list[BaseException]:
    """`error`, and all that is inside it or led to it."""
    found = [error]
    for known in found:  # it grows
        inside = known.exceptions if isinstance(known, BaseExceptionGroup) else ()
        for other in (*inside, known.__cause__, known.__context__):
            if other is not None and len(found) < 100 and not any(other is e for e in found):
                found.append(other)
    return found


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
