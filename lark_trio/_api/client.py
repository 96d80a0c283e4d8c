"""``client.api``"""

from __future__ import annotations

import functools
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from .._base.errors import ApiError
from .._base.json import Object, as_list, as_object, as_text
from .._content.writing import Content, File, Image
from . import files, messages
from .caller import Caller, SentMessage, Stream
from .messages import MESSAGE
from .paths import fill, with_query

_TAKES_UUID = re.compile(r"/im/v1/messages(/[^/?]+/reply)?(\?.*)?")


class Api:
    """The platform's HTTP API. It works with or without the long connection.

    While the client serves, or inside ``async with client.api:``, calls share connections.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._transport = caller.transport
        self._entered: list[AbstractAsyncContextManager[None]] = []

    async def __aenter__(self) -> Api:
        session = self._caller.open()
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
        idempotent: bool | None = None,
    ) -> dict[str, Any]:
        """Call any endpoint and return its ``data``.

        `ids` fills the path's ``{placeholders}``, escaped. A request that may have reached the
        platform is repeated only if it is `idempotent`: by default a GET, a PUT, or a message
        with a ``uuid``.
        """
        method, path = method.strip().upper(), with_query(fill(path, ids), params)
        if idempotent is None:
            deduplicated = _TAKES_UUID.fullmatch(path) and as_object(json).get("uuid")
            idempotent = method in ("GET", "PUT") or bool(deduplicated)
        return await self._caller.run(
            functools.partial(self._transport.call, method, path, json, safe=idempotent)
        )

    def paginate(
        self,
        method: str,
        path: str,
        *,
        ids: Mapping[str, str | int] | None = None,
        params: Mapping[str, object] | None = None,
        json: object = None,
        items: str = "items",
    ) -> AsyncIterator[Any]:
        """Every item of a paged endpoint, a page fetched as it is needed."""

        async def fetch(token: str | None) -> Object:
            query = {**(params or {}), **({"page_token": token} if token else {})}
            return await self.request(method, path, ids=ids, params=query, json=json)

        return _Pages(fetch, items)

    async def bot(self) -> dict[str, Any]:
        """The bot's own ``open_id``, ``app_name`` and so on, fetched once."""
        return dict(self._transport.bot or await self._caller.run(self._transport.identify))

    async def send(
        self, to: str, content: Content, *, id_type: str | None = None, key: str | None = None
    ) -> SentMessage:
        """Send to a chat or a user. The same `key` and content within an hour are sent once."""
        destination = messages.to_receiver(to, id_type)
        return await self._caller.post(destination, content, key or messages.random_seed())

    async def reply(
        self, message_id: str, content: Content, *, in_thread: bool = False, key: str | None = None
    ) -> SentMessage:
        destination = messages.to_message(message_id, in_thread)
        return await self._caller.post(destination, content, key or messages.random_seed())

    def stream(self, to: str, *, id_type: str | None = None) -> AbstractAsyncContextManager[Stream]:
        """A Markdown answer that grows as it is written."""
        return self._caller.stream(messages.to_receiver(to, id_type), messages.random_seed())

    async def edit(self, message_id: str, content: Content) -> None:
        """Replace the text of one of the bot's messages, or its card with another."""
        await self._caller.edit(message_id, content)

    async def recall(self, message_id: str) -> None:
        await self._caller.recall(message_id)

    async def react(self, message_id: str, emoji: str) -> str:
        """Add a reaction such as ``"THUMBSUP"``, and return its id."""
        added = await self.request(
            "POST",
            f"{MESSAGE}/reactions",
            ids={"message_id": message_id},
            json={"reaction_type": {"emoji_type": emoji}},
        )
        return as_text(added.get("reaction_id"))

    async def unreact(self, message_id: str, reaction_id: str) -> None:
        ids = {"message_id": message_id, "reaction_id": reaction_id}
        await self.request("DELETE", f"{MESSAGE}/reactions/{{reaction_id}}", ids=ids)

    async def upload(self, item: Image | File) -> str:
        """Upload without sending, for a card. Returns the key."""

        async def upload() -> str:
            kind = "image" if isinstance(item, Image) else "file"
            return await files.upload(self._transport, kind, *await files.load(item))

        return await self._caller.run(upload)


class _Pages:
    """A class, as an async generator that is left early would need closing."""

    def __init__(self, fetch: Callable[[str | None], Awaitable[Object]], key: str) -> None:
        self._fetch = fetch
        self._key = key
        self._items: deque[Any] = deque()
        self._token: str | None = None
        self._more = True

    def __aiter__(self) -> _Pages:
        return self

    async def __anext__(self) -> Any:
        while not self._items:
            if not self._more:
                raise StopAsyncIteration
            page = await self._fetch(self._token)
            token = as_text(page.get("page_token") or page.get("next_page_token"))
            self._more = bool(page.get("has_more", token))
            if self._more and token in ("", self._token):
                raise ApiError("the endpoint says that it has more, but gives no new page_token")
            lists = [name for name, value in page.items() if value and isinstance(value, list)]
            if lists and self._key not in page:
                raise ValueError(f"the page has no {self._key!r}: pass items={lists[0]!r}")
            self._items.extend(as_list(page.get(self._key)))
            self._token = token
        return self._items.popleft()
