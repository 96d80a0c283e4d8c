"""A deadline that is set for every event, and seldom met."""

from __future__ import annotations

import math

import trio


class Alarm:
    """Only an earlier time disturbs the task that waits. Else it wakes too soon, and sleeps on."""

    def __init__(self) -> None:
        self._time = self._wakes = math.inf
        self._nap = trio.CancelScope()

    def ring_by(self, time: float) -> None:
        """By Trio's clock."""
        if time < self._time:
            self._time = time
            if time < self._wakes:
                self._nap.deadline = self._wakes = time

    def clear(self) -> None:
        self._time = math.inf

    async def wait(self) -> None:
        """Until it rings, which clears it. It is for one task."""
        while True:
            self._wakes = self._time
            with trio.CancelScope(deadline=self._time) as self._nap:
                await trio.sleep_forever()
            if self._time <= trio.current_time():
                return self.clear()
