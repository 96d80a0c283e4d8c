"""What all parts of the embedded platform share: ids, waiting, and the way to its Trio run."""

from __future__ import annotations

import functools
import itertools
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import trio

from .._base.host import Host
from ._failures import Failures

T = TypeVar("T")
P = ParamSpec("P")

#: How long a wait lasts unless told, and how many records of each kind are kept.
TIMEOUT = 10.0
KEPT = 100_000


class World:
    def __init__(self) -> None:
        self.host = Host()
        self.failures = Failures()
        self._prefix = secrets.token_hex(4)
        self._numbers = itertools.count(1)
        self._changed = trio.lowlevel.ParkingLot()
        #: How often `changed` has been called.
        self.changes = 0

    def new_id(self, kind: str) -> str:
        return f"{kind}_{self._prefix}{next(self._numbers):06x}"

    def changed(self) -> None:
        self.changes += 1
        self._changed.unpark_all()

    async def until(self, condition: Callable[[], T | None], timeout: float, missing: str) -> T:
        with trio.move_on_after(timeout):
            await trio.lowlevel.checkpoint()
            while not (found := condition()):
                await self._changed.park()
            return found
        raise self.failures.timeout(f"{missing} within {timeout:g} s")


class _InWorld(Protocol):
    _world: World


S = TypeVar("S", bound=_InWorld)


def on_trio(
    method: Callable[Concatenate[S, P], Awaitable[T]],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Make a method callable from the test's loop, be that Trio or asyncio."""

    @functools.wraps(method)
    async def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._world.host.engine(functools.partial(method, self, *args, **kwargs))

    return call


def keep(table: dict[Any, T], key: object, value: T) -> T:
    """Add to a bounded table."""
    table[key] = value
    if len(table) > KEPT:
        del table[next(iter(table))]
    return value
