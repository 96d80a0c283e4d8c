"""`install`: its options, and its notice."""

from __future__ import annotations

import logging
from typing import Any

from .._base.version import __version__
from .._store.location import from_environment
from ._arguments import installed
from ._client import Client
from ._patching import patch

log = logging.getLogger("lark_trio.compat")

OPTIONS = (
    "inbox",
    "answer_card_frames",
    "ssl_context",
    "proxy_url",
    "trust_env_proxy",
    "handshake_timeout",
    "ping_interval",
    "reconnect_interval",
    "reconnect_count",
    "receive_timeout",
    "grace_period",
)


def install(**options: Any) -> None:
    """Make ``lark_oapi.ws.Client``, and ``FeishuChannel``'s transport, ours.

    It works before or after an SDK is imported, and imports none. A module that has already taken
    the SDK's class under a name of its own, or as a base, keeps it.

    `options` are keywords of `Client`, such as ``inbox``, for each client that the program makes
    without them. Calling again changes only those that it names. They are ``inbox``,
    ``answer_card_frames``, ``ssl_context``, ``proxy_url``, ``trust_env_proxy``,
    ``handshake_timeout``, ``ping_interval``, ``reconnect_interval``, ``reconnect_count``,
    ``receive_timeout`` and ``grace_period``.
    """
    if unknown := sorted(options.keys() - OPTIONS):
        raise TypeError(f"install() has no option {unknown[0]!r}: use {', '.join(OPTIONS)}")
    chosen = installed | options
    Client("", "", **chosen)  # a bad value is refused now, not deep inside the program
    from_environment()
    installed.update(chosen)
    if patch(Client):
        # A warning, as nothing lower shows before the program has set up its logging.
        log.warning("lark-trio %s now stands in for the SDKs' long-connection client", __version__)
