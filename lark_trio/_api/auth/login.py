"""The requests in which the app proves itself, by its secret or an assertion."""

from __future__ import annotations

import base64
import logging
import math
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn
from urllib.parse import urlencode

import trio

from ..._base.errors import ApiError, AuthorizationError, LarkError, LoginError
from ..._base.host import Host
from ..._base.json import Object, as_text, dump
from ..._base.settings import FEISHU, LARK, Settings
from ..._base.status import Changes, LiveStatus
from ..._base.tasks import pauses
from ..._wire.endpoint import WRONG_DOMAIN, login_refusal
from ..answers import verdict_of
from ..codes import Verdict
from .proof import fetch_assertion
from .secret import AppSecret

log = logging.getLogger("lark_trio.api")

TOKEN_PATH = "/oauth/v3/token"
#: Between tries while the credentials are refused, and between checks of a secret that can change.
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 15.0
CHECK_EVERY = 300.0

_BAD_CLIENT = 20002
_BAD_LOGIN = (10003, 10014, 10015, _BAD_CLIENT, WRONG_DOMAIN)
_ACCOUNTS = {FEISHU: "https://accounts.feishu.cn", LARK: "https://accounts.larksuite.com"}
_PRIVATE = ("refresh_token", "device_code", "code", "code_verifier")


@dataclass(frozen=True, repr=False)
class LoginRequest:
    url: str
    fields: dict[str, str]
    #: What no error may show.
    secrets: tuple[str, ...]
    headers: dict[str, str] = field(default_factory=dict)
    as_form: bool = False
    #: The OAuth errors that are an answer, ``{"error": name}``, and no failure.
    expected: Collection[str] = ()

    def encode(self) -> tuple[dict[str, str], bytes]:
        if not self.as_form:
            return self.headers, dump(self.fields).encode()
        form = {"content-type": "application/x-www-form-urlencoded"}
        return self.headers | form, urlencode(self.fields).encode()


def accounts_of(domain: str) -> str:
    """The base URL of a domain's accounts service. A private domain is its own."""
    return _ACCOUNTS.get(domain, domain)


def token_in(answer: Object, name: str, domain: str) -> tuple[str, float]:
    """The token, and its lifetime in seconds."""
    value = as_text(answer.get(name) or answer.get("access_token"))
    lifetime = answer.get("expire") or answer.get("expires_in")
    if not value or not isinstance(lifetime, int | float):
        raise ApiError(f"{domain} gave no token: check the domain and proxy")
    return value, lifetime


@contextmanager
def about_the_user() -> Iterator[None]:
    """A refusal of the user themselves is an `AuthorizationError`."""
    try:
        yield
    except ApiError as error:
        if verdict_of(error) is not Verdict.USER_BARRED:
            raise
        raise AuthorizationError(
            f"the user may not use the app: {error}", reason="denied"
        ) from error


