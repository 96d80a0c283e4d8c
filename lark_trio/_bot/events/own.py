"""What the bot did itself. The platform may send that back, and no handler should get it."""

from __future__ import annotations

from ..._base.json import Object, as_object
from ..._wire.envelope import BOTS, MESSAGE, Envelope
from .comment import COMMENT, author_of
from .event import Event
from .identity import bot_of
from .typed import REACTIONS


def may_be_own(envelope: Envelope) -> bool:
    """False for a person's message or reaction. It makes no request."""
    return _ids_of_possible_bot(envelope) is not None


async def is_own(event: Event) -> bool:
    """On the user's loop. The bot's open id is fetched, once, only if nothing else tells."""
    ids = _ids_of_possible_bot(event._envelope)
    if not ids:
        return False
    if ids.get("app_id"):
        return bot_of(event).has_id(ids["app_id"])
    if bot_of(event).has_id(ids.get("open_id")):
        return True
    await event.api.bot()
    return bot_of(event).has_id(ids.get("open_id"))


def _ids_of_possible_bot(envelope: Envelope) -> Object | None:
    if envelope.type == MESSAGE:
        if not envelope.is_from_bot:
            return None
        return as_object(as_object(envelope.body.get("sender")).get("sender_id"))
    if envelope.type in REACTIONS:
        body = envelope.body
        ids = as_object(body.get("user_id")) | {"app_id": body.get("app_id")}
        return ids if body.get("operator_type") in BOTS else None
    # A comment's event does not say what kind its author is.
    return author_of(envelope.body) if envelope.type == COMMENT else None
