"""What the bot knows of a card that it has sent. The notes are logs, so they cannot pile up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._base.json import Object, dump, load_object
from .._base.values import Append, Last, Values
from .._journal.replay import Owner
from .messages import Destination


async def add(values: Values, cards: Iterable[str], **fields: object) -> None:
    for message_id in filter(None, cards):
        await values.call(Append(f"card/{message_id}", [dump(fields).encode()]))


async def note_conversation(values: Values, cards: Iterable[str], name: str) -> None:
    await add(values, cards, conversation=name)


async def note_sent(
    values: Values, owner: Owner, where: Destination, chat_id: str, cards: Sequence[str]
) -> None:
    """What a click on these will need. A script that only sends to a user opens no store."""
    await owner.note_card(cards)
    is_to_user = "receive_id" in where.fields and not where.line.startswith("oc_")
    if name := where.conversation or (chat_id if is_to_user and owner.values is values else ""):
        await note_conversation(values, cards, name)


async def read(values: Values, message_id: str) -> Object:
    items = await values.call(Last(f"card/{message_id}", 20))
    return {name: field for item in items for name, field in (load_object(item) or {}).items()}
