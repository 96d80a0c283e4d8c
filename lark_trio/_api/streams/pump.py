"""The task that keeps a run of cards up with an answer."""

from __future__ import annotations

import dataclasses
import logging
from contextlib import suppress

import trio

from ... import cards
from ..._base.errors import LarkError
from ..._base.json import as_text
from ..._content.card_text import resume
from ..._content.writing import Content, Markdown
from .. import messages
from ..messages import Destination
from ..transport import Transport
from .answer import Answer, Options, View
from .inflow import Inflow
from .live_card import LiveCard, insist
from .pace import Pace
from .trail import Digest, Finished, Trail

log = logging.getLogger("lark_trio.api")

#: After a cancellation: for the last text, and then for leaving streaming mode.
FLUSH_WAIT = 4.0
FINISH_WAIT = 1.0
BROKE_OFF = "This answer broke off. 回答已中断。"
#: A card cannot be empty.
_NOTHING = View(answer="…")
#: For a message that was sent, and whose id the platform did not give.
_UNKNOWN = "?"


class Pump:
    """Its state is whole at every await, so that a cancelled `run` can pick up where it was."""

    def __init__(
        self, transport: Transport, destination: Destination, options: Options, trail: Trail
    ) -> None:
        self.inflow = Inflow()
        #: Set when the block has come to its end, or the user has stopped it.
        self.is_whole = False
        #: Once it has run to its end.
        self.finished: Finished | None = None
        self._transport = transport
        self._destination = destination
        self._trail = trail
        self._was_stopped = trail.is_stopped
        self._pace = Pace(options.interval)
        self._answer = Answer(options)
        self._written = Digest()
        self._card: LiveCard | None = None
        self._cards_fail = self._has_begun = False
        #: How many parts are finished, and their messages.
        self._count = 0
        self._earlier: list[str] = []
        self._chat_id = ""
        #: Whether its card must be sent even if it is empty, and when that has been seen to.
        self._must_show = False
        self._has_shown = trio.Event()

    @property
    def message_id(self) -> str | None:
        """For any thread: the first of its messages."""
        card, done = self._card, self.finished
        ids = [*(done.ids if done else self._earlier), card.handle.message_id if card else ""]
        return next((id for id in ids if id not in ("", _UNKNOWN)), None)

    async def make_way(self, line: str) -> None:
        """Until a message that is sent now comes below the answer."""
        if line == self._destination.line and not (self._has_shown.is_set() or self.inflow.closed):
            self._must_show = True
            self.inflow.put("")
            await self.inflow.hand_over()
            await self._has_shown.wait()

    async def run(self) -> None:
        try:
            if self._trail.finished or self._was_stopped:
                await self._hold_back()
            else:
                await self._flow()
        except trio.Cancelled:
            self.inflow.close()
            with trio.move_on_after(FLUSH_WAIT, shield=True):
                try:
                    if self._has_begun or not (self._trail.finished or self._was_stopped):
                        await self._flow()
                except LarkError as error:
                    log.error("could not finish a cancelled stream: %s", error)
            raise
        except Exception as error:
            self.inflow.close(error)
            raise
        finally:
            self.inflow.close()
            self._has_shown.set()
            if self._card is not None:
                with trio.move_on_after(FINISH_WAIT, shield=True):
                    await self._card.finish()
            self._take_in()
            if self._has_begun and (lost := self._answer.text).strip():
                log.error("a stream ended before its last %d characters were safe", len(lost))

    async def _hold_back(self) -> None:
        """An earlier run has finished an answer here. Only one that differs is sent, at its end."""
        self._has_shown.set()
        while not self.inflow.closed:
            await self.inflow.wait()
            self._take_in()
            self.inflow.note_unshown(0)
        self._take_in()
        digest, earlier = self._written.hexdigest(), self._trail.finished
        same = [answer for answer in earlier if answer.digest == digest]
        if self._was_stopped and earlier:
            self.finished = earlier[-1]
        elif self._was_stopped:
            await self._close_cards()
        elif same:
            self.finished = same[0]
        elif self.is_whole:
            await self._flow()

    async def _close_cards(self) -> None:
        """Those of a run that died just after the user had stopped it. They keep what they show."""
        for place in self._trail.places_from(0):
            if handle := self._trail.card(place):
                await LiveCard(self._transport, handle).finish()

    def _take_in(self) -> None:
        self._written.add(said := self.inflow.take())
        self._answer.take_in(said)

    async def _flow(self) -> None:
        answer, inflow, self._has_begun = self._answer, self.inflow, True
        while True:
            closed, began = inflow.closed, trio.current_time()
            self._take_in()
            if closed and not self.is_whole:
                is_seen = self._card or self._earlier or answer.text.strip()
                answer.ending = (cards.text(BROKE_OFF),) if is_seen else ()
            if answer.was_replaced:
                await self._recall_earlier()
            view, place = answer.view(closed)
            full = place.at < len(answer.text)
            if not await self._show(view, last=closed or full):
                continue
            if self._card is not None or self._earlier or self._cards_fail:
                self._has_shown.set()
            if closed or full:
                answer.move_on(place.reopen + answer.text[place.at :] if full else "")
                self._count += 1
            inflow.note_unshown(len(answer.text))
            if closed and not full:
                answer.ending = ()
                return await self._conclude()
            if not full:
                if self._card is not None:
                    await inflow.rest_until(began + self._pace.rest())
                await inflow.wait()

    async def _conclude(self) -> None:
        if self.is_whole:
            for place in self._trail.places_from(self._count):  # an earlier run took more cards
                await self._drop(place)
            ids = tuple(id for id in self._earlier if id != _UNKNOWN)
            self.finished = Finished(self._written.hexdigest(), self._chat_id, ids)
            self._trail.finish(self.finished)
        elif self._earlier:
            self._trail.save()

    async def _show(self, view: View, last: bool) -> bool:
        """False if cards turned out to fail, and the rest must go as ordinary messages."""
        if self._cards_fail:
            if last:
                await self._post_instead(view)
            return True
        is_empty = not (view.texts or view.below)
        if is_empty and self._card is None and (last or self._count or not self._must_show):
            return True
        try:
            card = await self._open(view := _NOTHING if is_empty else view)
            self._pace.count(await card.show(view))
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
        if self._card is None and (handle := self._trail.card(self._count)):
            self._card = LiveCard(self._transport, handle)
            if not await self._can_go_on(self._card, view):
                self._card = None
                await self._drop(self._count)
        if self._card is None:
            self._card = await LiveCard.create(self._transport, view)
        handle = self._card.handle
        if not handle.message_id:
            await self._trail.keep(self._count, handle)
            content = {"type": "card", "data": {"card_id": handle.card_id}}
            handle.message_id = (await insist(lambda: self._post(content)))[0] or _UNKNOWN
            handle.chat_id = self._chat_id
            await self._trail.note_sent(handle, self._transport.values, self._destination)
        self._chat_id = handle.chat_id
        return self._card

    async def _post(self, content: Content) -> list[str]:
        seed = self._trail.seed(self._count)
        sent = await messages.post(self._transport, self._destination, content, seed)
        self._chat_id = as_text(sent[0].get("chat_id"))
        return [as_text(message.get("message_id")) for message in sent]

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
            if card.view.status or card.view.below or card.view.tasks:
                with suppress(LarkError):
                    bare = dataclasses.replace(card.view, status="", below=(), tasks="")
                    await card.show(bare if bare.texts else _NOTHING)
            await card.finish()
            if keeps:
                self._earlier.append(card.handle.message_id)
                rest = text[len(shown) :]
                self._answer.move_on(resume(text, len(shown)) + rest if rest.strip() else rest)
            else:
                self._trail.drop(self._count)
                await self._recall(card.handle.message_id)
        self._card, self._cards_fail = None, True

    async def _post_instead(self, view: View) -> None:
        contents: list[Content] = [Markdown(view.source)] if view.source.strip() else []
        for content in [*contents, cards.card(*view.below)] if view.below else contents:
            self._earlier += await self._post(content)

    async def _recall_earlier(self) -> None:
        for place in range(self._count):
            self._trail.drop(place)
        while self._earlier:
            await self._recall(self._earlier[-1])
            self._earlier.pop()
        self._answer.was_replaced = False

    async def _drop(self, place: int) -> None:
        if handle := self._trail.drop(place):
            await self._recall(handle.message_id)

    async def _recall(self, message_id: str) -> None:
        if message_id and message_id != _UNKNOWN:
            try:
                await messages.recall(self._transport, message_id)
            except LarkError as error:
                log.warning("could not recall an outdated part of an answer: %s", error)
