"""What a user did on a card."""

from __future__ import annotations

import time
from typing import Any

from ... import cards
from ..._api import messages, sending
from ..._base.errors import ApiError
from ..._base.json import Object, as_object, dump
from ..._content import card_actions
from ..._content.card_rules import check_card
from ..._content.card_tables import squeeze
from ..._journal.effects import current_owner, digest, here
from .acting import ByUser
from .user import User, user_of

#: The platform gives a click's token 30 minutes.
TOKEN_LIFE = 29 * 60


def _is_card(result: Object) -> bool:
    return "body" in result or "elements" in result or result.get("type") == "template"


def _card_in(result: Object) -> Object:
    """The card that a click's result would show, or an empty one."""
    typed = result if _is_card(result) else as_object(result.get("card"))
    return as_object(typed.get("data")) if typed.get("type") == "raw" else typed


def _shown_by(result: Object) -> Object:
    return squeeze(card) if (card := _card_in(result)) else {}


class CardAction(ByUser):
    """A click, a choice or a form sent from a card."""

    _NO_CONVERSATION = (
        "is on a card that was not sent as a reply, so its conversation is unknown: send the card "
        'with `reply`, or give this handler ordered="conversation", which asks the platform'
    )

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

    async def answer(self, result: dict[str, Any] | None = None) -> bool:
        """Answer the click now, with a toast or a card, and carry on.

        Returns false if it had been answered already, as it is after 2.5 s. A card is then shown
        as by `update`.
        """
        encoded, card, run = self._encode(result), _shown_by(result or {}), self._context.own_run
        at, identity = here(), digest(self._envelope.key, encoded)

        async def send() -> bool:
            is_in_time = run is not None and await run.answer(self._envelope, encoded)
            if card and not is_in_time:
                await self._show(card, is_late_answer=True)
            return is_in_time

        async def once() -> tuple[bool, float]:
            subject = self.message_id if card else ""
            is_in_time = await at.once(f"answer {identity}", send, subject, sets=bool(card))
            return is_in_time, self._context.transport.values.now()

        is_in_time, when = await self._context.transport.run(once)
        if card:
            sending.note_changed(at, self.message_id, identity, card, when, self.chat_id)
        return is_in_time

    async def update(self, card: dict[str, Any]) -> None:
        """Replace the card after slow work. It answers the click first, as the platform demands.

        The platform allows two such updates of a click.

        Once the click is 30 minutes old, this edits the message instead.
        """
        check_card(card := squeeze(card))
        at, identity, run = here(), digest(self._envelope.key, dump(card)), self._context.own_run

        async def send() -> None:
            if run is not None:
                await run.answer(self._envelope, b"")
            await self._show(card)

        async def once() -> float:
            await at.once(f"update {identity}", send, self.message_id, sets=True)
            return self._context.transport.values.now()

        when = await self._context.transport.run(once)
        sending.note_changed(at, self.message_id, identity, card, when, self.chat_id)

    async def _conclude(self, result: object) -> bytes:
        if isinstance(result, dict) and _shown_by(result):
            await self.answer(result)
            return b""
        return self._encode(result)

    async def _show(self, card: Object, is_late_answer: bool = False) -> None:
        """On Trio. When the click's token is too old or used up, the message is edited instead."""
        transport, clicked = self._context.transport, self.created_at
        if clicked is None or time.time() - clicked.timestamp() < TOKEN_LIFE:
            body = {"token": self.data.get("token"), "card": card}
            try:
                async with messages.changes_to(transport, self.message_id):
                    await transport.call("POST", "/interactive/v1/card/update", body, safe=False)
            except ApiError:
                if not (is_late_answer or current_owner().is_repeat):
                    raise
            else:
                return
        await messages.edit(transport, self.message_id, card)
