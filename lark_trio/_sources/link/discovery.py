"""From credentials to the gateway's address."""

from __future__ import annotations

import trio

from ..._base.errors import NetworkError
from ..._base.host import Host
from ..._base.json import Object, dump
from ..._base.settings import Settings
from ..._net.dial import Dialer
from ..._net.http import Http
from ..._net.login import fetch_assertion, json_headers
from ..._wire.endpoint import DISCOVERY_PATH, Endpoint, parse_discovery, parse_endpoint
from .options import LinkOptions


async def discover(
    settings: Settings, options: LinkOptions, host: Host, timeout: float
) -> tuple[Endpoint, Object]:
    """The gateway and its ``ClientConfig``. This opens no long connection."""
    settings.require_credentials()
    base, headers = settings.domain, {**json_headers(settings), "locale": "zh"}
    login = {"AppID": settings.app_id, "AppSecret": settings.app_secret}
    secret = settings.app_secret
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
    url, config = parse_discovery(response.status, response.body, settings.domain, [secret])
    return parse_endpoint(options.gateway_url(url)), config
