"""One API call on Trio: the tenant token, deadlines, rate limits and safe retries."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import trio

from .._base.errors import ApiError, LarkError, NetworkError
from .._base.host import Host
from .._base.json import Object, as_object, as_text, dump
from .._base.settings import FEISHU, LARK, Settings
from .._net.dial import Dialer
from .._net.http import Download, Http, NotSent, Response
from .._net.login import fetch_assertion, json_headers
from .._wire.endpoint import WRONG_DOMAIN, login_refusal
from . import answers

log = logging.getLogger("lark_trio.api")

#: A token is renewed this long before its end. Until 30 minutes before, the same one comes back.
RENEW_EARLY = 600.0
#: The longest that one call waits for rate limits in all.
RATE_LIMIT_PATIENCE = 120.0
RETRIES = 3
_BAD_LOGIN = (10003, 10014, 10015, WRONG_DOMAIN)
_ACCOUNTS = {FEISHU: "https://accounts.feishu.cn", LARK: "https://accounts.larksuite.com"}


class _Token:
    """Ages by the wall clock, which outlives a Trio run, and by Trio's, which tests can move."""

    def __init__(self, value: str, lifetime: float) -> None:
        self.value = value
        self.lifetime = lifetime
        self.renew_at = lifetime - min(RENEW_EARLY, lifetime / 2)
        self._run = trio.lowlevel.current_trio_token()
        self._born = (time.time(), trio.current_time())

    def age(self) -> float:
        same_run = self._run is trio.lowlevel.current_trio_token()
        return max(time.time() - self._born[0], (trio.current_time() - self._born[1]) * same_run)


@dataclass
class _Shared:
    """One fetch at a time, whose failure is also that of everyone who waited for it."""

    lock: trio.Lock = field(default_factory=trio.Lock)
    error: LarkError | None = None

    async def fetch(self, needed: Callable[[], bool], fetch: Callable[[], Awaitable[None]]) -> None:
        before = self.error
        async with self.lock:
            if not needed():
                return
            if self.error is not before and self.error is not None:
                raise self.error
            try:
                await fetch()
            except LarkError as error:
                self.error = error
                raise


@dataclass
class _Session:
    """What belongs to one Trio run."""

    http: Http
    users: int = 0
    token: _Shared = field(default_factory=_Shared)
    identity: _Shared = field(default_factory=_Shared)
    chats: WeakValueDictionary[str, trio.Lock] = field(default_factory=WeakValueDictionary)


