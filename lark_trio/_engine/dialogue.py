"""One wait of a run, from its question to its answer or its deadline."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import trio

from .._base.errors import DoNotRetry
from .._bot.events import belonging
from .._bot.events.context import Question
from .._bot.events.event import Event
from .._bot.events.typed import make_event
from .._bot.events.wanted import Wanted
from .._journal.effects import Effect, Here
from .._journal.replay import Said
from .._store.contract import StoredWait
from .._wire.envelope import CARD_ACTION
from . import changes, clicks
from .job import Job
from .questions import INTERRUPTION, STOP_BUTTON, WAIT, Asked
from .vetting import vet
from .waits import Wait

if TYPE_CHECKING:
    from .run import Run

#: At a deadline, for the store to hand out what came before it.
CATCH_UP_WAIT = 5.0
#: The deadline of a stored wait that has none of its own.
DAY = 86400
#: The name of one that has no record.
NEXT_CLICK = "next click"


@dataclass(frozen=True)
class Answered:
    event: Event | None
    card: Said | None
    settle: Callable[[bool], None] = lambda received: None


class Dialogue:
    """A wait is a live task, and a record besides. After a restart it is only the record."""

    def __init__(self, run: Run, at: Here) -> None:
        self._run, self._at = run, at
        self._job, self._shared = run.job, run.runs.shared
        self._clock = self._shared.inbox.clock

    async def wait(self, question: Question) -> Answered:
        if self._run.runs.are_over and self._at.replay is not self._run.replay:
            raise RuntimeError("the client has stopped, so there is nothing to wait for")
        await trio.lowlevel.checkpoint()
        effect = self._at.effect(f"wait {question.identity}", WAIT)
        try:
            asked = Asked.of(effect.found) if effect.found else await self._new(question)
            if asked.end in ("answered", "timeout"):
                return await self._replayed(asked)
            if asked.end and effect.found and effect.found.order < self._at.replay.last_inherited:
                return await self._until_cancelled(effect, asked)
            if question.send is None and asked.wanted.type == CARD_ACTION:  # it may have a new card
                places = (*asked.wanted.places, *question.wanted.places)
                asked.wanted = msgspec.structs.replace(
                    asked.wanted, places=tuple(dict.fromkeys(places))
                )
            with self._open(effect, asked) as wait:
                if question.send is not None and asked.card is None:
                    await self._ask(effect, asked, wait, question)
                return await self._until_answered(effect, asked, wait, question)
        finally:
            self._at.replay.waits_ended += 1

    async def until_pressed(self, wanted: Wanted) -> None:
        """Other users' presses are answered too, and change nothing."""
        effect, now = self._at.effect("stop button", STOP_BUTTON), self._clock.now()
        with self._open(effect, Asked("", wanted, now, now + DAY)) as wait:
            while True:
                while press := wait.next_candidate(math.inf):
                    is_theirs = wanted.is_for(press.envelope)
                    press.acks.accept(b"" if is_theirs else clicks.NOT_YOURS)
                    self._take(press)
                    if is_theirs:
                        return
                with trio.CancelScope() as wait.idling:
                    await trio.sleep_forever()

    async def until_interrupted(self, wanted: Wanted, conversation: str) -> None:
        """The store knows of it as of a wait, so the message comes here from any replica."""
        effect, now = self._at.effect("interruption", INTERRUPTION), self._clock.now()
        line = self._job.place.line

        def counts(job: Job) -> bool:
            return job.place.line == line if line else job.envelope.conversation == conversation

        watch = self._shared.waits.watch(wanted, self._job, now, counts)
        with self._open(effect, Asked("", wanted, now, now + DAY), watch):
            await watch.noticed.wait()

    async def _new(self, question: Question) -> Asked:
        shared, wanted = self._shared, question.wanted
        self._at.replay.check_room()
        limit = shared.settings.limits.waits
        if max(len(shared.backlog.resting), self._run.runs.supply.last.waiting) >= limit:
            raise DoNotRetry(
                f"{limit:,} events wait already, which is Limits.waits: give waits shorter "
                "timeouts, or raise the limit"
            )
        if await changes.void_unreached(self._run, self._at, question.words):
            wanted = msgspec.structs.replace(wanted, came_since=self._clock.now())
        return Asked(question.words, wanted, now := self._clock.now(), now + question.timeout)

    @contextmanager
    def _open(self, effect: Effect, asked: Asked, wait: Wait | None = None) -> Iterator[Wait]:
        """If the handler cancels it, that is on record. If a stop does, it stays open."""
        run, waits = self._run, self._shared.waits
        wait = wait or (self._job.expected or {}).pop(effect.name, None)
        wait = wait or waits.open(asked.wanted, self._job, asked.opened)
        waits.narrow(wait, asked.wanted)
        asked.end = ""
        self._record(effect, asked)
        try:
            yield wait
        except BaseException:
            self._close(effect, asked)
            raise
        else:
            if effect.subject != WAIT:
                self._close(effect, asked)
        finally:
            waits.close(wait)
            run.open_waits.pop(effect.name, None)

    async def _ask(self, effect: Effect, asked: Asked, wait: Wait, question: Question) -> None:
        """The store is ready for a click before the card is there to be clicked."""
        assert question.send is not None
        await self._at.replay.owner.saved()
        asked.card = card = await question.send(effect.inner)
        places = tuple(filter(None, card.ids)) or (card.chat_id or asked.wanted.places[0],)
        asked.wanted = msgspec.structs.replace(asked.wanted, places=places)
        asked.deadline = self._clock.now() + question.timeout
        self._shared.waits.narrow(wait, asked.wanted)
        self._record(effect, asked)

    async def _until_answered(
        self, effect: Effect, asked: Asked, wait: Wait, question: Question
    ) -> Answered:
        run, supply, is_late = self._run, self._run.runs.supply, False
        try:
            if asked.wanted.type == CARD_ACTION and asked.opened > run.began_at:
                await clicks.note_question(self._shared, asked.wanted.places)
            while True:
                while job := wait.next_candidate(came_by=asked.deadline):
                    if event := await vet(run, effect.inner, job, question):
                        return await self._hand_over(effect, asked, job, event)
                if is_late:
                    break
                if is_late := self._clock.now() >= asked.deadline:
                    with trio.move_on_after(CATCH_UP_WAIT):
                        await supply.wait_until(lambda: not supply.last.more)
                    continue
                with self._clock.move_on_at(asked.deadline) as wait.idling:
                    await changes.void_unreached(run, self._at)
                    await run.idle(self._at)
        finally:
            await run.resume()
        await trio.lowlevel.checkpoint()
        asked.end = "timeout"
        self._record(effect, asked)
        return Answered(None, asked.card)

    async def _hand_over(self, effect: Effect, asked: Asked, job: Job, event: Event) -> Answered:
        """It is taken only once the waiting code has it, which a cancellation may prevent."""

        def settle(received: bool) -> None:
            if not received or job.is_lost:
                self._close(effect, asked)
                return self._shared.waits.release(job)
            asked.end, asked.answer = "answered", (job.entry.key, job.envelope.raw)
            self._record(effect, asked)
            self._take(job)

        try:
            await self._run.resume()
            await trio.lowlevel.checkpoint()
        except BaseException:
            self._shared.waits.release(job)
            raise
        return Answered(event, asked.card, settle)

    def _take(self, job: Job) -> None:
        if not job.envelope.is_callback:
            job.acks.accept()
        if self._is_recorded:
            self._shared.take(self._job, job)
        else:
            self._run.runs.endings.finish(job, "handled")

    async def _replayed(self, asked: Asked) -> Answered:
        if asked.answer is None:
            return Answered(None, asked.card)
        run, (key, payload) = self._run, asked.answer
        if (answer := run.runs.envelope(payload, key)).type == CARD_ACTION:
            await belonging.read_notes(self._shared.context.transport.values, answer)
        return Answered(make_event(answer, self._shared.context, run), asked.card)

    async def _until_cancelled(self, effect: Effect, asked: Asked) -> Answered:
        """The last run cancelled this wait and went on, so nothing may answer it now."""
        try:
            with self._clock.move_on_at(asked.deadline):
                await self._run.idle(self._at)
        finally:
            await self._run.resume()
        return Answered(None, asked.card)

    @property
    def _is_recorded(self) -> bool:
        """Not in a task that has outlived its run."""
        return self._at.replay is self._run.replay and not self._run.replay.has_ended

    def _close(self, effect: Effect, asked: Asked) -> None:
        if not self._run.is_cut_off:
            asked.end = "closed"
            self._record(effect, asked)

    def _record(self, effect: Effect, asked: Asked) -> None:
        if not self._is_recorded:
            return
        is_aside = asked.end == "closed" or effect.subject != WAIT
        effect.revise(asked.encode(), "aside" if is_aside else "")
        stored = None if asked.end else StoredWait(asked.wanted.addresses, asked.deadline)
        self._job.entry.waits[effect.name] = stored
        if effect.subject == WAIT:
            self._job.entry.waits[NEXT_CLICK] = self._next_click(asked)
            if stored:
                self._run.open_waits[effect.name] = asked.words
        self._run.save()

    def _next_click(self, asked: Asked) -> StoredWait | None:
        """`wait_for_click` is often in a loop, so its card's clicks come here until the next wait.

        The card of an `ask` has had its answer, and may have new buttons for another client.
        """
        if asked.end == "answered" and asked.wanted.type == CARD_ACTION and asked.card is None:
            return StoredWait(asked.wanted.addresses, self._clock.now() + DAY)
        return None
