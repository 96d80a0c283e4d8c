"""A task that is woken for every event."""

from __future__ import annotations

from trio import lowlevel


class Sleeper:
    """A `ParkingLot` for one task. It keeps no queue, which is most of what a lot costs."""

    def __init__(self) -> None:
        self._task: lowlevel.Task | None = None

    @lowlevel.enable_ki_protection
    async def sleep(self) -> None:
        """Until `wake`."""
        self._task = lowlevel.current_task()
        await lowlevel.wait_task_rescheduled(self._cancel)

    @lowlevel.enable_ki_protection
    def wake(self) -> None:
        """If it sleeps."""
        if (task := self._task) is not None:
            self._task = None
            lowlevel.reschedule(task)

    def _cancel(self, _: object) -> lowlevel.Abort:
        self._task = None
        return lowlevel.Abort.SUCCEEDED
