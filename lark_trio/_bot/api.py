"""``client.api``: the calls of `BaseApi`, and those that give what handlers get."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .._api.cache import Cache
from .._api.caller import Caller
from .._api.client import BaseApi
from .._api.messages import random_seed
from .._base.host import Host
from . import directory, fetching
from .context import Context, NoSession
from .directory import ChatInfo
from .message import Message, from_items
from .user import User

T = TypeVar("T")


class Api(BaseApi):
    """The platform's HTTP API. It works with or without the long connection.

    While the client serves, or inside ``async with client.api:``, calls share connections.
    """

    def __init__(self, caller: Caller, cache: Cache) -> None:
        super().__init__(caller)
        self._cache = cache
        self._context = Context(caller.host, self, caller, NoSession())

    async def message(self, message_id: str) -> Message:
        """A message of a chat that the bot is in. A recalled one raises `ApiError`."""
        item, _ = await fetching.get(self, message_id)
        return (await from_items([item], self._context, random_seed()))[0]

    async def history(self, chat_or_thread_id: str, *, limit: int = 50) -> list[Message]:
        """The last `limit` messages of a chat or a topic, oldest first, less recalled ones."""
        items = await fetching.latest(self, chat_or_thread_id, limit)
        return await from_items(items, self._context, random_seed())

    async def user(self, id: str) -> User:
        """A user's name and the like, by open, union or user id. It may be five minutes old."""
        return (await self._cached(directory.user, id))[0]

    async def chat(self, chat_id: str) -> ChatInfo:
        """A chat's name and the like. It may be five minutes old."""
        return (await self._cached(directory.chat, chat_id))[0]

    async def members(self, chat_id: str) -> list[User]:
        """The people in a chat, with their names, and no bots. It may be five minutes old."""
        return list(await self._cached(directory.members, chat_id))

    async def _cached(
        self, look_up: Callable[[BaseApi, str], Awaitable[tuple[T, ...]]], id: str
    ) -> tuple[T, ...]:
        if not isinstance(id, str) or not id:
            raise ValueError(f"give an id, such as message.sender.open_id or chat_id, not {id!r}")
        caller = self._context.caller
        on_trio = BaseApi(Caller(caller.transport, Host()))  # the cache runs on Trio under aio too
        fetch = functools.partial(look_up, on_trio, id)
        return await caller.run(self._cache.get, (look_up, id), fetch)
