"""A group's custom bot: a webhook that takes messages, with no app."""

from __future__ import annotations

import os
import ssl
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from .._api.hook import Hook
from .._api.hook_bodies import bodies
from .._base.env import read_env_file
from .._base.errors import ConfigError
from .._base.host import Host
from .._base.settings import Limits, Settings, Timing, parse_credential
from .._content.writing import Content
from .._journal.effects import here
from .._wire.custom_bot import SECRET, URL, parse_url
from .equipment import checked

Self = TypeVar("Self", bound="BaseCustomBot")


def read_webhook() -> dict[str, Any]:
    """The constructor's arguments. A secret comes from the same place as its URL, if it can."""
    shell = {name: value for name in (URL, SECRET) if (value := os.environ.get(name, "").strip())}
    file = {} if len(shell) == 2 else read_env_file()
    found = file | shell if shell.get(URL) in (None, file.get(URL)) or not file.get(URL) else shell
    if not found.get(URL):
        raise ConfigError(f"set {URL} to the custom bot's URL, and {SECRET} if it has a secret")
    return {"url": found[URL], "secret": found.get(SECRET)}


class BaseCustomBot:
    """All that the Trio custom bot and the asyncio one share."""

    _host_class: type[Host] = Host

    def __init__(
        self,
        url: str,
        secret: str | None = None,
        *,
        timing: Timing | None = None,
        proxy: str | None = None,
        trust_env: bool = True,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        """The options are as for `Client`.

        :param url: The webhook. Whoever has it can post, so it is never shown or logged.
        :param secret: From the bot's security settings, if it checks signatures.
        """
        domain, token = parse_url(url)
        settings = Settings(
            app_id="",
            app_secret="",
            domain=domain,
            assertion=None,
            headers={},
            proxy=proxy,
            trust_env=trust_env,
            ssl_context=ssl_context,
            inbox=None,
            limits=Limits(),
            timing=Timing() if timing is None else timing,
        )
        self._hook = Hook(checked(settings), token, parse_credential("secret", secret))
        self._own_host = self._host_class()
        self._entered: list[AbstractAsyncContextManager[None]] = []

    @classmethod
    def from_env(cls: type[Self], **options: Any) -> Self:
        """For ``LARK_WEBHOOK_URL`` and ``LARK_WEBHOOK_SECRET``, in the environment or ``.env``."""
        return cls(**{**read_webhook(), **options})

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {self._hook.settings.domain}>"

    async def __aenter__(self: Self) -> Self:
        """The sends inside the block share a connection."""
        session = self._hook.sessions.held(self._host())
        await session.__aenter__()
        self._entered.append(session)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._entered.pop().__aexit__(None, None, None)

    async def send(self, content: Content, *, idempotent: bool = False) -> None:
        """Post text, `Markdown` or a card, within the rate limit. Long text goes as several.

        The platform cannot tell a repeat here. So if an answer is lost it raises `NetworkError`,
        unless twice is better than never and you call the post `idempotent`.
        """
        hook = self._hook
        call = hook.post, here(), bodies(content), idempotent
        await self._host().engine(hook.sessions.within, *call)

    def _host(self) -> Host:
        return self._own_host


class CustomBot(BaseCustomBot):
    """A group's custom bot, on Trio. It can only send, to that group, and needs no app."""
