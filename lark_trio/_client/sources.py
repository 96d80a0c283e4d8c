"""The sources that a client can have, each made from its parts for one `serve`."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable

from .._base.errors import ConfigError
from .._base.settings import Settings
from .._base.source import Sink, Source
from .._sources.link.reconnect import Link
from .._sources.nothing import Nothing
from .._sources.webhook.replays import Replays
from .._sources.webhook.source import Webhook
from .equipment import Equipment
from .tickets import less_tickets

MakeSource = Callable[[Equipment, Sink], Source]


def link(parts: Equipment, sink: Sink) -> Source:
    if parts.settings.store_app:
        raise ConfigError(
            "the platform gives a store app no long connection, only webhooks: serve it with "
            "`lark-trio run --webhook HOST:PORT`, client.asgi() or platform.serve(webhook=True)"
        )
    return any_link(parts, sink)


def any_link(parts: Equipment, sink: Sink) -> Source:
    """For the embedded platform, which gives one even to a store app."""
    sink, secret = less_tickets(parts.transport, sink), parts.transport.login.secret
    return Link(parts.settings, parts.link, parts.host, parts.status, parts.counters, sink, secret)


def webhook(parts: Equipment, sink: Sink) -> Source:
    """`sink` gets only payloads that are verified, decrypted and no replay."""
    settings, log_in = parts.settings, parts.transport.check_login
    replays = Replays(parts.values, parts.values.is_durable)
    sink = less_tickets(parts.transport, sink)
    return Webhook(settings, log_in, replays, parts.status, parts.counters, sink)


def nothing(parts: Equipment, sink: Sink) -> Source:
    return Nothing(parts.transport.check_login, parts.status)


def check_webhook(settings: Settings) -> None:
    if not (settings.verification_token or settings.encrypt_key):
        raise ConfigError(
            f"anyone could post events to {settings.app_id or 'this bot'}: copy the encrypt key or "
            "the verification token from the developer console (Events & Callbacks) into "
            "Client(encrypt_key=, verification_token=), or set LARK_ENCRYPT_KEY or "
            "LARK_VERIFICATION_TOKEN"
        )
    if settings.encrypt_key and importlib.util.find_spec("cryptography") is None:
        raise ConfigError("an encrypt key needs cryptography: pip install 'lark-trio[webhook]'")
