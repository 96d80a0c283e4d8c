"""What an adapter can change about the long connection."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True, repr=False, kw_only=True)
class LinkOptions:
    #: For the handshake, in place of `Settings.headers`.
    handshake_headers: Mapping[str, str] | None = None
    #: Checks or rewrites the gateway's URL after each discovery.
    gateway_url: Callable[[str], str] = str
    #: Asked after each failure; if false, the failure ends `serve`.
    may_reconnect: Callable[[], bool] = lambda: True
    #: If false, ``type=card`` frames are dropped unanswered, as the official clients do.
    answer_card_frames: bool = True