class Transport:
    """Calls are made between `acquire` and `release`, which share connections among them."""

    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._host = host
        self._sessions: dict[trio.lowlevel.TrioToken, _Session] = {}
        self._token: _Token | None = None
        #: The bot's own ``open_id``, ``app_name`` and so on, once fetched.
        self.bot: Object | None = None

    def redirect(self, settings: Settings) -> None:
        """For when the domain or the credentials have changed."""
        self._settings = settings
        self._token = self.bot = None

    @property
    def is_logged_in(self) -> bool:
        return self._token is not None and self._token.age() < self._token.lifetime

    @property
    def _session(self) -> _Session:
        return self._sessions[trio.lowlevel.current_trio_token()]

    async def acquire(self) -> None:
        run = trio.lowlevel.current_trio_token()
        if run not in self._sessions:
            self._sessions[run] = _Session(Http(Dialer(self._settings)))
        self._sessions[run].users += 1

    async def release(self) -> None:
        session = self._session
        session.users -= 1
        if not session.users:
            del self._sessions[trio.lowlevel.current_trio_token()]
            await session.http.aclose()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        await self.acquire()
        try:
            yield
        finally:
            await self.release()

    def chat_lock(self, chat: str) -> trio.Lock:
        """Sends to one chat take turns, so that a rate limit does not reorder them."""
        return self._session.chats.setdefault(chat, trio.Lock())

    async def call(self, method: str, path: str, json: object = None, *, safe: bool) -> Object:
        """The ``data`` of a call. `safe` says that running it twice does no harm."""
        body = None if json is None else dump(json).encode()
        return await self.send(method, path, body, {}, safe=safe)

    async def send(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], *, safe: bool
    ) -> Object:
        return answers.data_of(await self.exchange(method, path, body, headers, safe=safe))

    async def exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], *, safe: bool
    ) -> Object:
        """Like `send`, but it returns the whole answer, with whatever stands beside ``data``."""
        url, timeout = self._url(path), self._settings.timing.request_timeout

        async def attempt(own: dict[str, str]) -> Response:
            return await self._session.http.request(method, url, own | headers, body, timeout)

        return await self._retrying(f"{method} {path}", attempt, safe=safe)

    async def download(self, path: str, extra: dict[str, str] | None = None) -> Download:
        """The open body of a 200 or a 206. `extra` are headers, such as ``range``."""
        url, timeout = self._url(path), self._settings.timing.request_timeout
        opened: list[Download] = []

        async def attempt(headers: dict[str, str]) -> Response:
            download = await self._session.http.download(url, headers | (extra or {}), timeout)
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

        await self._retrying(f"GET {path}", attempt, safe=True)
        if not opened:
            raise ApiError(f"GET {path} gave no file")
        return opened[0]

    async def identify(self) -> Object:
        async def fetch() -> None:
            self.bot = as_object((await self.call("GET", "/bot/v3/info", safe=True)).get("bot"))

        await self._session.identity.fetch(lambda: self.bot is None, fetch)
        return self.bot or {}

    async def is_reachable(self) -> bool:
        """Whether the API takes our token. It asks once, so that the answer is for this moment."""
        try:
            token = await self.token()
        except LarkError:
            return False
        headers = json_headers(self._settings) | {"authorization": f"Bearer {token}"}
        url, timeout = self._url("/bot/v3/info"), self._settings.timing.connect_timeout
        try:
            response = await self._session.http.request("GET", url, headers, None, timeout)
            answers.body_of(response, "a probe", [token])
        except LarkError as error:
            if error.code in answers.INVALID_TOKEN:
                self._token = None
            return not answers.may_be_outage(error)
        return True

    def _url(self, path: str) -> str:
        return f"{self._settings.domain}/open-apis{path}"

    async def _retrying(
        self,
        what: str,
        attempt: Callable[[dict[str, str]], Awaitable[Response]],
        *,
        safe: bool,
        secret: str | None = None,
    ) -> Object:
        """With a `secret`, the request logs in by itself and gets no token."""
        what = what.partition("?")[0]
        failures, waited, renewed = 0, 0.0, False
        while True:
            headers = json_headers(self._settings)
            token = secret or await self.token()
            if not secret:
                headers["authorization"] = f"Bearer {token}"
            try:
                response = await attempt(headers)
                return answers.body_of(response, what, [token])
            except NetworkError as error:
                if not (safe or isinstance(error, NotSent)) or failures == RETRIES:
                    raise NetworkError(f"{what} failed: {error}") from None
            except ApiError as error:
                if error.code in answers.INVALID_TOKEN and not secret and not renewed:
                    renewed = True
                    if self._token is not None and self._token.value == token:
                        self._token = None
                    continue
                wait = answers.rate_limit_wait(error, response.headers)
                if wait is not None and (waited := waited + wait) <= RATE_LIMIT_PATIENCE:
                    log.debug("%s is rate limited for %g s", what, wait)
                    await trio.sleep(wait + random.uniform(0, 0.1))
                    continue
                if not (safe and answers.may_pass(error)) or failures == RETRIES:
                    raise
            await trio.sleep(2**failures * random.uniform(0.25, 0.5))
            failures += 1

    async def token(self) -> str:
        def stale() -> bool:
            return self._token is None or self._token.age() >= self._token.renew_at

        if stale():
            try:
                await self._session.token.fetch(stale, self._fetch_token)
            except LarkError as error:
                if self._token is None or self._token.age() >= self._token.lifetime:
                    raise
                log.warning("keeping the old token, as renewing it failed: %s", error)
                self._token.renew_at = min(self._token.age() + 30, self._token.lifetime)
        assert self._token is not None
        return self._token.value

    async def _fetch_token(self) -> None:
        settings = self._settings
        settings.require_credentials()
        timeout = settings.timing.request_timeout
        secret, extra = settings.app_secret, dict[str, str]()
        url = self._url("/auth/v3/tenant_access_token/internal")
        login = {"app_id": settings.app_id, "app_secret": secret}
        if settings.assertion:
            accounts = _ACCOUNTS.get(settings.domain, settings.domain)
            secret, base, extra = await fetch_assertion(settings, self._host, accounts)
            url = f"{base}/oauth/v3/token"
            login = {
                "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
                "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                "client_assertion": secret,
                "client_id": settings.app_id,
            }

        async def attempt(headers: dict[str, str]) -> Response:
            body = dump(login).encode()
            return await self._session.http.request("POST", url, headers | extra, body, timeout)

        try:
            answer = await self._retrying("getting a token", attempt, safe=True, secret=secret)
        except ApiError as error:
            if error.code in _BAD_LOGIN:
                raise login_refusal(error.code, error.msg, settings.domain) from None
            raise
        value = as_text(answer.get("tenant_access_token") or answer.get("access_token"))
        lifetime = answer.get("expire") or answer.get("expires_in")
        if not value or not isinstance(lifetime, int | float):
            raise ApiError(f"{settings.domain} gave no token: check the domain and proxy")
        self._token = _Token(value, lifetime)
