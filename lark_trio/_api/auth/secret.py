"""The app's secret, which may change while the client runs."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..._base.errors import LarkError, LoginError, TooManyConnectionsError, WrongDomainError
from ..._base.host import Host
from ..._base.secret_file import SecretFile
from ..._base.settings import NO_CREDENTIALS, Settings
from .proof import ask_provider

log = logging.getLogger("lark_trio")

T = TypeVar("T")


def blames_secret(error: BaseException) -> bool:
    """Whether another secret could mend this."""
    other_cause = isinstance(error, WrongDomainError | TooManyConnectionsError)
    return isinstance(error, LoginError) and not other_cause


class AppSecret:
    """A provider's answer is kept for as long as the platform takes it."""

    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._provider = settings.secret_provider
        self._host = Host() if isinstance(self._provider, SecretFile) else host
        self._value = settings.app_secret
        #: The last ones that the platform took, which users' grants may be encrypted with.
        self.earlier: deque[str] = deque(maxlen=8)

    @property
    def may_be_rotating(self) -> bool:
        """Whether a refusal is likely to pass, once the provider has caught up."""
        return self._provider is not None and bool(self.earlier)

    async def get(self) -> str:
        """Empty for an app that has only an assertion."""
        if not self._value:
            await self._ask()
        return self._value

    async def use(self, log_in: Callable[[str], Awaitable[T]]) -> T:
        """`log_in` with the secret, and once more if that is refused and there is a newer one."""
        secret = await self.get()
        try:
            result = await log_in(secret)
        except LoginError as refusal:
            if not (blames_secret(refusal) and await self._has_newer_than(secret)):
                raise
            result = await log_in(secret := self._value)
        if secret not in self.earlier:
            self.earlier.append(secret)
        return result

    async def _has_newer_than(self, refused: str) -> bool:
        if self._value == refused:
            try:
                await self._ask()
            except LarkError as error:
                log.warning("%s: cannot get a newer secret: %s", self._settings.app_id, error)
        return self._value != refused

    async def _ask(self) -> None:
        if self._provider is not None:
            given = await ask_provider("secret", self._settings, self._host, self._provider)
            if not isinstance(given, str) or not given.strip():
                raise LoginError(
                    "the secret provider gave no secret: return it as a str", code=NO_CREDENTIALS
                )
            self._value = given.strip()
