"""The way to the API on Trio: it makes a `Call` of each request, in the session of its run."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .._base.errors import ApiError, LarkError
from .._base.host import Host
from .._base.json import Object, as_object, dump
from .._base.settings import Settings
from .._base.stats import ApiCounters
from .._base.status import Board
from .._base.tasks import open_nursery
from .._base.values import Values
from .._net.http import Download, Response
from .._net.login import json_headers
from . import answers
from .call import Call
from .endpoints import Endpoint, endpoint_of
from .login import Login, LoginRequest
from .pacing import Line
from .retries import Retries
from .session import Session
from .tokens import Credential, Expiring, Fixed

_LOGIN = Endpoint("login", "login")


def _name(method: str, path: str) -> str:
    return f"{method} {path.partition('?')[0]}"


class Transport:
    """Calls are made between `acquire` and `release`, which share connections among them.

    A call carries the client's own token. `acting_as` gives a transport with another.
    """

    def __init__(
        self, settings: Settings, host: Host, counters: ApiCounters, values: Values, board: Board
    ) -> None:
        self.values = values
        self._board = board
        self._host = host
        self._counters = counters
        self._sessions: dict[trio.lowlevel.TrioToken, Session] = {}
        #: The client's own transport, which has the settings, and the one that acts as the bot.
        self._root = self._as_bot = self
        self.redirect(settings)

    def redirect(self, settings: Settings) -> None:
        """For when the domain or the credentials have changed."""
        self._settings = settings
        self._login = Login(settings, self._host, self._board, self._log_in)
        self._credential: Credential
        if "authorization" in settings.headers:
            self._credential = Fixed(settings.headers["authorization"])
        else:
            self._credential = Expiring(self._login.tenant_token)
        self._bot: Object | None = None

    def acting_as(self, credential: Credential) -> Transport:
        """One that shares this one's connections, limits and counters.

        A user's goes on asking this one who the bot is. Another tenant's has a bot of its own.
        """
        other = copy.copy(self)
        other._credential, other._bot = credential, None
        if credential.kind != "user":
            other._as_bot = other
        return other

    @property
    def settings(self) -> Settings:
        return self._root._settings

    @property
    def login(self) -> Login:
        return self._root._login

    @property
    def token_kind(self) -> str:
        return self._credential.kind

    @property
    def bot(self) -> Object | None:
        """The bot's own ``open_id``, ``app_name`` and so on, once fetched."""
        return self._as_bot._bot

    @property
    def is_logged_in(self) -> bool:
        return self._credential.is_valid

    @property
    def session(self) -> Session:
        return self._sessions[trio.lowlevel.current_trio_token()]

    async def acquire(self) -> None:
        run = trio.lowlevel.current_trio_token()
        if run not in self._sessions:
            self._sessions[run] = Session(self.settings)
        self._sessions[run].users += 1

    async def release(self) -> None:
        session = self.session
        session.users -= 1
        if not session.users:
            del self._sessions[trio.lowlevel.current_trio_token()]
            await session.http.aclose()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """`acquire` and `release` for a whole serve, which owns the tasks that log in."""
        await self.acquire()
        session = self.session
        try:
            async with open_nursery() as nursery:
                session.nursery = nursery
                nursery.start_soon(self.login.watch)
                try:
                    yield
                finally:
                    session.nursery = None
                nursery.cancel_scope.cancel()
        finally:
            await self.release()

    def chat_lock(self, chat: str) -> Line:
        """Sends to one chat take turns, so that a rate limit does not reorder them."""
        return self.session.chats.setdefault(chat, Line())

    async def call(
        self,
        method: str,
        path: str,
        json: object = None,
        *,
        safe: bool,
        background: bool = False,
    ) -> Object:
        """The ``data`` of a call. `safe` says that running it twice does no harm.

        Calls in the `background` leave a share of ``Limits.requests`` to the others.
        """
        body = None if json is None else dump(json).encode()
        answer = await self.exchange(method, path, body, {}, safe=safe, background=background)
        return answers.data_of(answer)

    async def send(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], *, safe: bool
    ) -> Object:
        return answers.data_of(await self.exchange(method, path, body, headers, safe=safe))

    async def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        *,
        safe: bool,
        background: bool = False,
    ) -> Object:
        """Like `send`, but it returns the whole answer, with whatever stands beside ``data``."""
        session = self.session
        return await Call(
            session,
            _name(method, path),
            endpoint_of(method, path),
            lambda own: self._request(method, self._url(path), own | headers, body),
            Retries(safe),
            self._credential,
            turns=session.turns,
            background=background,
        ).run(self._counters)

    async def download(self, path: str, extra: dict[str, str] | None = None) -> Download:
        """The open body of a 200 or a 206. `extra` are headers, such as ``range``."""
        url, timeout = self._url(path), self.settings.timing.request_timeout
        opened: list[Download] = []

        async def request(own: dict[str, str]) -> Response:
            headers = json_headers(self.settings) | own | (extra or {})
            download = await self.session.http.download(url, headers, timeout)
            try:
                if download.status == 206 or (
                    download.status == 200 and not await answers.is_error(download)
                ):
                    opened.append(download)
                    return Response(200, {}, b"{}")
                return await download.whole()
            finally:
                if not opened:
                    await download.aclose()

        what, endpoint = _name("GET", path), endpoint_of("GET", path)
        call = Call(self.session, what, endpoint, request, Retries(safe=True), self._credential)
        try:
            await call.run(self._counters)
        except BaseException:
            if opened:
                await opened[0].aclose()
            raise
        if not opened:
            raise ApiError(f"{what} gave no file")
        return opened[0]

    async def _log_in(self, login: LoginRequest) -> Object:
        """A request for a token. It is outside the cap, as the calls under that wait for it."""

        async def request(_: object) -> Response:
            response = await self._request("POST", login.url, *login.encode())
            return answers.excusing(response, login.expected)

        retries = Retries(safe=True)
        call = Call(self.session, "getting a token", _LOGIN, request, retries, None, login.secrets)
        return await call.run(self._counters)

    async def token(self) -> str:
        return (await self._credential.authorization(self.session)).rpartition(" ")[2]

    async def identify(self) -> Object:
        asker = self._as_bot

        async def fetch() -> None:
            asker._bot = as_object((await asker.call("GET", "/bot/v3/info", safe=True)).get("bot"))

        await self.session.fetch_once(asker, lambda: self.bot is None, fetch)
        return self.bot or {}

    async def is_reachable(self) -> bool:
        """Whether the API takes our token. It asks once, so that the answer is for this moment."""
        try:
            authorization = await self._credential.authorization(self.session)
        except LarkError:
            return False
        headers = json_headers(self.settings) | {"authorization": authorization}
        url, timeout = self._url("/bot/v3/info"), self.settings.timing.connect_timeout
        try:
            response = await self.session.http.request("GET", url, headers, None, timeout)
            answers.body_of(response, "a probe", [authorization.rpartition(" ")[2]])
        except LarkError as error:
            if error.code in answers.INVALID_TOKEN:
                self._credential.refused(authorization)
            return not answers.may_be_outage(error)
        return True

    def _url(self, path: str) -> str:
        return f"{self.settings.domain}/open-apis{path}"

    async def _request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None
    ) -> Response:
        headers = json_headers(self.settings) | headers
        timeout = self.settings.timing.request_timeout
        return await self.session.http.request(method, url, headers, body, timeout)
