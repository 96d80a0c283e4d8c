"""The time of day, as timers and expiring values see it."""

from __future__ import annotations

import time

import trio

#: How far Trio's clock was ahead of the system's when it was first asked in this run.
_first_lead = trio.lowlevel.RunVar[float]("lark_trio clock")


class Clock:
    """The wall clock. It follows Trio's mock clock, and a test can put it forward."""

    def __init__(self) -> None:
        self.ahead = 0.0

    def now(self) -> float:
        lead = trio.current_time() - time.perf_counter()
        _first_lead.set(first := _first_lead.get(lead))
        return time.time() + lead - first + self.ahead
