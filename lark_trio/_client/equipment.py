"""What a client keeps from one `serve` to the next."""

from __future__ import annotations

import dataclasses
import ssl
from typing import Any

from .._api.cache import Cache
from .._api.transport import Transport
from .._base.errors import ConfigError
from .._base.host import Host
from .._base.settings import Limits, Settings, Timing, parse_credential, parse_domain, parse_headers
from .._base.stats import Counters
from .._base.status import LiveStatus
from .._base.story import Story
from .._bot.api import Api
from .._bot.routing.checks import check_async
from .._bot.routing.handlers import Handlers
from .._net.proxy import parse_proxy
from .._sources.link.options import LinkOptions
from .._store.location import parse_inbox
from .._store.values import StoredValues
from .._wire.webhook import REMEMBER


def checked(typed: Settings) -> Settings:
    """Settings as a caller typed them, in their plain form."""
    for name, kind in (
        ("limits", Limits),
        ("timing", Timing),
        ("proxy", str),
        ("ssl_context", ssl.SSLContext),
    ):
        value = getattr(typed, name)
        if value is not None and not isinstance(value, kind):
            raise ConfigError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    if typed.proxy:
        parse_proxy(typed.proxy)
    if typed.assertion is not None:
        check_async(typed.assertion, "audience")
    if not isinstance(typed.store_app, bool):
        raise ConfigError(f"store_app must be True or False, not {type(typed.store_app).__name__}")
    if typed.store_app and typed.assertion is not None:
        raise ConfigError("a store app logs in with its secret: leave out assertion=")
    if typed.secret_provider is not None:
        check_async(typed.secret_provider)
    timing, encrypt_key = typed.timing, parse_credential("encrypt_key", typed.encrypt_key)
    if encrypt_key:  # or a captured request would outlive its id
        timing = dataclasses.replace(timing, dedupe_window=max(timing.dedupe_window, REMEMBER))
    return dataclasses.replace(
        typed,
        timing=timing,
        verification_token=parse_credential("verification_token", typed.verification_token),
        encrypt_key=encrypt_key,
        token_key=parse_credential("token_key", typed.token_key),
        app_id=parse_credential("app_id", typed.app_id),
        app_secret=parse_credential("app_secret", typed.app_secret),
        domain=parse_domain(typed.domain),
        headers=parse_headers(typed.headers),
        inbox=None if typed.inbox in (None, "") else parse_inbox(typed.inbox),
    )


class Equipment:
    """Making them touches neither the network nor any loop."""

    def __init__(
        self, settings: Settings, host: Host, handlers: Handlers, link: LinkOptions | None = None
    ) -> None:
        self.settings = settings = checked(settings)
        self.link = link or LinkOptions()
        self.host = host
        self.handlers = handlers
        self.counters = Counters()
        self.story = Story(self.counters)
        self.values = StoredValues(lambda: self.settings)
        self.status = LiveStatus()
        self.transport = Transport(self.settings, host, self.counters.api, self.values, self.status)
        self.cache = Cache()
        self.api = Api(self.transport, self.cache)
        self.has_served = False

    def use_inbox(self, url: str) -> None:
        """From the next `serve` on."""
        self.settings = dataclasses.replace(self.settings, inbox=parse_inbox(url))

    def redirect(self, **settings: Any) -> None:
        """Become a client of another app or platform, with nothing cached from the last."""
        self.settings = new = checked(dataclasses.replace(self.settings, **settings))
        self.link = dataclasses.replace(self.link, gateway_url=str)
        self.transport.redirect(new)
        self.cache.clear()
        if self.has_served:  # what was stored before that is a test's or a module's setting up
            self.values.forget_all()
