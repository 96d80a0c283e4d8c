"""One message to many recipients, in the background, and to each of them once."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

import msgspec

from .._base.errors import ApiError, LarkError, NetworkError
from .._base.json import as_text, dump
from .._base.tasks import open_nursery
from .._base.values import Change
from .._content.writing import Content, Part
from .._journal.effects import Here, digest, here
from . import answers, card_notes, files, messages, sending
from .codes import Verdict
from .marking import Person, id_of
from .messages import Destination, Draft
from .pacing import BULK_RATE
from .scopes import SCOPE_MISSING
from .sending import SentMessage
from .transport import Transport

#: How long the inbox remembers who has had a broadcast.
REMEMBERED = 7 * 24 * 3600


@dataclass(frozen=True)
class BroadcastResult:
    """What became of a broadcast for one recipient: a `message` or an `error`."""

    #: The recipient's id or address.
    to: str
    #: What they were sent, now or by an earlier try with the same key.
    message: SentMessage | None = None
    #: The platform's refusal, a `NetworkError`, or a `ValueError` for what is no id.
    error: Exception | None = None


class Broadcast:
    """It sends a second's worth whenever its results run out, so no task outlives a step of it."""

    def __init__(
        self,
        transport: Transport,
        recipients: Iterable[str | Person],
        content: Content,
        key: str,
        id_type: str | None,
    ) -> None:
        if isinstance(recipients, str | bytes):
            raise TypeError("recipients is a list of ids or addresses: for one, use api.send")
        sending.check_key(key, is_required=True)
        if id_type is not None:
            messages.to_receiver("anyone", id_type)
        self._transport, self._bulk = transport, transport.for_bulk()
        self._content, self._key, self._id_type = content, key, id_type
        self._waiting = deque(dict.fromkeys(map(id_of, recipients)))
        self._results: deque[BroadcastResult] = deque()
        self._draft: Draft | None = None
        #: The same for each try at this broadcast.
        self._identity = ""

    def __aiter__(self) -> Broadcast:
        return self

    async def __anext__(self) -> BroadcastResult:
        if not self._results and self._waiting:
            await self._transport.run(self._send_batch, here())
        if not self._results:
            raise StopAsyncIteration
        return self._results.popleft()

    async def _send_batch(self, at: Here) -> None:
        draft = self._draft = self._draft or await self._prepare(at)
        batch = [self._waiting[n] for n in range(min(BULK_RATE, len(self._waiting)))]
        results: dict[str, BroadcastResult] = {}
        troubles: list[Exception] = []

        async def serve(to: str) -> None:
            try:
                results[to] = await self._result(at, to, draft)
            except Exception as error:  # the others' sends are under way, and need their records
                troubles.append(error)

        async with open_nursery() as nursery:
            for to in batch:
                nursery.start_soon(serve, to)
        if troubles:
            raise troubles[0]
        refusals = [r.error for r in results.values() if isinstance(r.error, LarkError)]
        if refusals and all(_stops_everyone(result.error) for result in results.values()):
            raise refusals[0]
        self._results.extend(results[self._waiting.popleft()] for _ in batch)

    async def _prepare(self, at: Here) -> Draft:
        """The messages, with any upload made."""
        draft = await messages.draft(self._content)
        self._identity = digest(self._transport.speaker, self._key, *draft.identities)
        if isinstance(item := draft.parts[0], Part):
            return draft

        async def upload() -> list[str]:
            part, _ = await files.as_part(self._bulk, item)
            return [part.kind, part.content]

        return Draft([Part(*await self._once(at, "upload", upload))], draft.identities)

    async def _result(self, at: Here, to: str, draft: Draft) -> BroadcastResult:
        try:
            destination = messages.to_receiver(to, self._id_type)
        except ValueError as error:
            return BroadcastResult(to, error=error)
        try:
            send = functools.partial(self._send, at, destination, draft)
            chat_id, *ids = await self._once(at, destination.name, send)
        except (ApiError, NetworkError) as error:
            return BroadcastResult(to, error=error)
        return BroadcastResult(to, SentMessage(ids[0], chat_id, tuple(ids), self._transport))

    async def _send(self, at: Here, destination: Destination, draft: Draft) -> list[str]:
        await self._bulk.bulk_turn(len(draft.parts))
        async with self._bulk.chat_lock(destination.line):
            uuids = draft.uuids(destination, self._identity)
            sent = await messages.deliver(self._bulk, destination, draft, uuids)
        ids = [as_text(message.get("message_id")) for message in sent]
        chat_id, owner = as_text(sent[0].get("chat_id")), at.replay.owner
        if isinstance(self._content, dict):
            await card_notes.note_sent(self._transport.values, owner, destination, chat_id, ids)
        return [chat_id, *ids]

    async def _once(
        self, at: Here, step: str, make: Callable[[], Awaitable[list[str]]]
    ) -> list[str]:
        """The inbox knows a step in any process. A journal may have to know it for longer."""
        values, name = self._transport.values, f"broadcast/{digest(self._identity, step)}"

        async def unless_stored() -> object:
            if (stored := await values.get(name)) is None:
                stored = dump(await make()).encode()
                await values.write(Change(name, stored, REMEMBERED))
            return msgspec.json.decode(stored)

        return list(await at.once(name, unless_stored))


def _stops_everyone(error: Exception | None) -> bool:
    if isinstance(error, ApiError) and (
        error.code == SCOPE_MISSING or answers.verdict_of(error) is Verdict.QUOTA
    ):
        return True
    return error is not None and answers.may_be_outage(error)
