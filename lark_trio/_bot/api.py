"""``client.api``: the calls of `BaseApi`, and those that give what handlers get."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from .._api.api import BaseApi
from .._api.auth.store_app import parse_tenant_key
from .._api.auth.tokens import Credential, Fixed
from .._api.cache import Cache
from .._api.transport import Transport
from .._api.users import code_flow
from .._api.users.asking import TIMEOUT, Manner
from .._api.users.credential import OnBehalf
from .._api.users.grants import Grants
from .._api.users.oauth import parse_open_id, parse_scopes
from .._base.json import as_text
from .._content.links import DocumentLink
from . import directory, documents, fetching
from .directory import ChatInfo
from .events.context import Context
from .events.message import Message, from_items
from .events.user import User, user_of

T = TypeVar("T")


class Api(BaseApi):
    """The platform's HTTP API. It works with or without the long connection.

    While the client serves, or inside ``async with client.api:``, calls share connections.
    """

    def __init__(self, transport: Transport, cache: Cache, grants: Grants | None = None) -> None:
        super().__init__(transport)
        self._cache = cache
        self._grants: Grants = grants or Grants(transport)

    @property
    def _context(self) -> Context:
        """For the messages that it fetches."""
        return Context(self._transport.host, self, self._transport)

    def for_tenant(self, key: str) -> Api:
        """For a store app: an `Api` that acts as the bot in one tenant. It makes no request.

        The client holds the tokens of the 10,000 tenants that it used last.
        """
        return self._in_tenant(parse_tenant_key(key))

    async def message(self, message_id: str) -> Message:
        """A message of a chat that the bot is in. A recalled one raises `ApiError`."""
        item, _ = await fetching.get(self, message_id)
        return (await from_items([item], self._context))[0]

    async def history(self, chat_or_thread_id: str, *, limit: int = 50) -> list[Message]:
        """The last `limit` messages of a chat or a topic, oldest first, less recalled ones."""
        items = await fetching.latest(self, chat_or_thread_id, limit)
        return await from_items(items, self._context)

    async def document(self, link: DocumentLink | str) -> str:
        """The plain text of a document or a wiki's page, by one of `Message.links` or by its URL.

        Call it on what `Message.as_user` gives, or the user reads whatever the bot can. A sheet or
        a table raises `ValueError`, in a wiki too.

        The URL itself is never fetched.
        """
        return await documents.text_of(self, documents.parse(link, self._transport.settings.domain))

    async def user(self, id: str) -> User:
        """A user's name and the like, by open, union or user id. It may be five minutes old.

        A client keeps 20,000 users and chats at most.
        """
        return (await self._look_up(directory.user, id))[0]

    async def chat(self, chat_id: str) -> ChatInfo:
        """A chat's name and the like. It may be five minutes old."""
        return (await self._look_up(directory.chat, chat_id))[0]

    async def members(self, chat_id: str) -> list[User]:
        """The people in a chat, with their names, and no bots. It is asked for each time.

        Callers share a request that began less than a second ago.
        """
        return list(await self._look_up(directory.members, chat_id, keep=False))

    async def as_user(
        self,
        open_id: str,
        *scopes: str,
        ask: bool = False,
        prompt: str = "",
        timeout: float = TIMEOUT,
    ) -> Api:
        """An `Api` that acts as a user who has granted `scopes`, or else `AuthorizationError`.

        With `ask`, a user who has not is sent a card, as by `Message.as_user`.
        """
        return await self._on_behalf(open_id, scopes, Manner(prompt, timeout) if ask else None)

    def with_user_token(self, token: str) -> Api:
        """An `Api` that carries a user's access token as it is. It is not stored or refreshed."""
        found = isinstance(token, str) and re.fullmatch(r"(?:Bearer +)?([!-~]+)", token.strip())
        if not found:
            raise ValueError("a user's access token is a str of ASCII with no spaces")
        return self._acting_as(Fixed(f"Bearer {found[1]}", "user"))

    async def begin_authorization(
        self, redirect_uri: str, *scopes: str, open_id: str | None = None
    ) -> tuple[str, str]:
        """For a web app: the URL to send a browser to, and a ticket to keep in a cookie of its.

        With `open_id`, only that user's grant will be accepted.
        """
        only = None if open_id is None else parse_open_id(open_id)
        wanted = parse_scopes(scopes)
        return await self._transport.run(code_flow.begin, self._grants, redirect_uri, wanted, only)

    async def finish_authorization(self, url: str, ticket: str | None) -> User:
        """Store the grant of a browser that has come back to `url`, and tell whose it is."""
        found = await self._transport.run(code_flow.finish, self._grants, str(url), ticket)
        known = {n: as_text(found.get(n)) for n in ("name", "email", "avatar_url", "tenant_key")}
        return dataclasses.replace(user_of(found), **known)

    async def forget_user(self, open_id: str) -> None:
        """Delete a user's stored grant, if there is one."""
        await self._transport.run(self._grants.forget, parse_open_id(open_id))

    async def _on_behalf(self, open_id: str, scopes: Iterable[str], manner: Manner | None) -> Api:
        credential = OnBehalf(self._grants, parse_open_id(open_id), parse_scopes(scopes), manner)
        await self._transport.run(credential.grant)
        return self._acting_as(credential)

    def _in_tenant(self, key: str) -> Api:
        view = self._transport.in_tenant(key)
        return Api(view, self._cache, self._grants.through(view))

    def _acting_as(self, credential: Credential) -> Api:
        return Api(self._transport.acting_as(credential), self._cache, self._grants)

    async def _look_up(
        self, find: Callable[[BaseApi, str], Awaitable[tuple[T, ...]]], id: str, keep: bool = True
    ) -> tuple[T, ...]:
        if not isinstance(id, str) or not id:
            raise ValueError(f"give an id, such as message.sender.open_id or chat_id, not {id!r}")
        transport = self._transport
        on_trio = BaseApi(transport.on_trio())  # the cache runs on Trio under aio too
        fetch = functools.partial(find, on_trio, id)
        get = self._cache.get if keep else self._cache.share
        # What can be seen depends on who looks.
        return await transport.run(get, (transport.viewer, find, id), fetch)
