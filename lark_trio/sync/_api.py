"""`lark_trio.Api` with a blocking face. Each method hands its call to the one of that name."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from .._api import sending
from .._api.files import Media
from .._api.forms import Upload
from .._api.marking import Person, Users
from .._api.users import asking
from .._base.env import read_credentials
from .._base.settings import SecretProvider
from .._bot import api
from .._bot.directory import ChatInfo
from .._bot.events.message import Message
from .._bot.events.user import User
from .._bridge.blocking import Blocking
from .._client.client import Client
from .._content.links import DocumentLink
from .._content.writing import Content
from ._face import TIMEOUT, Face
from ._results import BroadcastResult, SentMessage, Stream, listed

T = TypeVar("T")
P = ParamSpec("P")


class Api(Face):
    """The methods of `lark_trio.Api`, which describes them, as blocking calls.

    Make one and keep it: its calls share a token and connections. Any thread may use it, after a
    fork too. A call that outlasts its `timeout` raises a `NetworkError` that is a `TimeoutError`.
    """

    def __init__(
        self,
        app_id: str,
        app_secret: str | SecretProvider | None = None,
        *,
        timeout: float = TIMEOUT,
        **options: Any,
    ) -> None:
        """Making one starts no thread. `options` are as for `lark_trio.Client`.

        :param timeout: The seconds for a whole call that names none, with its login and retries.
        """
        self._api = Client(app_id, app_secret, **options).api
        self._blocking = Blocking(self._api, timeout)

    @classmethod
    def from_env(cls, **options: Any) -> Api:
        """For ``LARK_APP_ID``, ``LARK_APP_SECRET`` and ``LARK_DOMAIN``, as a client reads them."""
        return cls(**{**read_credentials(), **options})

    def run(self, fn: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call an async method of something that it gave, as in ``api.run(attachment.read)``."""
        return self._blocking.call(lambda: fn(*args, **kwargs), None)

    # Messages

    def send(
        self,
        to: str,
        content: Content,
        *,
        id_type: str | None = None,
        key: str | None = None,
        timeout: float | None = None,
    ) -> SentMessage:
        """Send to a chat or a user."""
        return self._sent(lambda: self._api.send(to, content, id_type=id_type, key=key), timeout)

    def reply(
        self,
        message_id: str,
        content: Content,
        *,
        in_thread: bool = False,
        key: str | None = None,
        timeout: float | None = None,
    ) -> SentMessage:
        """Reply to a message."""
        return self._sent(
            lambda: self._api.reply(message_id, content, in_thread=in_thread, key=key), timeout
        )

    def upsert(
        self,
        to: str,
        content: Content,
        *,
        key: str,
        id_type: str | None = None,
        timeout: float | None = None,
    ) -> SentMessage:
        """Send a card the first time, and edit it from then on."""
        return self._sent(lambda: self._api.upsert(to, content, key=key, id_type=id_type), timeout)

    def forward(
        self,
        message_id: str,
        to: str,
        *,
        id_type: str | None = None,
        key: str | None = None,
        timeout: float | None = None,
    ) -> SentMessage:
        """Forward a message, and return the copy."""
        return self._sent(
            lambda: self._api.forward(message_id, to, id_type=id_type, key=key), timeout
        )

    def broadcast(
        self,
        recipients: Iterable[str | Person],
        content: Content,
        *,
        key: str,
        id_type: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[BroadcastResult]:
        """Send to each recipient, as the results are taken. `timeout` is for each result."""
        blocking, results = (
            self._blocking,
            self._api.broadcast(recipients, content, key=key, id_type=id_type),
        )
        return (
            BroadcastResult(
                each.to, SentMessage(each.message, blocking) if each.message else None, each.error
            )
            for each in blocking.each(results, timeout)
        )

    @contextmanager
    def stream(
        self,
        to: str,
        *,
        id_type: str | None = None,
        placeholder: str = "",
        interval: float | None = None,
        timeout: float | None = None,
    ) -> Iterator[Stream]:
        """A Markdown answer that grows as it is written. `timeout` is for finishing it."""
        block = self._api.stream(to, id_type=id_type, placeholder=placeholder, interval=interval)
        with self._blocking.entered(block, timeout) as stream:
            yield Stream(stream, self._blocking)

    def whisper(
        self,
        chat_id: str,
        user: str | Person,
        card: dict[str, Any],
        *,
        idempotent: bool = False,
        timeout: float | None = None,
    ) -> str:
        """Send a group a card that only `user` sees."""
        return self._blocking.call(
            lambda: self._api.whisper(chat_id, user, card, idempotent=idempotent), timeout
        )

    def edit(self, message_id: str, content: Content, *, timeout: float | None = None) -> None:
        """Replace a message's text or card."""
        self._blocking.call(lambda: self._api.edit(message_id, content), timeout)

    def recall(self, message_id: str, *, timeout: float | None = None) -> None:
        """Take a message back."""
        self._blocking.call(lambda: self._api.recall(message_id), timeout)

    def pin(self, message_id: str, *, timeout: float | None = None) -> None:
        """Pin a message in its chat."""
        self._blocking.call(lambda: self._api.pin(message_id), timeout)

    def buzz(
        self,
        message_id: str,
        users: Users,
        *,
        idempotent: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Make a message urgent for members of its chat."""
        users = listed(users)
        self._blocking.call(
            lambda: self._api.buzz(message_id, users, idempotent=idempotent), timeout
        )

    def react(self, message_id: str, emoji: str, *, timeout: float | None = None) -> str:
        """Add a reaction, and return its id."""
        return self._blocking.call(lambda: self._api.react(message_id, emoji), timeout)

    def unreact(self, message_id: str, reaction_id: str, *, timeout: float | None = None) -> None:
        """Remove a reaction."""
        self._blocking.call(lambda: self._api.unreact(message_id, reaction_id), timeout)

    def upload(self, item: Media, *, timeout: float | None = None) -> str:
        """Upload without sending, and return the key."""
        return self._blocking.call(lambda: self._api.upload(item), timeout)

    def message(self, message_id: str, *, timeout: float | None = None) -> Message:
        """A message of a chat that the bot is in. Its own calls need `run`."""
        return self._blocking.call(lambda: self._api.message(message_id), timeout)

    def history(
        self, chat_or_thread_id: str, *, limit: int = 50, timeout: float | None = None
    ) -> list[Message]:
        """The last messages of a chat or a topic, oldest first."""
        return self._blocking.call(
            lambda: self._api.history(chat_or_thread_id, limit=limit), timeout
        )

    # Chats, users and documents

    def bot(self, *, timeout: float | None = None) -> dict[str, Any]:
        """The bot's own ``open_id``, ``app_name`` and so on."""
        return self._blocking.call(self._api.bot, timeout)

    def chat(self, chat_id: str, *, timeout: float | None = None) -> ChatInfo:
        """A chat's name and the like."""
        return self._blocking.call(lambda: self._api.chat(chat_id), timeout)

    def chats(self, *, timeout: float | None = None) -> dict[str, str]:
        """The names of the groups that the bot is in, by their ids."""
        return self._blocking.call(self._api.chats, timeout)

    def create_chat(
        self,
        name: str,
        members: Users = (),
        *,
        owner: str | Person | None = None,
        description: str = "",
        key: str | None = None,
        timeout: float | None = None,
    ) -> str:
        """Create a group, and return its id."""
        members = listed(members)
        return self._blocking.call(
            lambda: self._api.create_chat(
                name, members, owner=owner, description=description, key=key
            ),
            timeout,
        )

    def members(self, chat_id: str, *, timeout: float | None = None) -> list[User]:
        """The people in a chat."""
        return self._blocking.call(lambda: self._api.members(chat_id), timeout)

    def add_members(self, chat_id: str, users: Users, *, timeout: float | None = None) -> None:
        """Add users to a group."""
        users = listed(users)
        self._blocking.call(lambda: self._api.add_members(chat_id, users), timeout)

    def user(self, id: str, *, timeout: float | None = None) -> User:
        """A user's name and the like."""
        return self._blocking.call(lambda: self._api.user(id), timeout)

    def find_users(
        self, *, emails: str | Iterable[str], timeout: float | None = None
    ) -> dict[str, str]:
        """Open ids, by email address."""
        emails = emails if isinstance(emails, str) else list(emails)
        return self._blocking.call(lambda: self._api.find_users(emails=emails), timeout)

    def document(self, link: DocumentLink | str, *, timeout: float | None = None) -> str:
        """The plain text of a document or a wiki's page."""
        return self._blocking.call(lambda: self._api.document(link), timeout)

    # Any endpoint

    def request(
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
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Call any endpoint and return its ``data``."""
        return self._blocking.call(
            lambda: self._api.request(
                method,
                path,
                ids=ids,
                params=params,
                json=json,
                data=data,
                files=files,
                idempotent=idempotent,
            ),
            timeout,
        )

    def call(
        self, request: object, *, idempotent: bool | None = None, timeout: float | None = None
    ) -> dict[str, Any]:
        """Send a request that ``lark-oapi``'s builders made."""
        return self._blocking.call(lambda: self._api.call(request, idempotent=idempotent), timeout)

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
        timeout: float | None = None,
    ) -> Iterator[Any]:
        """Every item of a paged endpoint. `timeout` is for each page."""
        return self._blocking.each(
            self._api.paginate(
                method, path, ids=ids, params=params, json=json, items=items, idempotent=idempotent
            ),
            timeout,
        )

    @contextmanager
    def download(
        self,
        path: str | object,
        *,
        ids: Mapping[str, str | int] | None = None,
        params: Mapping[str, object] | None = None,
        timeout: float | None = None,
    ) -> Iterator[Iterator[bytes]]:
        """The chunks of a file. `timeout` is for each of them."""
        block = self._api.download(path, ids=ids, params=params)
        with self._blocking.entered(block, timeout) as chunks:
            yield self._blocking.each(chunks, timeout)

    # Tenants and users' tokens

    def for_tenant(self, key: str) -> Api:
        """For a store app: an `Api` that acts as the bot in one tenant."""
        return self._view(self._api.for_tenant(key))

    def with_user_token(self, token: str) -> Api:
        """An `Api` that carries a user's access token as it is."""
        return self._view(self._api.with_user_token(token))

    def as_user(
        self,
        open_id: str,
        *scopes: str,
        ask: bool = False,
        prompt: str = "",
        timeout: float | None = None,
    ) -> Api:
        """An `Api` that acts as a user. With `ask`, `timeout` is how long to wait for them."""
        patience = asking.TIMEOUT if timeout is None else timeout
        found = self._blocking.call(
            lambda: self._api.as_user(open_id, *scopes, ask=ask, prompt=prompt, timeout=patience),
            patience + TIMEOUT if ask else timeout,
        )
        return self._view(found)

    def begin_authorization(
        self,
        redirect_uri: str,
        *scopes: str,
        open_id: str | None = None,
        timeout: float | None = None,
    ) -> tuple[str, str]:
        """For a web app: the URL to send a browser to, and a ticket for its cookie."""
        return self._blocking.call(
            lambda: self._api.begin_authorization(redirect_uri, *scopes, open_id=open_id), timeout
        )

    def finish_authorization(
        self, url: str, ticket: str | None, *, timeout: float | None = None
    ) -> User:
        """Store the grant of a browser that has come back, and tell whose it is."""
        return self._blocking.call(lambda: self._api.finish_authorization(url, ticket), timeout)

    def forget_user(self, open_id: str, *, timeout: float | None = None) -> None:
        """Delete a user's stored grant."""
        self._blocking.call(lambda: self._api.forget_user(open_id), timeout)

    def _sent(
        self, send: Callable[[], Awaitable[sending.SentMessage]], timeout: float | None
    ) -> SentMessage:
        return SentMessage(self._blocking.call(send, timeout), self._blocking)

    def _view(self, inner: api.Api) -> Api:
        view = copy.copy(self)
        view._api = inner
        return view
