"""What the bot says, as the user's code asks for it. A run that repeats says nothing twice."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from .._base.json import as_text, dump
from .._content.excerpt import first_words
from .._content.writing import Content
from .._journal.effects import Here, digest, here
from .._journal.replay import Said
from . import card_notes, marking, messages
from .marking import Users
from .messages import MESSAGE, Destination
from .paths import fill, with_query
from .streams.stream import open_pumps
from .transport import Transport


def check_key(key: str | None, is_required: bool = False) -> None:
    if is_required and not isinstance(key, str):
        raise TypeError(f"key is a str, such as an incident's id, not {type(key).__name__}")
    if key == "":
        fix = "give an id" if is_required else "give an id, or leave it out"
        raise ValueError(f"key is empty, so it cannot tell a repeat: {fix}")


async def post(
    transport: Transport, destination: Destination, content: Content, key: str | None = None
) -> SentMessage:
    check_key(key)
    at = here()
    said = await transport.run(say, at, transport, destination, content, key)
    at.note_said(said)
    return SentMessage(said.ids[0], said.chat_id, said.ids, transport)


async def say(
    at: Here, transport: Transport, destination: Destination, content: Content, key: str | None
) -> Said:
    """On Trio. For an hour its ``uuid`` keeps it from going twice, so its record is in no hurry."""
    for pump in open_pumps.get():
        await pump.make_way(destination.line)
    async with transport.chat_lock(destination.line):
        draft = await messages.draft(content)
        identity = digest(transport.speaker, destination.name, key or "", *draft.identities)
        with at.effect(f"send {identity}") as effect:
            if effect.found is None:
                uuids = draft.uuids(destination, key) if key else effect.seeds(len(draft.parts))
                sent = await messages.deliver(transport, destination, draft, uuids)
                ids = [as_text(message.get("message_id")) for message in sent]
                chat_id, owner = as_text(sent[0].get("chat_id")), at.replay.owner
                if isinstance(content, dict):
                    await card_notes.note_sent(transport.values, owner, destination, chat_id, ids)
                effect.subject = ids[0]
                effect.record(dump([chat_id, *ids]).encode())
                at.replay.owner.save_later()
            else:
                chat_id, *ids = effect.json()
    return Said(identity, first_words(content), chat_id, tuple(ids), isinstance(content, dict))


async def forward(
    transport: Transport, message_id: str, to: Destination, key: str | None
) -> SentMessage:
    check_key(key)
    path = fill(f"{MESSAGE}/forward", {"message_id": message_id})
    identity = digest(transport.speaker, message_id, to.name, key or "")

    async def once(at: Here) -> list[str]:
        async with transport.chat_lock(to.line):
            with at.effect(f"forward {identity}") as effect:
                if effect.found is None:
                    uuid = identity if key else effect.seed
                    target = with_query(path, {"receive_id_type": to.id_type, "uuid": uuid})
                    sent = await transport.call("POST", target, to.fields, safe=True)
                    effect.subject = as_text(sent.get("message_id"))
                    effect.record(dump([as_text(sent.get("chat_id")), effect.subject]).encode())
                    at.replay.owner.save()
        return list(effect.json())

    chat_id, new_id = await transport.run(once, here())
    return SentMessage(new_id, chat_id, (new_id,), transport)


async def edit(transport: Transport, message_id: str, content: Content) -> None:
    at, part = here(), messages.replacement(content)
    identity = digest(message_id, part.content)

    async def replace() -> None:
        await at.replay.owner.answer_clicks_on(message_id)
        await messages.replace(transport, message_id, part)

    async def once() -> float:
        await at.once(f"edit {identity}", replace, message_id, sets=True)
        return transport.values.now()

    note_changed(at, message_id, identity, content, await transport.run(once))


def note_changed(
    at: Here, message_id: str, identity: str, content: object, when: float, chat_id: str = ""
) -> None:
    """From user code. A message that shows something new may be a new question."""
    recent = (said for _, said in at.replay.said[:-100:-1] if message_id in said.ids)
    chat_id = chat_id or next((said.chat_id for said in recent), "")
    is_card = isinstance(content, dict)
    at.note_said(Said(identity, first_words(content), chat_id, (message_id,), is_card, when))


async def recall(transport: Transport, message_id: str, may_be_gone: bool = False) -> None:
    at = here()
    owner = at.replay.owner

    async def take_back() -> None:
        await owner.saved()  # or the next run would repeat an edit of a message that is gone
        gone = may_be_gone or owner.is_repeat
        await (messages.discard if gone else messages.recall)(transport, message_id)

    once = functools.partial(at.once, f"recall {message_id}", take_back, message_id)
    await transport.run(once)


@dataclass(frozen=True)
class SentMessage:
    """A message of the bot's. Long text goes as several: `message_id` is the first of `parts`."""

    #: Its id. Empty if the platform took it for a repeat, and gave none.
    message_id: str
    #: The chat that it went to.
    chat_id: str
    #: The ids of all the messages that it went as, in order.
    parts: tuple[str, ...]
    _transport: Transport = field(repr=False, compare=False)
    _discarded: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    async def edit(self, content: Content) -> None:
        """Replace the text, or the card. Of several `parts`, the later ones are recalled."""
        await edit(self._transport, self.message_id, content)
        await self._discard_later_parts()

    async def recall(self) -> None:
        """Take back all of its `parts`."""
        await self._discard_later_parts()
        await recall(self._transport, self.message_id)

    async def pin(self) -> None:
        """Pin it in its chat: of several `parts`, the first."""
        await marking.pin(self._transport, self.message_id)

    async def buzz(self, users: Users, *, idempotent: bool = False) -> None:
        """Make it urgent for these members of its chat. See `Api.buzz`."""
        await marking.buzz(self._transport, self.message_id, users, idempotent)

    async def forward(
        self, to: str, *, id_type: str | None = None, key: str | None = None
    ) -> SentMessage:
        """Forward all of its `parts`, and return the copy. The arguments are as for `Api.send`."""
        destination = messages.to_receiver(to, id_type)
        copies = [await forward(self._transport, part, destination, key) for part in self.parts]
        ids = tuple(copy.message_id for copy in copies)
        return SentMessage(ids[0], copies[0].chat_id, ids, self._transport)

    async def _discard_later_parts(self) -> None:
        for part in self.parts[1:]:
            if part not in self._discarded:
                await recall(self._transport, part, may_be_gone=True)
                self._discarded.add(part)
