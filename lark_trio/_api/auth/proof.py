"""What discovery and the token request share: headers, providers and the client assertion."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import urlsplit

import trio

from ..._base.errors import ConfigError, LarkError, LoginError, NetworkError
from ..._base.host import Host
from ..._base.settings import USER_AGENT, Assertion, Settings, parse_domain

T = TypeVar("T")

EMPTY_ASSERTION = 7101


def json_headers(settings: Settings) -> dict[str, str]:
    return {
        "user-agent": USER_AGENT,
        **settings.headers,
        "content-type": "application/json; charset=utf-8",
    }


async def ask_provider(
    what: str, settings: Settings, host: Host, provider: Callable[..., Awaitable[T]], *args: object
) -> T:
    """Run the user's function on their loop, with a deadline."""
    try:
        with trio.fail_after(settings.timing.connect_timeout):
            return await host.call(provider, *args)
    except LarkError:
        raise
    except Exception as error:  # its words may hold a token
        raise NetworkError(f"the {what} provider raised {type(error).__name__}") from error


async def fetch_assertion(
    settings: Settings, host: Host, base: str
) -> tuple[str, str, dict[str, str]]:
    """A fresh assertion for the service at `base`, where to send it, and the headers it needs."""
    assert settings.assertion is not None
    audience = urlsplit(base).netloc
    given = await ask_provider("assertion", settings, host, settings.assertion, audience)
    assertion = given if isinstance(given, Assertion) else Assertion(given)
    if not assertion.token or not isinstance(assertion.token, str):
        raise LoginError(
            "the assertion provider gave no token: return a str or an Assertion",
            code=EMPTY_ASSERTION,
        )
    if not assertion.relay:
        return assertion.token, base, {}
    try:
        return assertion.token, parse_domain(assertion.relay), {"x-target-service": audience}
    except ConfigError:
        raise ConfigError("the assertion's relay must be an http(s) URL with no query") from None
