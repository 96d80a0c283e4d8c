"""What the bot knows of a card that it has sent. The notes are logs, so they cannot pile up."""

from __future__ import annotations

from collections.abc import Iterable

from ..._base.json import Object, dump, load_object
from ..._base.values import Append, Last, Values


async def add(values: Values, cards: Iterable[str], **fields: object) -> None:
    for message_id in filter(None, cards):
        await values.call(Append(f"card/{message_id}", [dump(fields).encode()]))


async def read(values: Values, message_id: str) -> Object:
    items = await values.call(Last(f"card/{message_id}", 20))
    return {name: field for item in items for name, field in (load_object(item) or {}).items()}
