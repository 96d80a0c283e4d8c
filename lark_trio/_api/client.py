"""``client.api``: called from the user's loop, carried out on Trio."""

from __future__ import annotations

import functools
import logging
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import trio

from .._base.errors import ApiError
from .._base.host import Host
from .._base.json import Object, as_list, as_object, as_text
from .._base.logs import log_failure
from .._content.writing import Content, File, Image
from . import files, messages
from .messages import MESSAGE, Destination
from .paths import fill, with_query
from .streaming import Pump
from .transport import Transport

log = logging.getLogger("lark_trio.api")

T = TypeVar("T")
_TAKES_UUID = re.compile(r"/im/v1/messages(/[^/?]+/reply)?(\?.*)?")


class Api:
    """The platform's HTTP API. It works with or without the long connection.

    While the client serves, or inside ``async with client.api:``, calls share connections.
    """

    def __init__(self, transport: Transport, host: Host) -> None:
        self._transport = transport
        self._host = host
        self._entered: list[AbstractAsyncContextManager[None]] = []

    async def __aenter__(self) -> Api:
        session = self._open()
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
        return await self._run(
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
        return dict(self._transport.bot or await self._run(self._transport.identify))

    async def send(
        self, to: str, content: Content, *, id_type: str | None = None, key: str | None = None
    ) -> SentMessage:
        """Send to a chat or a user. The same `key` and content within an hour are sent once."""
        destination = messages.to_receiver(to, id_type)
        return await self._post(destination, content, key or messages.random_seed())

    async def reply(
        self, message_id: str, content: Content, *, in_thread: bool = False, key: str | None = None
    ) -> SentMessage:
        destination = messages.to_message(message_id, in_thread)
        return await self._post(destination, content, key or messages.random_seed())

    def stream(self, to: str, *, id_type: str | None = None) -> AbstractAsyncContextManager[Stream]:
        """A Markdown answer that grows as it is written."""
        return self._stream(messages.to_receiver(to, id_type), messages.random_seed())

    async def edit(self, message_id: str, content: Content) -> None:
        """Replace the text of one of the bot's messages, or its card with another."""
        await self._run(messages.edit, self._transport, message_id, content)

    async def recall(self, message_id: str) -> None:
        await self.request("DELETE", MESSAGE, ids={"message_id": message_id})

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

        return await self._run(upload)

    async def _run(self, fn: Callable[..., Awaitable[T]], *args: object) -> T:
        async def in_session() -> T:
            async with self._transport.open():
                return await fn(*args)

        async with self._host.held():
            return await self._host.engine(in_session)

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[None]:
        async with self._host.held():
            acquired = False

            async def acquire() -> None:
                nonlocal acquired
                await self._transport.acquire()
                acquired = True  # even if the caller was cancelled meanwhile

            try:
                await self._host.engine(acquire)
                yield
            finally:
                if acquired:
                    await self._host.engine(self._transport.release)

    async def _post(self, destination: Destination, content: Content, seed: str) -> SentMessage:
        sent = await self._run(messages.post, self._transport, destination, content, seed)
        ids = tuple(as_text(message.get("message_id")) for message in sent)
        return SentMessage(ids[0], as_text(sent[0].get("chat_id")), ids, self)

    @asynccontextmanager
    async def _stream(self, destination: Destination, seed: str) -> AsyncIterator[Stream]:
        pump = Pump(self._transport, destination, seed)
        failure = None
        try:
            async with self._open(), self._host.alongside(pump.run):
                try:
                    yield Stream(pump, self._host)
                except Exception as error:
                    failure = error  # held back, so that the pump finishes with no hurry
                await self._host.engine(pump.close)
        # Trio raises its cancellation again at the next checkpoint. asyncio's must pass.
        except (Exception, trio.Cancelled):
            if failure is None:
                raise
        except BaseException:
            if failure is not None:
                log_failure(log, failure, "a stream's block failed, and was then cancelled")
            raise
        if failure is not None:
            raise failure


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


class Stream:
    """Where a streaming answer is written."""

    def __init__(self, pump: Pump, host: Host) -> None:
        self._pump = pump
        self._host = host

    async def write(self, chunk: str) -> None:
        """Add Markdown. It waits only when the platform has fallen far behind."""
        if not isinstance(chunk, str):
            raise TypeError(f"write takes a str, not {type(chunk).__name__}")
        await self._host.engine(self._pump.write, chunk)


@dataclass(frozen=True)
class SentMessage:
    """A message of the bot's. Long text goes as several: `message_id` is the first of `parts`."""

    message_id: str
    chat_id: str
    parts: tuple[str, ...]
    _api: Api = field(repr=False, compare=False)

    async def edit(self, content: Content) -> None:
        await self._api.edit(self.message_id, content)

    async def recall(self) -> None:
        for part in self.parts:
            await self._api.recall(part)
