"""What a user did on a card."""

from __future__ import annotations

from typing import Any

from ... import cards
from ..._base.json import Object, as_object
from ..._content import card_actions
from ..._content.card_rules import check_card
from ..._content.card_tables import squeeze
from .acting import ByUser
from .user import User, user_of


def _is_card(result: Object) -> bool:
    return "body" in result or "elements" in result or result.get("type") == "template"


def _card_in(result: Object) -> Object:
    """The card that a click's result would show, or an empty one."""
    typed = result if _is_card(result) else as_object(result.get("card"))
    return as_object(typed.get("data")) if typed.get("type") == "raw" else typed


class CardAction(ByUser):
    """A click, a choice or a form sent from a card."""

    def _encode(self, result: object) -> bytes:
        """The platform ignores a bare card, except in the old callback that has no envelope."""
        if isinstance(result, dict):
            check_card(_card_in(result))
            if _is_card(result) and "open_message_id" not in self.data:
                result = cards.response(result)
        return super()._encode(result)

    @property
    def message_id(self) -> str:
        """The message that holds the card."""
        return self._envelope.card_id

    @property
    def operator(self) -> User:
        """The user who clicked."""
        return user_of(self.data.get("operator", self.data))

    @property
    def action(self) -> dict[str, Any]:
        """The whole ``action``: ``tag``, ``name``, ``option``, ``input_value`` and so on."""
        return as_object(self.data.get("action"))

    @property
    def value(self) -> Any:
        """What the button carries: a dict or a str. An empty dict if it carries nothing."""
        return card_actions.value_of(self.action)

    @property
    def name(self) -> str:
        """The name of the field that was used, or of a form's button. Empty for other buttons."""
        return card_actions.name_of(self.action)

    @property
    def choice(self) -> str | list[str] | bool | None:
        """What was chosen or typed in a field outside a form. ``None`` for a button.

        A checker gives a bool, a menu of several a list, and any other field a str.
        """
        return card_actions.choice_of(self.action)

    @property
    def form(self) -> dict[str, Any]:
        """The choices of a form that was sent, by their fields' names."""
        return as_object(self.action.get("form_value"))

    async def update(self, card: dict[str, Any]) -> None:
        """Replace the card after slow work. It answers the click first, as the platform demands.

        The platform allows two such updates, within 30 minutes of the click.
        """
        check_card(card := squeeze(card))
        await self.answer()
        body = {"token": self.data.get("token"), "card": card}
        await self._context.api.request("POST", "/interactive/v1/card/update", json=body)
