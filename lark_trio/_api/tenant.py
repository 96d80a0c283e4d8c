"""Logging in as a custom app, by its secret or an assertion, for its tenant's token."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from .._base.errors import ApiError
from .._base.host import Host
from .._base.json import Object, as_text
from .._base.settings import FEISHU, LARK, Settings
from .._net.login import fetch_assertion
from .._wire.endpoint import WRONG_DOMAIN, login_refusal

_BAD_LOGIN = (10003, 10014, 10015, WRONG_DOMAIN)
_ACCOUNTS = {FEISHU: "https://accounts.feishu.cn", LARK: "https://accounts.larksuite.com"}

#: Takes a URL, a JSON body, more headers and the secret in the body. Returns the answer.
LogIn = Callable[[str, Object, dict[str, str], str], Awaitable[Object]]


async def fetch_tenant_token(settings: Settings, host: Host, log_in: LogIn) -> tuple[str, float]:
    """The token, and its lifetime in seconds."""
    settings.require_credentials()
    secret, extra = settings.app_secret, dict[str, str]()
    url = f"{settings.domain}/open-apis/auth/v3/tenant_access_token/internal"
    login = {"app_id": settings.app_id, "app_secret": secret}
    if settings.assertion:
        accounts = _ACCOUNTS.get(settings.domain, settings.domain)
        secret, base, extra = await fetch_assertion(settings, host, accounts)
        url = f"{base}/oauth/v3/token"
        login = {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": secret,
            "client_id": settings.app_id,
        }
    try:
        answer = await log_in(url, login, extra, secret)
    except ApiError as error:
        if error.code in _BAD_LOGIN:
            raise login_refusal(error.code, error.msg, settings.domain) from None
        raise
    value = as_text(answer.get("tenant_access_token") or answer.get("access_token"))
    lifetime = answer.get("expire") or answer.get("expires_in")
    if not value or not isinstance(lifetime, int | float):
        raise ApiError(f"{settings.domain} gave no token: check the domain and proxy")
    return value, lifetime
