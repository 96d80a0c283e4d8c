"""The time of day, as timers, deadlines and expiring values see it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

import trio

#: How far Trio's clock was ahead of the system's when it was first asked in this run.
_first_lead = trio.lowlevel.RunVar[float | None]("lark_trio clock")


class Clock:
    """The wall clock. It follows Trio's mock clock, and a test can put it forward."""

    def __init__(self) -> None:
        self.ahead = 0.0
        self._scopes: dict[trio.CancelScope, float] = {}

    def now(self) -> float:
        return self.at(trio.current_time())

    def at(self, just_now: float) -> float:
        """Like `now`, for a caller that has just read Trio's clock."""
        lead = just_now - time.perf_counter()
        if (first := _first_lead.get(None)) is None:
            _first_lead.set(first := lead)
        return time.time() + lead - first + self.ahead

    def by_trio(self, moment: float) -> float:
        """The same moment on Trio's clock, and no sooner than the two can be told apart."""
        return trio.current_time() + moment - self.now() + 1e-4

    @contextmanager
    def move_on_at(self, moment: float) -> Iterator[trio.CancelScope]:
        """Like `trio.move_on_at`, for a time of day."""
        with trio.CancelScope(deadline=self.by_trio(moment)) as scope:
            self._scopes[scope] = moment
            try:
                yield scope
            finally:
                del self._scopes[scope]

    def realign(self) -> None:
        """After `ahead` has changed."""
        for scope, moment in self._scopes.items():
            scope.deadline = self.by_trio(moment)
