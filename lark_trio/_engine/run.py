"""One run of a handler: all that it knows of the engine."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import trio

from .._api import card_notes
from .._base.logs import Labels
from .._bot.events import context
from .._bot.events.context import Answered, Question
from .._bot.events.wanted import Wanted
from .._bot.routing.routes import Route
from .._journal.effects import Here
from .._journal.replay import INSIDE, Owner, Replay
from .._store.entry import Entry
from .._wire.envelope import CARD_ACTION, Envelope
from .._wire.whose import chat_of, user_of
from .containing import CutOff
from .dialogue import Dialogue
from .job import Job
from .lines import Turn

if TYPE_CHECKING:
    from .runs import Runs

#: A run that has just worked keeps its line this long, while another of its tasks still waits.
LINGER = 1.0


class Run(context.Run):
    """It works, with its line and a slot, or rests without them. Only work counts as its time."""

    turn: Turn
    #: Cancelled at `Timing.handler_timeout`, or when its event is lost.
    scope: trio.CancelScope

    def __init__(self, runs: Runs, job: Job) -> None:
        self.runs, self.job, self._shared = runs, job, runs.shared
        shared, entry = runs.shared, job.entry
        self.envelope, self.values = job.envelope, shared.context.transport.values
        self.attempt, self.is_repeat = entry.failures + 1, entry.must_ask or job.has_run
        self.replay = Replay(entry.journal, self, shared.settings.limits.journal_bytes)
        self.handling = shared.handlers.handling(job.envelope, shared.context, self, job.handler)
        self.has_begun = self.is_resting = False
        self.began_at = shared.inbox.clock.now() if entry.journal.records else -math.inf
        #: By the name of its record: each of its waits that the store knows of.
        self.open_waits: dict[str, str] = {}
        self._last_route: Route | None = None
        self._time_left = 0.0
        self._returning: trio.CancelScope | None = None
        self._changed: trio.lowlevel.ParkingLot | None = None

    # For whoever watches

    @property
    def handler(self) -> str:
        """Its name, once that is known."""
        return route.name if (route := self.route) else self.job.handler

    @property
    def route(self) -> Route | None:
        return self._last_route or self.handling.route

    def labels(self) -> Labels:
        app, event = self._shared.settings.app_id, self.envelope
        return Labels(app, self.key, chat_of(event), user_of(event), self.handler)

    # For its effects

    @property
    def key(self) -> str:
        return self.job.entry.key

    @property
    def is_cut_off(self) -> bool:
        return self.job.is_lost or self.runs.are_over

    def check(self) -> None:
        """At a stop, a run that was at work may still clean up. One that waited must not."""
        if self.job.is_lost or (self.is_resting and self.runs.are_over):
            raise CutOff("this run has been cancelled, and will go on elsewhere or after a restart")

    def save_later(self) -> None:
        if not self.job.entry.has_ended:
            self._shared.inbox.save_later(self._entry())

    def save(self) -> None:
        if not self.job.entry.has_ended:
            self._shared.inbox.save(self._entry())

    async def saved(self) -> None:
        if not self.job.entry.has_ended:
            await self._shared.inbox.saved(self._entry())
        self.check()

    async def answer(self, event: Envelope, result: bytes) -> bool:
        jobs = [job for job in (self.job, *self.job.taken) if job.entry.key == event.key]
        await trio.lowlevel.checkpoint()
        return bool(jobs) and await jobs[0].acks.send(result)

    async def answer_clicks_on(self, message_id: str) -> None:
        for job in (self.job, *self.job.taken):
            if job.envelope.card_id == message_id:
                await job.acks.send()

    def let_in(self, kind: str) -> Mapping[str, int]:
        route = self.route
        return self._shared.handlers.plan(kind).let_in(route) if route and route.gates else {}

    async def note_card(self, ids: Sequence[str]) -> None:
        if let_in := self.let_in(CARD_ACTION):
            values = self._shared.context.transport.values
            await card_notes.add(values, ids, user=self.envelope.actor, let_in=let_in)

    def note_call(self, what: str, outcome: str) -> None:
        if self._shared.story.is_heard:
            self._shared.story.tell(self.key, self.job.entry.type, "call", f"{what}: {outcome}")

    # For its waits

    async def wait(self, at: Here, question: Question) -> Answered:
        return await Dialogue(self, at).wait(question)

    async def until_pressed(self, at: Here, wanted: Wanted) -> None:
        await Dialogue(self, at).until_pressed(wanted)

    async def until_interrupted(self, at: Here, wanted: Wanted, conversation: str) -> None:
        await Dialogue(self, at).until_interrupted(wanted, conversation)

    async def rest(self) -> None:
        try:
            await self.idle(None)
        finally:
            await self.resume()

    async def idle(self, at: Here | None) -> None:
        """Rest until this is cancelled, except while calls beside the one `at` are under way."""
        while True:
            if at is None or all(at.prefix.startswith(call) for call in self.replay.busy):
                self._begin_rest()
                await self.until_changed()
            await trio.sleep(LINGER)

    async def resume(self) -> None:
        """The handler goes on even if only its wait was cancelled, and needs its line for that."""
        with trio.CancelScope(shield=True) as scope:
            while self._returning is not None:  # another of its tasks is at it
                await self.until_changed()
            if not self.is_resting or self.is_cut_off or self.replay.has_ended:
                return
            self._returning = scope
            try:
                await self.runs.come_back(self)
                self.is_resting = False
                self.scope.deadline = trio.current_time() + self._time_left
            finally:
                self._returning = None
                self._note_change()

    # For the engine

    def cut_off(self) -> None:
        self.scope.cancel()
        if self._returning is not None:
            self._returning.cancel()

    def end(self) -> None:
        self.replay.end()
        if self._returning is not None:
            self._returning.cancel()
        self._note_change()

    def untie(self) -> None:
        """Its event is handled. With no circle of references, freeing it takes no collector."""
        if self.handling.route is not None and not self.replay.busy:
            self._last_route, self.replay.owner = self.handling.route, Owner()
            del self.handling

    def may_wait_for(self, click: Envelope) -> bool:
        """Whether it is at work, and has sent that card or may be about to learn that it has."""
        if self.is_resting or self.replay.has_ended:
            return False
        sends = any(call.split(INSIDE)[-2].startswith("send ") for call in self.replay.busy)
        return sends or any(
            said.is_card and click.card_id in said.ids for _, said in self.replay.said
        )

    async def until_changed(self) -> None:
        """Until it rests, goes on or ends."""
        self._changed = self._changed if self._changed is not None else trio.lowlevel.ParkingLot()
        await self._changed.park()

    def _entry(self) -> Entry:
        """If it is to be written anyway, it can tell an operator who has it."""
        self.job.entry.handler = self.handler
        return self.job.entry

    def _begin_rest(self) -> None:
        if not (self.is_resting or self.replay.has_ended or self.is_cut_off):
            self.is_resting = True
            self._time_left, self.scope.deadline = (
                self.scope.deadline - trio.current_time(),
                math.inf,
            )
            self._note_change()
            self.runs.step_aside(self)

    def _note_change(self) -> None:
        if self._changed is not None:
            self._changed.unpark_all()
