"""A custom bot's webhook: its URL, its signature and its rate limits."""

from __future__ import annotations

import base64
import hmac
import re
from collections.abc import Sequence

from .._base.errors import ConfigError
from .._base.json import Object
from .._base.settings import parse_domain

URL, SECRET = "LARK_WEBHOOK_URL", "LARK_WEBHOOK_SECRET"
PATH = "/open-apis/bot/v2/hook/"
#: So many requests in so many seconds.
LIMITS = ((5, 1), (100, 60))

_MARGIN = 0.02
_URL = re.compile(rf"(https?://[^\s?#]+){PATH}([\w-]+)/?", re.ASCII)


def parse_url(typed: object) -> tuple[str, str]:
    """The domain, and the token that makes the URL a secret. No error repeats it."""
    if isinstance(typed, str) and (found := _URL.fullmatch(typed.strip())):
        return parse_domain(found[1]), found[2]
    raise ConfigError(
        f"a custom bot's URL is like https://open.feishu.cn{PATH}ID: copy all of it from the "
        "group's Settings, under Bots"
    )


def signature(secret: str, now: float) -> Object:
    """The fields to add to a body. The secret goes in the key, and the message is empty."""
    timestamp = str(int(now))
    digest = hmac.digest(f"{timestamp}\n{secret}".encode(), b"", "sha256")
    return {"timestamp": timestamp, "sign": base64.b64encode(digest).decode()}


def pause(answered: Sequence[float], now: float) -> float:
    """The seconds until a request is within the limits, after those that were `answered` then."""
    full = [(answered[-most], window) for most, window in LIMITS if len(answered) >= most]
    return max([0, *(min(first - now, 0) + window + _MARGIN for first, window in full)])
