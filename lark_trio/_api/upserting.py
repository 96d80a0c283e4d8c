"""One message for each key: sent the first time, and edited from then on."""

from __future__ import annotations

import functools
import logging

import msgspec

from .._base.errors import ApiError
from .._base.json import as_text
from .._content.writing import Content, Part
from .._journal.effects import Here, digest, here
from . import card_notes, messages, sending
from .messages import Destination
from .sending import SentMessage
from .transport import Transport
from .users.lease import lease

log = logging.getLogger("lark_trio.api")

#: How long the platform lets a card be edited, and how long it remembers a ``uuid``.
EDITABLE = 14 * 24 * 3600
UUID_LIFE = 3600
_PAST_EDITING = (*messages.GONE, 230031, 230075)


class _Record(msgspec.Struct, array_like=True):
    """Stored before the send, and again with the ids after it."""

    uuid: str
    began: float
    chat_id: str = ""
    message_id: str = ""


async def upsert(
    transport: Transport, destination: Destination, content: Content, key: str
) -> SentMessage:
    sending.check_key(key, is_required=True)
    at, part, values = here(), messages.replacement(content), transport.values
    name = f"upsert/{digest(transport.speaker, destination.name, key)}"
    identity = digest(name, part.content)

    async def in_turn() -> tuple[str, str, float]:
        ttl = transport.settings.timing.lease / 3  # for so long, a crash holds up the next change
        async with values.lock(name), lease(values, f"{name}/lease", ttl):
            return await _Message(at, transport, destination, name).show(part)

    once = functools.partial(at.once, f"upsert {identity}", in_turn, name, sets=True)
    chat_id, message_id, since = await transport.run(once)
    sending.note_changed(at, message_id, identity, content, since, chat_id)
    return SentMessage(message_id, chat_id, (message_id,), transport)


class _Message:
    """For whoever holds its lease."""

    def __init__(self, at: Here, transport: Transport, to: Destination, name: str) -> None:
        self._owner, self._transport, self._values = at.replay.owner, transport, transport.values
        self._to, self._name = to, name

    async def show(self, part: Part) -> tuple[str, str, float]:
        """Its chat, its id, and when it was edited, or 0 if it is new."""
        stored = await self._values.get(self._name)
        record = msgspec.json.decode(stored, type=_Record) if stored else None
        if record and not record.message_id:
            record = await self._recover(record, part)
        if record and await self._edit(record, part):
            return record.chat_id, record.message_id, self._values.now()
        await self._store(record := _Record(messages.random_seed(), self._values.now()))
        await self._send(record, part)
        return record.chat_id, record.message_id, 0

    async def _recover(self, record: _Record, part: Part) -> _Record | None:
        """A send that was cut off. Its ``uuid`` gives the message, whatever that says."""
        if self._values.now() - record.began < UUID_LIFE:
            await self._send(record, part)
            if record.message_id:
                return record
        log.warning("an upsert to %s sends anew, as its last try left no id", self._to.line)
        return None

    async def _send(self, record: _Record, part: Part) -> None:
        async with self._transport.chat_lock(self._to.line):
            sent = await messages.deliver_part(self._transport, self._to, part, record.uuid)
        record.chat_id = as_text(sent.get("chat_id"))
        record.message_id = as_text(sent.get("message_id"))
        await self._store(record)

    async def _edit(self, record: _Record, part: Part) -> bool:
        await self._owner.answer_clicks_on(record.message_id)
        try:
            await messages.replace(self._transport, record.message_id, part)
        except ApiError as error:
            if error.code not in _PAST_EDITING:
                raise
            return False
        return True

    async def _store(self, record: _Record) -> None:
        await self._values.put(self._name, msgspec.json.encode(record), EDITABLE)
        if record.message_id:
            ids = [record.message_id]
            await card_notes.note_sent(self._values, self._owner, self._to, record.chat_id, ids)
