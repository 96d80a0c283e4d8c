"""What a client keeps from one `serve` to the next, for the adapters as much as for itself."""

from __future__ import annotations

import dataclasses
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .._api.cache import Cache
from .._api.transport import Transport
from .._base.errors import ConfigError
from .._base.host import Host
from .._base.settings import Limits, Settings, Timing, parse_credential, parse_domain, parse_headers
from .._base.stats import Counters
from .._base.status import Board
from .._bot.api import Api
from .._bot.routing.checks import check_async
from .._bot.routing.handling import Handlers
from .._inbox.keeper import Keeper
from .._inbox.memory import MemoryInbox
from .._inbox.urls import parse_inbox
from .._net.proxy import parse_proxy
from .._sources.link.options import LinkOptions
from .._wire.webhook import REMEMBER
from . import sources
from .serving import Lifespan, Serving

#: True while a command imports a bot's module, which must not connect by itself.
being_loaded = ContextVar("lark_trio being_loaded", default=False)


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


class Parts:
    """Making them touches neither the network nor any loop."""

    def __init__(
        self, settings: Settings, host: Host, handlers: Handlers, link: LinkOptions | None = None
    ) -> None:
        self.settings = settings = checked(settings)
        #: For the next `serve`.
        self.source: sources.MakeSource = sources.link
        self.link = link or LinkOptions()
        self.host = host
        self.handlers = handlers
        self.counters = Counters()
        self.values = Keeper(lambda: self.settings)
        self.board = Board()
        self.transport = Transport(self.settings, host, self.counters.api, self.values, self.board)
        self.cache = Cache()
        self.api = Api(self.transport, self.cache)
        self.memory = MemoryInbox(settings.limits.dedupe_ids, settings.timing.dedupe_window)
        #: The `serve` that is under way.
        self.serving: Serving | None = None
        self._lock = threading.RLock()  # re-entrant, as a signal handler may call `stop`
        self._has_served = False
        self._stopped_early = False

    def use_inbox(self, url: str) -> None:
        """From the next `serve` on."""
        self.settings = dataclasses.replace(self.settings, inbox=parse_inbox(url))

    @contextmanager
    def fed_by(self, source: sources.MakeSource) -> Iterator[None]:
        """The source of each `serve` that begins inside the block."""
        before, self.source = self.source, source
        try:
            yield
        finally:
            self.source = before

    def redirect(self, **settings: Any) -> None:
        """Become a client of another app or platform, with nothing cached from the last."""
        self.settings = new = checked(dataclasses.replace(self.settings, **settings))
        self.link = dataclasses.replace(self.link, gateway_url=str)
        self.transport.redirect(new)
        self.cache.clear()
        if self._has_served:  # what was stored before that is a test's or a module's setting up
            self.values.forget_all()
        self.memory = MemoryInbox(new.limits.dedupe_ids, new.timing.dedupe_window)

    def begin(self, lifespans: Sequence[Lifespan] = ()) -> Serving:
        """A `serve` that is yet to be run. `end` must follow."""
        if being_loaded.get():
            raise ConfigError(
                'the module serves as it is imported: put that under `if __name__ == "__main__":`'
            )
        serving = Serving(self, lifespans)
        with self._lock:
            if self.serving is not None:
                raise RuntimeError("this client is already serving: make another Client")
            self.serving = serving
            if self._stopped_early and not self._has_served:
                serving.stop()
            self._has_served = True
        return serving

    def end(self) -> None:
        self.serving = None

    def stop(self, grace: float | None = None) -> None:
        """From any thread. `grace` replaces `Timing.grace_period`."""
        with self._lock:
            self._stopped_early = not self._has_served
            if self.serving is not None:
                self.serving.stop(grace)


class HasParts:
    """The base of every kind of client."""

    _parts: Parts


def parts_of(client: object) -> Parts:
    """For the commands and the embedded platform."""
    if not isinstance(client, HasParts):
        raise TypeError(f"{type(client).__name__} is not a client of lark-trio's")
    return client._parts
