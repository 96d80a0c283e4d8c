"""The SDKs' constructor arguments as settings of ours."""

from __future__ import annotations

import dataclasses
import ipaddress
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import trio

from .._base.errors import ConfigError, LoginError
from .._base.settings import USER_AGENT, Assertion, Limits
from .._wire.endpoint import parse_endpoint
from ._exceptions import is_fatal

#: The options of `install`, for each client that is made without them.
installed: dict[str, Any] = {}


def option(name: str, given: Any, default: Any = None) -> Any:
    return next((value for value in (given, installed.get(name)) if value is not None), default)


def user_agent(source: str | None, tags: list[str] | None) -> str:
    def token(text: str) -> str:
        return re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)[:64]

    words = [USER_AGENT, f"source/{token(source)}" if source else "", *map(token, tags or ())]
    return " ".join(filter(None, words))


class Provider:
    """An SDK's assertion provider, and what it raised last."""

    def __init__(self, provider: Any) -> None:
        self._provider = provider
        self.error: Exception | None = None

    async def provide(self, audience: str) -> Assertion:
        try:
            token = await trio.to_thread.run_sync(
                self._provider.retrieve_token, audience, abandon_on_cancel=True
            )
        except Exception as error:
            self.error = error
            if is_fatal(error):
                raise LoginError("the assertion provider refused") from error
            raise
        target = getattr(token, "target_info", None)
        relay = target and target.target_service + (target.target_prefix or "")
        return Assertion(getattr(token, "value", ""), relay)


def limits(security: Any) -> Limits:
    chosen = Limits(concurrency=1)  # runs that wait for the store together would start in any order
    if security is None or not (security.is_strict or security.resource_overflow_policy == "drop"):
        return chosen
    return dataclasses.replace(
        chosen,
        fragments=security.max_ws_fragment_parts or chosen.fragments,
        message_bytes=security.max_ws_fragment_bytes or chosen.message_bytes,
    )


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def gateway_url(host: str | None, security: Any) -> Callable[[str], str]:
    if host is not None and not (isinstance(host, str) and re.fullmatch(r"[^\s/?#@]+", host)):
        raise ConfigError('connection_host is a host and perhaps a port, as in "gateway:443"')

    def check(url: str) -> str:
        endpoint = parse_endpoint(url)
        if host is not None:
            url = urlsplit(url)._replace(netloc=host).geturl()
            endpoint = parse_endpoint(url)
        if endpoint.secure or security is None or not security.is_strict:
            return url
        if security.allow_insecure_ws or (
            security.allow_local_insecure_ws and _is_local(endpoint.host)
        ):
            return url
        raise LoginError(
            f"the gateway {endpoint.authority} has no TLS, which strict security forbids: set "
            "allow_insecure_ws if that is meant",
            code=403,
        )

    return check
