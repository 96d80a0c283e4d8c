"""A custom bot with a blocking face."""

from __future__ import annotations

from typing import Any

from .._bridge.blocking import Blocking
from .._client import custom_bot
from .._content.writing import Content
from ._face import TIMEOUT, Face


class CustomBot(Face):
    """`lark_trio.CustomBot` with a blocking `send`. Any thread may use it, after a fork too."""

    def __init__(
        self, url: str, secret: str | None = None, *, timeout: float = TIMEOUT, **options: Any
    ) -> None:
        """`timeout` is as for `Api`, and the rest as for `lark_trio.CustomBot`."""
        self._bot = custom_bot.CustomBot(url, secret, **options)
        self._blocking = Blocking(self._bot, timeout)

    @classmethod
    def from_env(cls, **options: Any) -> CustomBot:
        """For ``LARK_WEBHOOK_URL`` and ``LARK_WEBHOOK_SECRET``, in the environment or ``.env``."""
        return cls(**{**custom_bot.read_webhook(), **options})

    def __repr__(self) -> str:
        return repr(self._bot)

    def send(
        self, content: Content, *, idempotent: bool = False, timeout: float | None = None
    ) -> None:
        """Post text, Markdown or a card, as `lark_trio.CustomBot.send` does."""
        self._blocking.call(lambda: self._bot.send(content, idempotent=idempotent), timeout)
