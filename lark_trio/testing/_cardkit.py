"""The embedded CardKit: cards that stream."""

from __future__ import annotations

from dataclasses import dataclass

import trio

from .._base.json import Object, as_object, as_text, load_object
from ._card_rules import check_card
from ._elements import walk
from ._rules import Call, Rates, Refusal, require
from ._world import World, keep

STREAM_SECONDS = 600


@dataclass
class Entity:
    #: Changed in place, as the message that shows it holds the same dict.
    card: Object
    since: float
    sequence: int = 0
    sent: bool = False


class CardKit:
    def __init__(self, world: World, rates: Rates) -> None:
        self._world = world
        self._rates = rates
        self._entities: dict[str, Entity] = {}

    def create(self, call: Call) -> Object:
        card = call.nested("data")
        require(call.body.get("type") == "card_json", 10002, "type must be card_json")
        require(card.get("schema") == "2.0", 300303, "only a 2.0 card will do")
        check_card(card, 200860)
        card_id = self._world.new_id("card")
        keep(self._entities, card_id, Entity(card, trio.current_time()))
        return {"card_id": card_id}

    def take_for_sending(self, card_id: object) -> Object:
        entity = self._entities.get(as_text(card_id))
        if entity is None or entity.sent:
            raise Refusal(230099, "no such card, or it has been sent once already")
        entity.sent = True
        return entity.card

    def write(self, call: Call) -> Object:
        entity, text = self._change(call), as_text(call.body.get("content"))
        config = as_object(entity.card.get("config"))
        require(config.get("streaming_mode"), 300309, "streaming mode is closed")
        if trio.current_time() - entity.since >= STREAM_SECONDS:
            config["streaming_mode"] = False
            raise Refusal(200850, "streaming timed out")
        require(0 < len(text) <= 100_000, 10002, "content must be 1 to 100,000 characters")
        element = next((e for e in walk(entity.card) if e.get("element_id") == call.ids[1]), None)
        if element is None:
            raise Refusal(300313, "no such element")
        before, element["content"] = element.get("content"), text
        try:
            check_card(entity.card, 200860)
        except Refusal:
            element["content"] = before
            raise
        return {}

    def replace(self, call: Call) -> Object:
        entity, new = self._change(call), as_object(call.body.get("card"))
        card = load_object(as_text(new.get("data"))) or {}
        require(new.get("type") == "card_json", 10002, "type must be card_json")
        require(card.get("schema") == "2.0", 300303, "only a 2.0 card will do")
        check_card(card, 200860)
        if not as_object(entity.card.get("config")).get("streaming_mode"):
            entity.since = trio.current_time()
        entity.card.clear()
        entity.card.update(card)
        return {}

    def settings(self, call: Call) -> Object:
        entity, wanted = self._change(call), as_object(call.nested("settings").get("config"))
        config = entity.card.setdefault("config", {})
        if wanted.get("streaming_mode") and not config.get("streaming_mode"):
            entity.since = trio.current_time()
        config.update(wanted)
        return {}

    def _change(self, call: Call) -> Entity:
        entity, sequence = self._entities.get(call.ids[0]), call.body.get("sequence")
        if entity is None:
            raise Refusal(200740, "no such card")
        if self._rates.wait(call.ids[0], 10, 1):
            raise Refusal(99991400, "10 changes a second", 429, x_ogw_ratelimit_reset="1")
        if not isinstance(sequence, int) or not entity.sequence < sequence < 2**31:
            raise Refusal(300317, "the sequence must grow")
        entity.sequence = sequence
        return entity
