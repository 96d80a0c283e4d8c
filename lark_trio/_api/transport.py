"""The way to the API on Trio: it makes a `Call` of each request, in the session of its run."""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from .._base.errors import ApiError, ConfigError, LarkError, LoginError
from .._base.host import Host
from .._base.json import Object, as_object, dump
from .._base.settings import Settings
from .._base.stats import ApiCounters
from .._base.status import LiveStatus
from .._base.tasks import open_nursery
from .._base.values import Values
from .._journal.requests import Guard
from .._net.http import Download, Response
from . import answers
from .auth.login import Login, LoginRequest
from .auth.proof import json_headers
from .auth.store_app import StoreApp
from .auth.tenants import Identity, Tenants
from .auth.tokens import Credential, Expiring, Fixed
from .call import Call
from .endpoints import Endpoint, endpoint_of
from .pacing import BulkPace, Line
from .retries import Retries
from .session import Session, Sessions

log = logging.getLogger("lark_trio.api")

T = TypeVar("T")

#: For the platform to say that the credentials are wrong.
LOGIN_WAIT = 2.0

_LOGIN = Endpoint("login", "login")
_SEND = "POST", "/im/v1/messages"


def _name(method: str, path: str) -> str:
    return f"{method} {path.partition('?')[0]}"


class Transport:
    """Calls are made inside `run`, `held` or `open`, and share connections meanwhile.

    A call carries the client's own token. `acting_as` and `in_tenant` give views that carry
    another, and that share the connections, limits and counters.
    """

    #: Of a store app's view: the tenant that it acts in.
    tenant_key = ""
    _user: Credential | None = None
    #: Stands for `_user` in a cache, which must not keep a token or an event alive.
    _user_mark: object = None
    _is_bulk = False
    #: Of a view `for_bulk`, which keeps it in `_paces`.
    _pace: BulkPace

    def __init__(
        self,
        settings: Settings,
        host: Host,
        counters: ApiCounters,
        values: Values,
        status: LiveStatus,
    ) -> None:
        self.values = values
        self._status = status
        self.host = host
        self._counters = counters
        self._sessions = Sessions(lambda: self.settings)
        self._paces = WeakValueDictionary[str, BulkPace]()
        #: The client's own transport. A view goes through it for all that `redirect` replaces.
        self._root = self
        self.redirect(settings)

    def redirect(self, settings: Settings) -> None:
        """For when the domain or the credentials have changed."""
        self._settings = settings
        self._login = login = Login(settings, self._root.host, self._status, self._log_in)
        self._store_app: StoreApp | None = None
        self._tenants = Tenants(lambda key: Expiring(functools.partial(self._tenant_token, key)))
        if settings.store_app:
            self._store_app = StoreApp(settings, login, self.values, lambda: self.session)
        if "authorization" in settings.headers:
            self._identity = Identity(Fixed(settings.headers["authorization"]))
        else:
            own = self._store_app or Expiring(lambda: self.login.tenant_token())
            self._identity = Identity(own)

    def acting_as(self, user: Credential | None) -> Transport:
        """A view in the same tenant that carries a user's token, or for None the bot's."""
        view = copy.copy(self)
        view._user, view._user_mark = user, user and object()
        return view

    def on_trio(self) -> Transport:
        """A view for code of ours that is on Trio already."""
        view = copy.copy(self)
        view.host = Host()
        return view

    def for_bulk(self) -> Transport:
        """A view whose calls are in the background, and whose sends wait for `bulk_turn`."""
        view = copy.copy(self)
        view._is_bulk = True
        view._pace = self._paces.setdefault(self._endpoint(*_SEND).key, BulkPace())
        return view

    async def bulk_turn(self, sends: int) -> None:
        """Of a view `for_bulk`: wait until so many sends would hold up nobody else's."""
        key = self._endpoint(*_SEND).key
        await self._pace.wait(sends, lambda: self.session.gates.get(key))

    def in_tenant(self, key: str) -> Transport:
        """A view that acts as a store app's bot in one tenant, or for an empty key in none."""
        if self.store_app is None:
            raise ConfigError(
                "a custom app has one tenant, and client.api acts in it: for a store app, pass "
                "Client(..., store_app=True)"
            )
        root = self._root
        view = root.acting_as(None)
        view.tenant_key, view._identity = key, root._tenants.get(key) if key else root._identity
        return view

    @property
    def settings(self) -> Settings:
        return self._root._settings

    @property
    def login(self) -> Login:
        return self._root._login

    @property
    def store_app(self) -> StoreApp | None:
        return self._root._store_app

    @property
    def viewer(self) -> Hashable:
        """Equal for views that see the same."""
        return self.tenant_key, self._user_mark

    @property
    def speaker(self) -> str:
        """Who makes a call, as a journal knows them. A user's token differs from run to run."""
        user = "" if self._user is None else getattr(self._user, "open_id", "a user")
        return f"{self.settings.app_id} {self.tenant_key} {user}"

    @property
    def token_kind(self) -> str:
        return self._credential.kind

    @property
    def bot(self) -> Object | None:
        """The bot's own ``open_id``, ``app_name`` and so on, once fetched."""
        return self._identity.bot

    @property
    def _credential(self) -> Credential:
        return self._user or self._identity.credential

    @property
    def is_logged_in(self) -> bool:
        return self._credential.is_valid

    @property
    def session(self) -> Session:
        return self._sessions.current

    def run(self, fn: Callable[..., Awaitable[T]], *args: object) -> Awaitable[T]:
        """From user code: run Trio code that makes calls."""
        return self.host.engine(self._sessions.within, fn, *args)

    def held(self) -> AbstractAsyncContextManager[None]:
        """From user code: the calls inside the block share their connections."""
        return self._sessions.held(self.host)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """A session for a whole serve, which owns the tasks that log in."""
        session = self._sessions.acquire()
        try:
            async with open_nursery() as nursery:
                session.nursery = nursery
                log_in = self.store_app.check if self.store_app else self.login.tenant_token
                nursery.start_soon(self.login.watch, log_in)
                try:
                    yield
                finally:
                    session.nursery = None
                nursery.cancel_scope.cancel()
        finally:
            await self._sessions.release(session)

    def chat_lock(self, chat: str) -> Line:
        """Sends to one chat take turns, so that a rate limit does not reorder them."""
        return Line(self.session.lines, (self.tenant_key, chat))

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
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        *,
        safe: bool,
        guard: Guard | None = None,
    ) -> Object:
        """`guard` is put around each try."""
        answer = await self.exchange(method, path, body, headers, safe=safe, guard=guard)
        return answers.data_of(answer)

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        *,
        safe: bool,
        background: bool = False,
        guard: Guard | None = None,
    ) -> Awaitable[Object]:
        """Like `send`, but it returns the whole answer, with whatever stands beside ``data``."""
        session, url = self.session, self._url(path)
        endpoint = self._endpoint(method, path)
        if self._paces and not self._is_bulk and (pace := self._paces.get(endpoint.key)):
            pace.count(1)
        return Call(
            session,
            _name(method, path),
            endpoint,
            url,
            functools.partial(self._request, session, method, url, headers, body),
            Retries(safe),
            self._credential,
            turns=session.turns,
            background=background or self._is_bulk,
            guard=guard,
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

        what, endpoint = _name("GET", path), self._endpoint("GET", path)
        retries = Retries(safe=True)
        call = Call(self.session, what, endpoint, url, request, retries, self._credential)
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
            response = await self._request(self.session, "POST", login.url, *login.encode(), {})
            return answers.excusing(response, login.expected)

        what, retries = "getting a token", Retries(safe=True)
        call = Call(self.session, what, _LOGIN, login.url, request, retries, None, login.secrets)
        return await call.run(self._counters)

    async def _tenant_token(self, key: str) -> tuple[str, float]:
        assert self.store_app is not None
        return await self.store_app.tenant_token(key)

    async def token(self) -> str:
        return (await self._credential.authorization(self.session)).rpartition(" ")[2]

    async def try_credentials(self) -> None:
        """Raises `LoginError` if the platform refuses the app."""
        await (self.store_app.check() if self.store_app else self.token())

    async def check_login(self) -> None:
        """Like `try_credentials`, for a start. An API that is out of reach is no reason to fail."""
        try:
            with trio.move_on_after(LOGIN_WAIT):
                await self.try_credentials()
        except LoginError:
            raise
        except LarkError as error:
            log.warning("%s: cannot check the credentials: %s", self.settings.app_id, error)

    async def identify(self) -> Object:
        identity = self._identity

        async def fetch() -> None:
            info = await self.acting_as(None).call("GET", "/bot/v3/info", safe=True)
            identity.bot = as_object(info.get("bot"))

        await self.session.fetch_once(identity, lambda: identity.bot is None, fetch)
        return identity.bot or {}

    async def is_reachable(self) -> bool:
        """Whether the API takes our token. It asks once, so that the answer is for this moment."""
        try:
            if self.store_app is not None:  # one tenant's trouble is no outage
                await self.store_app.probe()
                return True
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

    def _endpoint(self, method: str, path: str) -> Endpoint:
        """Each tenant has rate limits of its own."""
        found = endpoint_of(method, path)
        return Endpoint(found.label, f"{self.tenant_key} {found.key}") if self.tenant_key else found

    def _url(self, path: str) -> str:
        return f"{self.settings.domain}/open-apis{path}"

    def _request(
        self,
        session: Session,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes | None,
        proof: dict[str, str],
    ) -> Awaitable[Response]:
        settings = self.settings
        headers = json_headers(settings) | proof | headers
        return session.http.request(method, url, headers, body, settings.timing.request_timeout)
