"""A click finds the wait for it, wherever that is and however late it opens."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from .endings import Endings
from .job import Job
from .relay import Relay, Visit
from .slots import Slots
from .waits import Waits


@dataclass(eq=False)
class Clicks:
    """Each method is for a click's turn, which it gets only if no wait here has taken it."""

    waits: Waits
    slots: Slots
    endings: Endings
    #: None if there can be no other replicas.
    relay: Relay | None

    async def hand_over(self, click: Job) -> bool:
        """True if a wait on another replica has taken it, which ends it here."""
        if self.relay is None or not await self.relay.hand_over(click):
            return False
        self.endings.record_relayed(click)
        return True

    async def keep(self, click: Job, let_user_go: bool = True) -> bool:
        """No handler wants it. True if a wait has come for it after all, here or elsewhere."""
        taken_elsewhere = False

        async def until_none_can_come() -> None:
            nonlocal taken_elsewhere
            taken_elsewhere = self.relay is not None and await self.relay.pass_around(click)
            if not taken_elsewhere:
                await self._outlast_runs(click, let_user_go)

        if await self.waits.keep(click, until_none_can_come):
            return True
        if taken_elsewhere:
            self.endings.record_relayed(click)
        return taken_elsewhere

    async def while_stopping(self, click: Job) -> None:
        """In place of the handlers, for a click that came during a stop."""
        if not await self.hand_over(click) and not await self.keep(click, let_user_go=False):
            self.endings.record_refused(click)

    async def see_off(self, visit: Visit, click: Job) -> None:
        """In place of the handlers, for a click that has reached another replica."""
        visit.declines = True
        until = functools.partial(self._outlast_runs, click, let_user_go=True)
        if visit.lingers and await self.waits.keep(click, until):
            visit.declines = False
        else:
            click.acks.accept()
            self.endings.forget([click])

    async def _outlast_runs(self, click: Job, let_user_go: bool) -> None:
        """A click can overtake its wait, which only a handler that ran before it can open."""
        if let_user_go and not self.slots.any_working:  # then no wait is about to open
            click.acks.accept()
        await self.slots.outlast_runs_before(click.arrived)
