"""How long a card rests between updates. Nothing here waits."""

from __future__ import annotations

#: In seconds: the rest after an answer's first call, what each call adds to that, and the most.
#: Thirty seconds then take some thirty calls, which counts where a tenant has 10,000 a month.
FIRST, GROWTH, LONGEST = 0.2, 0.06, 3.0
#: The reader's app types what an update adds, at 67 characters a second. Whatever it has not typed
#: by the next update appears at once, so it never falls behind.
TYPING = {
    "print_frequency_ms": {"default": 30},
    "print_step": {"default": 2},
    "print_strategy": "fast",
}


class Pace:
    def __init__(self, interval: float | None) -> None:
        self._interval = interval
        self._calls = self._rested_for = 0

    def count(self, calls: int) -> None:
        self._calls += calls

    def rest(self) -> float:
        """The seconds from an update's start to the next. One of several calls rests for each."""
        calls, self._rested_for = range(self._rested_for, self._calls), self._calls
        if self._interval is not None:
            return self._interval
        return max(FIRST, sum(min(FIRST + GROWTH * call, LONGEST) for call in calls[-4:]))
