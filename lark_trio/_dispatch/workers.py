"""A bounded set of tasks that run jobs, grown on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import trio

from .._inbox.base import Job

Outcome = TypeVar("Outcome")
MAX_IDLE = 8


class Workers(Generic[Outcome]):
    """Starts jobs in order. Reusing tasks costs a fraction of starting one for each event.

    `run` may take any time. `settle` must take a checkpoint and hardly more, as the next job
    counts on that worker instead of waking another.
    """

    def __init__(
        self,
        spawn: Callable[[Callable[[], Awaitable[None]]], None],
        limit: int,
        run: Callable[[Job], Awaitable[Outcome]],
        settle: Callable[[Job, Outcome], Awaitable[None]],
    ) -> None:
        self._spawn = spawn
        self._limit = limit
        self._run = run
        self._settle = settle
        self._urgent: deque[Job] = deque()
        self._ready: deque[Job] = deque()
        self._idle: list[trio.lowlevel.Task] = []
        self._active = 0  # not idle
        self._coming = 0  # about to look for a job

    def load(self) -> int:
        """The slots that are taken or spoken for."""
        return min(self._limit, self._active + len(self._ready) + len(self._urgent))

    def submit(self, job: Job, urgent: bool = False) -> None:
        (self._urgent if urgent else self._ready).append(job)
        if not self._coming:
            self._call_one()

    def close(self) -> None:
        """Start nothing more."""
        self._limit = 0
        self._urgent.clear()
        self._ready.clear()

    def _call_one(self) -> None:
        if self._active < self._limit:
            self._active += 1
            self._coming += 1
            if self._idle:
                trio.lowlevel.reschedule(self._idle.pop())
            else:
                self._spawn(self._work)

    async def _work(self) -> None:
        task = trio.lowlevel.current_task()
        pristine = task.context.copy()

        def abort(_: object) -> trio.lowlevel.Abort:
            self._idle.remove(task)
            return trio.lowlevel.Abort.SUCCEEDED

        while True:
            while queue := self._urgent or self._ready:
                job = queue.popleft()
                self._coming -= 1
                if not self._coming and (self._ready or self._urgent):
                    self._call_one()
                outcome = await self._run(job)
                self._coming += 1
                task.context = pristine.copy()  # one handler's context variables stay its own
                await self._settle(job, outcome)
                del job, outcome
            self._coming -= 1
            self._active -= 1
            if len(self._idle) >= MAX_IDLE:
                return
            self._idle.append(task)
            await trio.lowlevel.wait_task_rescheduled(abort)
