"""What the runs of a handler have left of one stream. It is one record in their journal."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ..._base.json import dump
from ..._base.values import Values
from ..._journal.effects import Effect, Here, digest
from .. import card_notes
from ..messages import Destination
from .answer import Edit, Item


class Handle(msgspec.Struct):
    """All that it takes to go on in a card."""

    card_id: str
    message_id: str = ""
    chat_id: str = ""
    sequence: int = 0
    made: float = msgspec.field(default_factory=time.time)


class Finished(NamedTuple):
    """An answer that was written to its end."""

    digest: str
    chat_id: str
    ids: tuple[str, ...]


class Digest:
    """Of an answer's text and ending, however that was cut into chunks."""

    def __init__(self) -> None:
        self._text, self._ending = hashlib.blake2s(), ""

    def add(self, said: Iterable[Item]) -> None:
        for item in said:
            if isinstance(item, str):
                self._text.update(item.encode(errors="surrogatepass"))
            elif isinstance(item, Edit) and item.kind == "replace":
                self._text = hashlib.blake2s(item.text.encode(errors="surrogatepass"))
            elif isinstance(item, Edit) and item.kind == "end_with":
                self._ending = dump(item.elements)

    def hexdigest(self) -> str:
        return digest(self._text.digest(), self._ending)


class _Record(msgspec.Struct):
    #: Those of an answer that broke off, by their place in it.
    cards: dict[int, Handle] = {}
    finished: list[Finished] = []
    is_stopped: bool = False
    #: What had been written by then.
    text: str = ""
    #: How many answers have been finished. The next needs messages of its own.
    round: int = 0


class Trail:
    """On Trio."""

    def __init__(self, at: Here, effect: Effect) -> None:
        self._at, self._effect = at, effect
        self._record = msgspec.json.decode(effect.result or b"{}", type=_Record)
        for handle in self._record.cards.values():  # a crash leaves its last changes uncounted
            age = int(100 * (time.time() - handle.made))
            handle.sequence = max(handle.sequence, min(age, 1 << 30))

    @property
    def is_stopped(self) -> bool:
        return self._record.is_stopped

    @property
    def stopped_text(self) -> str:
        return self._record.text

    @property
    def finished(self) -> list[Finished]:
        """Unless a later one broke off."""
        return [] if self._record.cards else self._record.finished

    def seed(self, place: int) -> str:
        return f"{self._effect.seed}/{self._record.round}/{place}"

    def card(self, place: int) -> Handle | None:
        return self._record.cards.get(place)

    async def keep(self, place: int, handle: Handle) -> None:
        """Before the card is sent. A run that sends it again then gets the same message."""
        self._record.cards[place] = handle
        self.save()
        await self._at.replay.owner.saved()

    async def note_sent(self, handle: Handle, values: Values, where: Destination) -> None:
        self.save()
        owner = self._at.replay.owner
        await card_notes.note_sent(values, owner, where, handle.chat_id, [handle.message_id])

    def drop(self, place: int) -> Handle | None:
        """Its message is being recalled."""
        if handle := self._record.cards.pop(place, None):
            self.save()
        return handle

    def places_from(self, first: int) -> list[int]:
        return [place for place in self._record.cards if place >= first]

    def stop(self, text: str) -> None:
        self._record.is_stopped, self._record.text = True, text
        self.save()

    def finish(self, answer: Finished) -> None:
        record = self._record
        record.cards, record.finished, record.round = (
            {},
            [*record.finished, answer],
            record.round + 1,
        )
        self.save()

    def save(self) -> None:
        self._effect.revise(dump(msgspec.to_builtins(self._record)).encode())
        self._at.replay.owner.save()
