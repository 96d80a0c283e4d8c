"""Most of ``client.api``."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from .._base.errors import ApiError
from .._base.json import Object, as_text, dump
from .._content.media import Video
from .._content.writing import Content
from .._journal.effects import Here, digest, here
from . import files, forms, messages, oapi, requests, sending, uploads, upserting
from .broadcast import Broadcast, BroadcastResult
from .downloads import Transfer, streamed
from .everyday import EverydayCalls
from .forms import Upload
from .marking import Person
from .messages import MESSAGE
from .pages import Pages, Query
from .paths import fill, with_query
from .requests import is_idempotent
from .sending import SentMessage
from .streams.answer import Options
from .streams.stream import Stream, writing
from .transport import Transport

_NO_SUCH_REACTION = (231010, 231011)

Self = TypeVar("Self", bound="BaseApi")


class BaseApi(EverydayCalls):
    """The calls that take and give plain data. `lark_trio.Api` adds those that give a `Message`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._entered: list[AbstractAsyncContextManager[None]] = []

    async def __aenter__(self: Self) -> Self:
        session = self._transport.held()
        await session.__aenter__()
        self._entered.append(session)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._entered.pop().__aexit__(None, None, None)

    async def request(
        self,
        method: str,
        path: str,
        *,
        ids: Mapping[str, str | int] | None = None,
        params: Mapping[str, object] | None = None,
        json: object = None,
        data: Mapping[str, object] | None = None,
        files: Mapping[str, Upload] | None = None,
        idempotent: bool | None = None,
    ) -> dict[str, Any]:
        """Call any endpoint and return its ``data``.

        `ids` fills the path's ``{placeholders}``, escaped. The body is `json`, or a multipart form
        of `data` and `files`. A request that may have reached the platform is repeated only if it
        is `idempotent`: by default a GET, a PUT, a search, or one with a ``uuid`` or a
        ``client_token``. A handler that runs again repeats only those that read.
        """
        method, path = method.strip().upper(), with_query(fill(path, ids), params)
        safe = is_idempotent(method, path, json) if idempotent is None else idempotent
        if data is None and files is None:
            return await self._send(method, path, _encoded(json), {}, safe)
        if json is not None:
            raise ValueError("a request has one body: pass json=, or data= and files=, not both")
        if not all(isinstance(part, Mapping | None) for part in (data, files)):
            raise TypeError("data= and files= are dicts of a form's fields, by name")
        return await self._send_form(method, path, data or {}, files or {}, {}, safe)

    async def call(self, request: object, *, idempotent: bool | None = None) -> dict[str, Any]:
        """Send a request that ``lark-oapi``'s builders made, and return its ``data``.

        If the endpoint answers with a file, that is ``{"file": bytes, "file_name": str}``.
        """
        asked = oapi.translate(request, self._transport.token_kind)
        if asked.answers_with_file:
            if idempotent is False:
                raise ValueError("a download is always resumed: leave idempotent= out")
            transfer = self._transfer(asked)
            async with streamed(self._transport, transfer) as chunks:
                content = b"".join([chunk async for chunk in chunks])
            return {"file": content, "file_name": oapi.file_name(transfer.headers)}
        method, path, body, headers = asked.method, asked.path, asked.body, asked.headers
        safe = is_idempotent(method, path, body) if idempotent is None else idempotent
        if asked.files:
            return await self._send_form(method, path, body or {}, asked.files, headers, safe)
        return await self._send(method, path, _encoded(body), headers, safe)

    def download(
        self,
        path: str | object,
        *,
        ids: Mapping[str, str | int] | None = None,
        params: Mapping[str, object] | None = None,
    ) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """The chunks of a file, from a path or from a ``lark-oapi`` request.

        A broken download is resumed. The chunks add up to one version of the file, or it raises.
        """
        if isinstance(path, str):
            transfer = Transfer(self._transport, with_query(fill(path, ids), params))
        elif ids or params:
            raise TypeError("a lark-oapi request holds its own ids and params: use its builder")
        else:
            transfer = self._transfer(oapi.translate(path, self._transport.token_kind))
        return streamed(self._transport, transfer)

    def paginate(
        self,
        method: str,
        path: str,
        *,
        ids: Mapping[str, str | int] | None = None,
        params: Mapping[str, object] | None = None,
        json: object = None,
        items: str = "items",
        idempotent: bool | None = None,
    ) -> AsyncIterator[Any]:
        """Every item of a paged endpoint, a page fetched as it is needed.

        `idempotent` is as for `request`. It counts as a read, so each run of a handler repeats it.

        `has_more` and the token may be in `data`, beside it, or in `page_response`. The token goes
        back in the query, or in the body's `page_request`. If `json` has `page_size` or
        `page_token`, it goes in both the query and the body.
        """
        method, filled = method.strip().upper(), fill(path, ids)
        safe = is_idempotent(method, filled, json) if idempotent is None else idempotent
        exchange = functools.partial(self._transport.exchange, safe=safe)

        async def fetch(query: Query) -> Object:
            target = with_query(filled, query.params)
            return await self._transport.run(exchange, method, target, _encoded(query.json), {})

        return Pages(fetch, Query(params or {}, json), items)

    async def bot(self) -> dict[str, Any]:
        """The bot's own ``open_id``, ``app_name`` and so on, fetched once."""
        return dict(self._transport.bot or await self._transport.run(self._transport.identify))

    async def send(
        self, to: str, content: Content, *, id_type: str | None = None, key: str | None = None
    ) -> SentMessage:
        """Send to a chat or a user. The same `key` and content within an hour are sent once."""
        destination = messages.to_receiver(to, id_type)
        return await sending.post(self._transport, destination, content, key)

    async def reply(
        self, message_id: str, content: Content, *, in_thread: bool = False, key: str | None = None
    ) -> SentMessage:
        """Reply to a message, in its topic with `in_thread`. `key` is as for `send`."""
        destination = messages.to_message(message_id, in_thread)
        return await sending.post(self._transport, destination, content, key)

    async def upsert(
        self, to: str, content: Content, *, key: str, id_type: str | None = None
    ) -> SentMessage:
        """Keep one card for each `to` and `key`: send it the first time, and edit it from then on.

        The inbox remembers it, across restarts and replicas. One that was recalled, or is too old
        to edit, is sent anew. Text will do too, but the platform allows that only 20 edits.
        """
        destination = messages.to_receiver(to, id_type)
        return await upserting.upsert(self._transport, destination, content, key)

    def broadcast(
        self,
        recipients: Iterable[str | Person],
        content: Content,
        *,
        key: str,
        id_type: str | None = None,
    ) -> AsyncIterator[BroadcastResult]:
        """Send to each recipient, 900 a minute, as the results are taken. Other sends go ahead.

        For a week the inbox remembers who has had this `key` and content, so a repeat sends only
        to the rest. It raises when the trouble is not one recipient's, as in an outage.
        """
        return Broadcast(self._transport, recipients, content, key, id_type)

    def stream(
        self,
        to: str,
        *,
        id_type: str | None = None,
        placeholder: str = "",
        interval: float | None = None,
    ) -> AbstractAsyncContextManager[Stream]:
        """A Markdown answer that grows as it is written. See `Message.stream`."""
        destination = messages.to_receiver(to, id_type)
        return writing(self._transport, destination, Options(placeholder, interval=interval))

    async def edit(self, message_id: str, content: Content) -> None:
        """Replace the text of one of the bot's messages, or its card with another."""
        await sending.edit(self._transport, message_id, content)

    async def recall(self, message_id: str) -> None:
        """Take a message back."""
        await sending.recall(self._transport, message_id)

    async def react(self, message_id: str, emoji: str) -> str:
        """Add a reaction such as ``"THUMBSUP"``, and return its id."""
        transport, path = self._transport, fill(f"{MESSAGE}/reactions", {"message_id": message_id})

        async def add(at: Here) -> str:
            with at.effect(f"react {digest(transport.speaker, message_id, emoji)}") as effect:
                if effect.found is None:
                    body = {"reaction_type": {"emoji_type": emoji}}
                    added = await transport.call("POST", path, body, safe=False)
                    effect.subject = as_text(added.get("reaction_id"))
                    effect.record(dump(effect.subject).encode())
                    at.replay.owner.save()
            return str(effect.json())

        return await transport.run(add, here())

    async def unreact(self, message_id: str, reaction_id: str) -> None:
        """Remove a reaction, by the id that `react` returned."""
        ids = {"message_id": message_id, "reaction_id": reaction_id}
        transport, path = self._transport, fill(f"{MESSAGE}/reactions/{{reaction_id}}", ids)
        at = here()

        async def remove() -> None:
            await at.replay.owner.saved()  # or the next run would add it again, and leave it
            try:
                await transport.call("DELETE", path, safe=False)
            except ApiError as error:
                if not (at.replay.owner.is_repeat and error.code in _NO_SUCH_REACTION):
                    raise

        await transport.run(at.once, f"unreact {digest(reaction_id)}", remove, reaction_id)

    async def upload(self, item: files.Media) -> str:
        """Upload without sending, for a card. Returns the key."""
        if not isinstance(item, files.Media):
            raise TypeError(
                f"upload takes an Image, File, Audio or Video, not {type(item).__name__}"
            )
        if isinstance(item, Video) and item.cover is not None:
            raise ValueError("a cover has a key of its own: upload it apart, as an Image")
        return await uploads.upload(self._transport, item)

    async def _send(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], safe: bool
    ) -> Object:
        transport = self._transport
        return await transport.run(
            requests.make, here(), transport, method, path, body, headers, safe
        )

    async def _send_form(
        self,
        method: str,
        path: str,
        data: Mapping[str, object],
        uploads: Mapping[str, Upload],
        headers: dict[str, str],
        safe: bool,
    ) -> Object:
        body, form_headers = await self._transport.host.engine(forms.encode, data, uploads)
        return await self._send(method, path, body, headers | form_headers, safe)

    def _transfer(self, request: oapi.Translated) -> Transfer:
        if request.method != "GET":
            raise ValueError(
                f"only a GET can be downloaded, and this is a {request.method}: "
                "send it with lark-oapi"
            )
        if "range" in request.headers:
            raise ValueError("a download fetches the whole file: remove the Range header")
        return Transfer(self._transport, request.path, request.headers)


def _encoded(json: object) -> bytes | None:
    return None if json is None else dump(json).encode()
