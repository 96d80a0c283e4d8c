"""Whether each handler can ever run, checked as it is added. Nothing here waits."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple


class Way(NamedTuple):
    """One handler's way for one type of event, from some scope down."""

    kind: str
    #: Its index in each scope on the way, so that ways sort in the order of matching.
    position: tuple[int, ...]
    #: The routers on the way that have filters.
    gates: tuple[object, ...]
    #: Whether the handler has no filter of its own.
    is_greedy: bool
    name: str


class Reach:
    """A greedy way hides each later one that passes all of its gates."""

    def __init__(self) -> None:
        self.ways: list[Way] = []
        #: By type and gate, where None is for no gate: the ways that pass it, and the greedy ones
        #: whose innermost it is.
        self._through: dict[tuple[str, object], list[Way]] = defaultdict(list)
        self._greedy: dict[tuple[str, object], list[Way]] = defaultdict(list)

    def check(self, way: Way) -> None:
        for gate in (None, *way.gates):
            for earlier in self._greedy.get((way.kind, gate), ()):
                check_pair(earlier, way)
        for later in self._through.get(_innermost(way), ()) if way.is_greedy else ():
            check_pair(way, later)

    def add(self, way: Way) -> None:
        self.ways.append(way)
        for gate in (None, *way.gates):
            self._through[way.kind, gate].append(way)
        if way.is_greedy:
            self._greedy[_innermost(way)].append(way)


def _innermost(way: Way) -> tuple[str, object]:
    return way.kind, way.gates[-1] if way.gates else None


def check_pair(first: Way, second: Way) -> None:
    if first.position < second.position and set(first.gates) <= set(second.gates):
        raise ValueError(
            f"{second.name} can never run: {first.name} takes every {first.kind!r} event, and only "
            f"the first match runs. Give {first.name} a filter, move it last, or merge them"
        )
