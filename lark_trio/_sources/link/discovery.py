"""From credentials to the gateway's address."""

from __future__ import annotations

import functools

import trio

from ..._api.auth.proof import fetch_assertion, json_headers
from ..._api.auth.secret import AppSecret, blames_secret
from ..._base.errors import LoginError, NetworkError
from ..._base.host import Host
from ..._base.json import Object, dump
from ..._base.settings import Settings
from ..._net.dial import Dialer
from ..._net.http import Http
from ..._wire.endpoint import DISCOVERY_PATH, Endpoint, parse_discovery, parse_endpoint
from .options import LinkOptions


async def discover(
    settings: Settings,
    options: LinkOptions,
    host: Host,
    timeout: float,
    secret: AppSecret | None = None,
) -> tuple[Endpoint, Object]:
    """The gateway and its ``ClientConfig``. This opens no long connection."""
    settings.require_credentials()
    secret = secret or AppSecret(settings, host)
    try:
        url, config = await secret.use(functools.partial(_ask, settings, host, timeout))
    except LoginError as error:
        if blames_secret(error) and secret.may_be_rotating:
            raise NetworkError(f"waiting for a new secret, as {error}", code=error.code) from None
        raise
    return parse_endpoint(options.gateway_url(url)), config


async def _ask(settings: Settings, host: Host, timeout: float, secret: str) -> tuple[str, Object]:
    base, headers = settings.domain, {**json_headers(settings), "locale": "zh"}
    login = {"AppID": settings.app_id, "AppSecret": secret}
    http = Http(Dialer(settings))
    try:
        with trio.fail_after(timeout):
            if settings.assertion:
                secret, base, extra = await fetch_assertion(settings, host, base)
                login |= {"AppSecret": "", "ClientAssertion": secret}
                headers |= extra
            url = base + DISCOVERY_PATH
            response = await http.request("POST", url, headers, dump(login).encode(), timeout)
    except trio.TooSlowError:
        raise NetworkError(f"discovery at {base} did not answer in {timeout:g} s") from None
    finally:
        await http.aclose()
    return parse_discovery(response.status, response.body, settings.domain, [secret])