class Login:
    """It tells the client's status whether the platform takes the app's credentials."""

    def __init__(
        self,
        settings: Settings,
        host: Host,
        status: LiveStatus,
        post: Callable[[LoginRequest], Awaitable[Object]],
    ) -> None:
        self.secret = AppSecret(settings, host)
        #: The base URL of the service at which users log in.
        self.accounts = accounts_of(settings.domain)
        self._settings = settings
        self._host = host
        self._status = status
        self._post = post

    async def tenant_token(self) -> tuple[str, float]:
        """A custom app's token, and its lifetime in seconds."""
        if self._settings.assertion:
            answer = await self.token({"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"})
        else:
            answer = await self.by_secret("tenant_access_token/internal")
        return token_in(answer, "tenant_access_token", self._settings.domain)

    async def store_tenant_token(self, app_token: str, key: str) -> tuple[str, float]:
        """A refusal concerns that one tenant, and says nothing of the app's credentials."""
        domain = self._settings.domain
        url = f"{domain}/open-apis/auth/v3/tenant_access_token"
        fields = {"app_access_token": app_token, "tenant_key": key}
        answer = await self._post(LoginRequest(url, fields, (app_token,)))
        return token_in(answer, "tenant_access_token", domain)

    async def by_secret(self, path: str, **private: str) -> Object:
        """A request under ``/auth/v3`` with the app's id and secret."""
        url = f"{self._settings.domain}/open-apis/auth/v3/{path}"

        async def attempt(secret: str) -> Object:
            fields = {"app_id": self._settings.app_id, "app_secret": secret, **private}
            return await self._send(LoginRequest(url, fields, (secret, *private.values())))

        with self._reporting():
            return await self.secret.use(attempt)

    async def token(
        self, fields: dict[str, str], *, as_form: bool = False, expected: Collection[str] = ()
    ) -> Object:
        """A request to OAuth's token endpoint, of which only the newer takes an assertion."""
        settings = self._settings
        fields = fields | {"client_id": settings.app_id}
        private = tuple(fields[name] for name in _PRIVATE if name in fields)

        async def attempt(secret: str) -> Object:
            url = f"{settings.domain}/open-apis/authen/v2/oauth/token"
            proof, headers = {"client_secret": secret}, dict[str, str]()
            if settings.assertion:
                secret, url, proof, headers = await self._asserted(TOKEN_PATH)
            hidden = (secret, *private)
            return await self._send(
                LoginRequest(url, fields | proof, hidden, headers, as_form, expected)
            )

        with self._reporting(), about_the_user():
            return await self.secret.use(attempt)

    async def device_authorization(self, scope: str) -> Object:
        settings, path = self._settings, "/oauth/v1/device_authorization"

        async def attempt(secret: str) -> Object:
            basic = base64.b64encode(f"{settings.app_id}:{secret}".encode()).decode()
            url, proof = self.accounts + path, dict[str, str]()
            headers = {"authorization": f"Basic {basic}"}
            if settings.assertion:
                secret, url, proof, headers = await self._asserted(path)
            fields = {"client_id": settings.app_id, "scope": scope, **proof}
            return await self._send(LoginRequest(url, fields, (secret, basic), headers, True))

        with self._reporting():
            return await self.secret.use(attempt)

    async def watch(self, log_in: Callable[[], Awaitable[object]]) -> NoReturn:
        """Keep the status true even if nobody makes a call, as is likely while it is not ready."""
        status, changes = self._status, Changes(self._status, Host())
        while True:
            with trio.move_on_after(CHECK_EVERY if self._settings.secret_provider else math.inf):
                while status.credentials_error is None:
                    await anext(changes)
            for pause in pauses(FIRST_PAUSE, LONGEST_PAUSE):
                await trio.sleep(pause)
                with suppress(LarkError):
                    await log_in()
                if status.credentials_error is None:
                    break

    async def _asserted(self, path: str) -> tuple[str, str, dict[str, str], dict[str, str]]:
        """An assertion, and the URL, fields and headers of a request that carries it."""
        token, base, headers = await fetch_assertion(self._settings, self._host, self.accounts)
        kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        proof = {"client_assertion_type": kind, "client_assertion": token}
        return token, base + path, proof, headers

    async def _send(self, request: LoginRequest) -> Object:
        try:
            return await self._post(request)
        except ApiError as error:
            if error.code in _BAD_LOGIN or (error.status == 401 and error.code is None):
                code = error.code or _BAD_CLIENT
                domain, store_app = self._settings.domain, self._settings.store_app
                raise login_refusal(code, error.msg, domain, store_app) from None
            raise

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        self._settings.require_credentials()
        app, status = self._settings.app_id, self._status
        try:
            yield
        except LoginError as error:
            # A copy, as the traceback's frames hold the secret.
            if status.note_credentials(type(error)(str(error), code=error.code)):
                log.warning("%s: %s", app, error)
            raise
        if status.note_credentials(None):
            log.warning("%s: the platform takes the credentials again", app)
