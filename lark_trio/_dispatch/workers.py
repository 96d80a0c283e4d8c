"""A bounded set of tasks that run jobs, grown on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context

import trio

from .._inbox.base import Job

MAX_IDLE = 32
#: The longest that a worker goes from job to job without letting other tasks run.
TURN = 0.005


def _same(context: Context, other: Context) -> bool:
    if len(context) != len(other):
        return False
    return not context or all(other.get(name, other) is value for name, value in context.items())


class Workers:
    """Starts jobs in order.

    Most handlers return without waiting, so one task runs a whole batch of them, at a fraction of
    the cost of a task each. A second stands by, and calls more if it finds the first one waiting.
    The batch shares a cancel scope too, which `run` is given so that it can cancel its own job.
    """

    def __init__(
        self,
        spawn: Callable[[Callable[[], Awaitable[None]]], None],
        limit: int,
        run: Callable[[Job, trio.CancelScope], Awaitable[None]],
        on_cancelled: Callable[[Job], Awaitable[None]],
    ) -> None:
        self._spawn = spawn
        self._limit = limit
        self._run = run
        self._on_cancelled = on_cancelled
        self._urgent: deque[Job] = deque()
        self._ready: deque[Job] = deque()
        self._idle: list[trio.lowlevel.Task] = []
        self._active = 0  # not idle
        self._coming = 0  # called, and not yet there

    def load(self) -> int:
        """The slots that are taken or spoken for."""
        waiting = len(self._ready) + len(self._urgent)
        return min(self._limit, self._active + max(waiting - self._coming, 0))

    def submit(self, job: Job, urgent: bool = False) -> None:
        (self._urgent if urgent else self._ready).append(job)
        if not self._coming:
            self._call(1)

    def close(self) -> None:
        """Start nothing more."""
        self._limit = 0
        self._urgent.clear()
        self._ready.clear()

    def _call(self, count: int) -> None:
        for _ in range(min(count, self._limit - self._active)):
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
            self._coming -= 1
            while self._urgent or self._ready:
                turn_ends = trio.current_time() + TURN
                with trio.CancelScope() as scope:
                    while True:
                        job = (self._urgent or self._ready).popleft()
                        if not self._coming and (waiting := len(self._ready) + len(self._urgent)):
                            self._call(1 if self._active == 1 else min(waiting, MAX_IDLE))
                        await self._run(job, scope)
                        if (
                            not (self._ready or self._urgent)
                            or scope.cancel_called
                            or not _same(task.context, pristine)
                            or trio.current_time() >= turn_ends
                        ):
                            break
                if scope.cancelled_caught:
                    await self._on_cancelled(job)
                del job
                # A handler's context variables stay its own. This counts from the next checkpoint.
                task.context = pristine.copy()
                if self._urgent or self._ready:
                    await trio.lowlevel.checkpoint()
            self._active -= 1
            if len(self._idle) >= MAX_IDLE:
                return
            self._idle.append(task)
            await trio.lowlevel.wait_task_rescheduled(abort)
