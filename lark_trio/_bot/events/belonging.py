"""Which conversation a click belongs to. The platform tells only its chat and its card."""

from __future__ import annotations

import logging

from ..._api import card_notes
from ..._base.errors import ApiError
from ..._base.json import Object, as_text
from ..._base.values import Values
from ..._wire import conversations
from ..._wire.envelope import Envelope
from .. import fetching
from .event import Event

log = logging.getLogger("lark_trio.handlers")


async def read_notes(values: Values, click: Envelope) -> Object:
    """On Trio: those on its card. From here on it knows its conversation, if they do."""
    notes = await card_notes.read(values, click.card_id)
    click.card_conversation = as_text(notes.get("conversation"))
    return notes


async def ask_platform(click: Event) -> None:
    """On the user's loop, for a card that has no such note. It then gets one."""
    envelope, context = click._envelope, click._context
    host, api, transport = context.host, context.api, context.transport
    if not (envelope.chat_id and envelope.card_id):
        return
    try:
        is_direct = (await api.chat(envelope.chat_id)).is_direct
        card = {} if is_direct else (await fetching.get(api, envelope.card_id))[0]
    except ApiError as error:
        log.warning("a click waits in its chat's line, as its conversation is unknown: %s", error)
        return
    name = conversations.name_of(card | {"chat_id": envelope.chat_id}, is_direct)
    envelope.card_conversation = name
    await host.engine(card_notes.note_conversation, transport.values, [envelope.card_id], name)
