"""An answer that grows: a run of streaming cards, kept up with the text by one task."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass

import trio

from .. import cards
from .._base.errors import ApiError, LarkError
from .._base.json import Object, as_text, dump
from .._content.splitting import Cut, cut, prose
from .._content.writing import RICH_BYTES, Markdown, card_markdown, wire_size
from .inflow import Inflow
from .messages import Destination, post
from .paths import fill
from .transport import Transport

log = logging.getLogger("lark_trio.api")

#: From the start of a card's update to the next: half the platform's 10 a second.
INTERVAL = 0.2
#: For the last text and the finishing touch after a cancellation.
FINISH_WAIT = 5.0
#: A card fails from the fourth table by some reports, from the fifth by the docs.
MAX_TABLES = 3

_ELEMENT = "answer"
_TABLE = re.compile(r"^[^\n|]*\|[^\n]*\n(?=[^\n]*\|)[ |:]*-[ |:-]*$", re.MULTILINE)
#: Every table has such a line, and these are much quicker to find.
_TABLE_RULE = re.compile(r"\n[ |:]*-[ |:-]*$", re.MULTILINE)
_STREAM_ENDED = (200850, 300309)
_SEQUENCE_USED = 300317
_BEING_CLICKED = 200810


@dataclass
class _Card:
    id: str
    shown: str
    sent: bool = False
    sequence: int = 0


def _first_card(text: str, escape: Callable[[str], str]) -> Cut:
    """How much of `text` one card holds."""
    place = cut(text, RICH_BYTES, lambda part: wire_size(escape(part)), markdown=True)
    if len(_TABLE_RULE.findall(text, 0, place.at)) <= MAX_TABLES:
        return place
    tables = [t.start() for span in prose(text[: place.at]) for t in _TABLE.finditer(text, *span)]
    return Cut(tables[MAX_TABLES]) if len(tables) > MAX_TABLES else place


class Pump:
    """Its state is whole at every await, so that a cancelled `run` can pick up where it was."""

    def __init__(self, transport: Transport, destination: Destination, seed: str) -> None:
        self._transport = transport
        self._destination = destination
        self._seed = seed
        self._text = ""  # the current card's, and all after it
        self._card: _Card | None = None
        self._cards_fail = False
        self._count = 0
        self._escape = functools.lru_cache(1)(card_markdown)  # to measure a text, then to send it
        self.inflow = Inflow()

    async def close(self) -> None:
        self.inflow.close()

    async def run(self) -> None:
        try:
            await self._flow()
        except trio.Cancelled:
            self.inflow.close()
            with trio.move_on_after(FINISH_WAIT, shield=True):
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
            if (lost := self._text + self.inflow.take()).strip():
                log.error("a stream ended before its last %d characters were safe", len(lost))

    async def _flow(self) -> None:
        while True:
            closed, began = self.inflow.closed, trio.current_time()
            self._text += self.inflow.take()
            if closed and not self._text:
                return
            text, place = self._text, _first_card(self._text, self._escape)
            last = closed or place.at < len(text)
            head = text[: place.at] + place.close
            if head.strip() and not await self._show(head, last):
                continue
            if last:
                self._leave_only(place.reopen + text[place.at :])
                self._card = None
                self._count += 1
                continue
            if text:
                await trio.sleep_until(began + INTERVAL)
            await self.inflow.wait()

    def _leave_only(self, rest: str) -> None:
        self.inflow.done_with(len(self._text) - len(rest))
        self._text = rest

    async def _show(self, text: str, last: bool) -> bool:
        """False if cards turned out to fail, and the rest must go as ordinary messages."""
        seed = f"{self._seed}/{self._count}"
        if self._cards_fail:
            if last:
                await post(self._transport, self._destination, Markdown(text), seed)
            return True
        try:
            card = self._card = self._card or await self._create(text)
            if not card.sent:
                content = {"type": "card", "data": {"card_id": card.id}}
                await post(self._transport, self._destination, content, seed)
                card.sent = True
            if card.shown != text:
                await self._write(card, text)
        except LarkError as error:
            log.warning("streaming failed, so the rest goes as ordinary messages: %s", error)
            self._cards_fail = True
            if self._card and self._card.sent:
                await self._finish(self._card)
                if self._text.startswith(self._card.shown):
                    self._leave_only(self._text[len(self._card.shown) :])
            return False
        if last:
            await self._finish(card)
        return True

    async def _create(self, text: str) -> _Card:
        card = cards.card(cards.markdown(text) | {"element_id": _ELEMENT})
        card["config"]["streaming_mode"] = True
        body = {"type": "card_json", "data": dump(card)}
        created = await self._call("POST", "/cardkit/v1/cards", body)
        if not (card_id := as_text(created.get("card_id"))):
            raise ApiError("creating a card gave no card_id")
        return _Card(card_id, text)

    async def _write(self, card: _Card, text: str) -> None:
        request = ("PUT", "elements/{element_id}/content", {"content": self._escape(text)})
        try:
            await self._change(card, *request)
        except ApiError as error:
            if error.code not in _STREAM_ENDED:  # as it does ten minutes after it began
                raise
            await self._set_streaming(card, True)
            await self._change(card, *request)
        card.shown = text

    async def _finish(self, card: _Card) -> None:
        try:
            await self._set_streaming(card, False)
        except LarkError as error:  # the text is there, and the platform ends it in ten minutes
            log.warning("could not take a card out of streaming mode: %s", error)

    async def _set_streaming(self, card: _Card, on: bool) -> None:
        settings = dump({"config": {"streaming_mode": on}})
        await self._change(card, "PATCH", "settings", {"settings": settings})

    async def _change(self, card: _Card, method: str, part: str, body: Object) -> None:
        ids = {"card_id": card.id, "element_id": _ELEMENT}
        path = fill(f"/cardkit/v1/cards/{{card_id}}/{part}", ids)
        for tries_left in range(20, -1, -1):
            card.sequence += 1
            try:
                await self._call(method, path, body | {"sequence": card.sequence})
                return
            except ApiError as error:
                # A retry after a lost answer finds its own sequence number used.
                if error.code not in (_SEQUENCE_USED, _BEING_CLICKED) or not tries_left:
                    raise
            await trio.sleep(INTERVAL)

    async def _call(self, method: str, path: str, body: Object) -> Object:
        return await self._transport.call(method, path, body, safe=True, background=True)
