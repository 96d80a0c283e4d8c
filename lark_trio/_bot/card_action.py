"""What a user did on a card."""

from __future__ import annotations

from typing import Any

from .. import cards
from .._base.json import Object, as_object
from .conversation import InChat
from .user import User, user_of


def _is_card(result: Object) -> bool:
    return "body" in result or "elements" in result or result.get("type") == "template"


class CardAction(InChat):
    """A click, a choice or a form sent from a card."""

    def _encode(self, result: object) -> bytes:
        """The platform ignores a bare card, except in the old callback that has no envelope."""
        if isinstance(result, dict) and _is_card(result) and "open_message_id" not in self.data:
            result = cards.response(result)
        return super()._encode(result)

    @property
    def message_id(self) -> str:
        """The message that holds the card."""
        return self._envelope.card_id

    @property
    def operator(self) -> User:
        return user_of(self.data.get("operator", self.data))

    @property
    def action(self) -> dict[str, Any]:
        """The whole ``action``: ``tag``, ``name``, ``option``, ``input_value`` and so on."""
        return as_object(self.data.get("action"))

    @property
    def value(self) -> Any:
        """What the button carries: a dict or a str. An empty dict if it carries nothing."""
        return self.action.get("value") or {}

    @property
    def form(self) -> dict[str, Any]:
        return as_object(self.action.get("form_value"))

    async def update(self, card: dict[str, Any]) -> None:
        """Replace the card after slow work. It answers the click first, as the platform demands.

        The platform allows two such updates, within 30 minutes of the click.
        """
        await self.answer()
        body = {"token": self.data.get("token"), "card": card}
        await self._context.api.request("POST", "/interactive/v1/card/update", json=body)
