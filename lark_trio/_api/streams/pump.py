"""The task that keeps a run of cards up with an answer."""

from __future__ import annotations

import dataclasses
import itertools
import logging
from contextlib import suppress
from typing import NamedTuple

import trio

from ... import cards
from ..._base.errors import LarkError
from ..._base.json import Object, as_text
from ..._content.card_text import resume
from ..._content.writing import Content, Markdown
from .. import messages
from ..messages import Destination
from ..transport import Transport
from .answer import Answer, Options, View
from .handles import Handles
from .inflow import Inflow
from .live_card import LiveCard, insist

log = logging.getLogger("lark_trio.api")

#: After a cancellation: for the last text, and then for leaving streaming mode.
FLUSH_WAIT = 4.0
FINISH_WAIT = 1.0
#: A card cannot be empty.
_NOTHING = View(answer="…")
#: For a message that was sent, and whose id the platform did not give.
_UNKNOWN = "?"


class Origin(NamedTuple):
    """What tells a stream from the same stream in an earlier run of its handler."""

    seed: str
    #: Whether there may have been such a run. None if nothing keeps track.
    ran_before: bool | None = None


class Pump:
    """Its state is whole at every await, so that a cancelled `run` can pick up where it was."""

    def __init__(
        self,
        transport: Transport,
        handles: Handles,
        destination: Destination,
        origin: Origin,
        options: Options,
    ) -> None:
        self.inflow = Inflow()
        self._transport = transport
        self._handles = handles
        self._destination = destination
        self._origin = origin
        self._interval = options.interval
        self._answer = Answer(options)
        self._card: LiveCard | None = None
        self._cards_fail = False
        #: How many parts are finished, and their messages.
        self._count = 0
        self._earlier: list[str] = []

    async def run(self) -> None:
        try:
            await self._flow()
        except trio.Cancelled:
            self.inflow.close()
            with trio.move_on_after(FLUSH_WAIT, shield=True):
                try:
                    await self._flow()
                except LarkError as error:
                    log.error("could not finish a cancelled stream: %s", error)
            raise
        except Exception as error:
            self.inflow.close(error)
            raise
        finally:
            self.inflow.close()
            if self._card is not None:
                with trio.move_on_after(FINISH_WAIT, shield=True):
                    await self._card.finish()
            self._answer.take_in(self.inflow.take())
            if (lost := self._answer.text).strip():
                log.error("a stream ended before its last %d characters were safe", len(lost))

    async def _flow(self) -> None:
        answer, inflow = self._answer, self.inflow
        while True:
            closed, began = inflow.closed, trio.current_time()
            answer.take_in(inflow.take())
            if answer.was_replaced:
                await self._recall_earlier()
            view, place = answer.view(closed)
            full = place.at < len(answer.text)
            if not await self._show(view, last=closed or full):
                continue
            if closed or full:
                answer.move_on(place.reopen + answer.text[place.at :] if full else "")
                self._count += 1
            inflow.note_unshown(len(answer.text))
            if closed and not full:
                answer.ending = ()
                return await self._recall_leftovers()
            if not full:
                if self._card is not None:
                    await inflow.rest_until(began + self._interval)
                await inflow.wait()

    @property
    def _seed(self) -> str:
        return f"{self._origin.seed}/{self._count}"

    async def _show(self, view: View, last: bool) -> bool:
        """False if cards turned out to fail, and the rest must go as ordinary messages."""
        if self._cards_fail:
            if last:
                await self._post_instead(view)
            return True
        is_empty = not (view.texts or view.below)
        if is_empty and self._card is None:
            return True
        try:
            card = await self._open(view)
            await card.show(_NOTHING if is_empty else view)
        except LarkError as error:
            log.warning("streaming failed, so the rest goes as ordinary messages: %s", error)
            await self._give_up_on_cards()
            return False
        if last:
            await card.finish()
            self._earlier.append(card.handle.message_id)
            self._card = None
        return True

    async def _open(self, view: View) -> LiveCard:
        """The current card, in a message. It is that of an earlier run, if that can be had."""
        ran_before = self._origin.ran_before
        if self._card is None and (handle := self._handles.take(self._seed)):
            self._card, ran_before = LiveCard(self._transport, handle), None
            if not (handle.card_id and await self._can_go_on(self._card, view)):
                self._card = None
        if self._card is None or not self._card.handle.message_id:
            self._card = self._card or await LiveCard.create(self._transport, view)
            # Known by its seed alone, a repeat gives the earlier message, which leads to its card.
            message = await self._send(self._card, by_seed=ran_before is not None)
            if ran_before and not await self._follow(message, view):
                await self._recall(as_text(message.get("message_id")))  # whichever card it shows
                self._card = await LiveCard.create(self._transport, view)
                message = await self._send(self._card, by_seed=False)
            self._card.handle.message_id = as_text(message.get("message_id")) or _UNKNOWN
        self._handles.keep(self._seed, self._card.handle)
        return self._card

    async def _send(self, card: LiveCard, by_seed: bool) -> Object:
        content = {"type": "card", "data": {"card_id": card.handle.card_id}}
        transport, destination, seed = self._transport, self._destination, self._seed

        async def send() -> Object:
            return (await messages.post(transport, destination, content, seed, by_seed))[0]

        return await insist(send)

    async def _follow(self, message: Object, view: View) -> bool:
        """Go on in the card that `message` really shows."""
        try:
            shown = await LiveCard.in_message(self._transport, message)
        except LarkError as error:
            log.info("cannot find the card of an earlier run: %s", error)
            return False
        if self._card is not None and shown.handle.card_id == self._card.handle.card_id:
            return True
        self._card = shown
        return await self._can_go_on(shown, view)

    async def _can_go_on(self, card: LiveCard, view: View) -> bool:
        try:
            await card.show(view)
        except LarkError as error:
            log.info("cannot go on in the card of an earlier run: %s", error)
            return False
        return True

    async def _give_up_on_cards(self) -> None:
        """The card keeps what it shows of the answer, and goes if that is nothing."""
        card, text = self._card, self._answer.text
        if card is not None:
            shown = card.view.source
            keeps = bool(card.handle.message_id and shown.strip()) and text.startswith(shown)
            if card.view.status or card.view.below:
                with suppress(LarkError):
                    bare = dataclasses.replace(card.view, status="", below=())
                    await card.show(bare if bare.texts else _NOTHING)
            await card.finish()
            if keeps:
                self._earlier.append(card.handle.message_id)
                rest = text[len(shown) :]
                self._answer.move_on(resume(text, len(shown)) + rest if rest.strip() else rest)
            else:
                self._handles.mark_recalled(self._seed)
                await self._recall(card.handle.message_id)
        self._card, self._cards_fail = None, True

    async def _post_instead(self, view: View) -> None:
        contents: list[Content] = [Markdown(view.source)] if view.source.strip() else []
        for content in [*contents, cards.card(*view.below)] if view.below else contents:
            sent = await messages.post(self._transport, self._destination, content, self._seed)
            self._earlier += [as_text(message.get("message_id")) for message in sent]

    async def _recall_earlier(self) -> None:
        for count in range(self._count):
            self._handles.mark_recalled(f"{self._origin.seed}/{count}")
        while self._earlier:
            await self._recall(self._earlier[-1])
            self._earlier.pop()
        self._answer.was_replaced = False

    async def _recall_leftovers(self) -> None:
        """Of an earlier run whose answer took more cards."""
        for count in itertools.count(self._count):
            if not (handle := self._handles.take(seed := f"{self._origin.seed}/{count}")):
                return
            self._handles.mark_recalled(seed)
            await self._recall(handle.message_id)

    async def _recall(self, message_id: str) -> None:
        if message_id and message_id != _UNKNOWN:
            try:
                await messages.recall(self._transport, message_id)
            except LarkError as error:
                log.warning("could not recall an outdated part of an answer: %s", error)
