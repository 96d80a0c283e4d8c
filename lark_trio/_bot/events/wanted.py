"""The message or click that a wait is for. Nothing here waits."""

from __future__ import annotations

import msgspec

from ..._base.json import as_object
from ..._content import card_actions
from ..._wire.envelope import CARD_ACTION, MESSAGE, STOP_FIELD, Envelope, scoped
from ..._wire.tenancy import tenant_of

#: In an address.
ANY = "*"


def addresses_of(event: Envelope) -> tuple[str, ...]:
    """Those of the waits that it may answer."""
    if event.type == MESSAGE:
        chat = event.scoped(event.chat_id)
        return f"{chat} {event.actor}", f"{chat} {ANY}"
    if event.type == CARD_ACTION:
        places = event.card_id, event.chat_id, event.actor, ANY
        return tuple(dict.fromkeys(event.scoped(place) for place in places if place))
    return ()


class Wanted(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is stored with its wait. The default is for a sleep, which nothing answers."""

    type: str = ""
    #: As in `Envelope`.
    tenant: str = ""
    #: For a message, its chat. For a click, the cards. While a card has no id yet, it is the chat
    #: or the user that the card goes to, or `ANY`.
    places: tuple[str, ...] = ()
    #: Who may answer, by ids of any kind. With none, anybody may.
    users: tuple[str, ...] = ()
    #: The topic: empty for the chat's main flow, and None for any.
    thread_id: str | None = None
    #: A topic that grows from one of these messages counts too.
    roots: tuple[str, ...] = ()
    #: In seconds since the epoch: nothing answers that was written before the first, by the
    #: platform's clock, or that came before the second, by ours.
    written_since: float = 0
    came_since: float = 0
    #: Of a wait for a stream's stop button: what that carries.
    stop_token: str = ""

    @property
    def addresses(self) -> tuple[str, ...]:
        places = [scoped(self.tenant, place) for place in dict.fromkeys(self.places)]
        if self.type != MESSAGE:
            return tuple(places)
        return tuple(f"{chat} {user}" for chat in places for user in self.users or [ANY])

    def fits(self, event: Envelope, came: float) -> bool:
        """For an event that has one of its addresses."""
        if event.type != self.type or came < self.came_since:
            return False
        if event.type == MESSAGE:
            is_here = self.thread_id in (None, event.thread_id) or event.root_id in self.roots
            return is_here and not ((at := event.sent_at) and at.timestamp() < self.written_since)
        if self.stop_token:
            value = card_actions.value_of(as_object(event.body.get("action")))
            return as_object(value).get(STOP_FIELD) == self.stop_token
        return self.is_for(event)

    def is_for(self, click: Envelope) -> bool:
        """A user id is one tenant's, and another tenant's user may have the same."""
        operator = as_object(click.body.get("operator", click.body))
        ids = [operator.get("open_id"), operator.get("union_id")]
        if operator.get("tenant_key") in (None, "", tenant_of(click.raw)):
            ids += [id for id in [operator.get("user_id")] if str(id)[:3] not in ("ou_", "on_")]
        return not self.users or any(id in self.users for id in ids)
