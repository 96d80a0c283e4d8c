"""A condition on an event, and how conditions combine."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

Condition = Callable[[Any], object]


@dataclass(frozen=True)
class Command:
    """A predicate on a message, and its entry in ``/help``."""

    names: tuple[str, ...]
    help: str

    def __call__(self, event: object) -> bool:
        return getattr(event, "command", None) in self.names


class Filter:
    """Any predicate on an event, plain or ``async``, made combinable."""

    def __init__(self, predicate: Condition) -> None:
        if not callable(predicate):
            raise TypeError(
                f"{predicate!r} is not a filter: use one from lark_trio.filters, such as "
                'filters.command("help") or filters.pattern("hello"), or a function of the event'
            )
        name = getattr(predicate, "__qualname__", "")
        if getattr(predicate, "__module__", "") == "lark_trio.filters" and name.isidentifier():
            raise TypeError(f"filters.{name} needs its arguments: call it")
        self._predicate = predicate
        #: The commands that it can let through.
        self._commands: tuple[Command, ...] = ()
        if isinstance(predicate, Command):
            self._commands = (predicate,)
        elif isinstance(predicate, Filter):
            self._commands = predicate._commands

    async def __call__(self, event: Any) -> bool:
        """Whether the event passes."""
        match = getattr(event, "match", None)
        verdict = self._predicate(event)
        if await verdict if isinstance(verdict, Awaitable) else verdict:
            return True
        if getattr(event, "match", None) is not match:  # a part of it matched a pattern
            event.match = match
        return False

    def __and__(self, other: Condition) -> Filter:
        second = Filter(other)

        async def both(event: Any) -> bool:
            return await self(event) and await second(event)

        return _joined(both, self, second)

    def __or__(self, other: Condition) -> Filter:
        second = Filter(other)

        async def either(event: Any) -> bool:
            return await self(event) or await second(event)

        return _joined(either, self, second)

    def __rand__(self, other: Condition) -> Filter:
        return Filter(other) & self

    def __ror__(self, other: Condition) -> Filter:
        return Filter(other) | self

    def __invert__(self) -> Filter:
        async def opposite(event: Any) -> bool:
            return not await self(event)

        return Filter(opposite)

    def __bool__(self) -> NoReturn:
        raise TypeError("combine filters with &, | and ~, not with `and`, `or` and `not`")


def _joined(predicate: Condition, first: Filter, second: Filter) -> Filter:
    joined = Filter(predicate)
    joined._commands = first._commands + second._commands
    return joined


def as_filters(conditions: Iterable[Condition]) -> tuple[Filter, ...]:
    return tuple(c if isinstance(c, Filter) else Filter(c) for c in conditions)
