"""The tokens that calls carry: keeping one, and renewing it. `login.py` gets the usual kind."""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import trio

from ..._base.errors import LarkError
from ..session import Session

log = logging.getLogger("lark_trio.api")

#: A token is renewed this long before its end. Until 30 minutes before, the same one comes back.
RENEW_EARLY = 600.0
#: Between tries to renew a token that still works.
RENEW_PAUSE = 30.0


class Credential(Protocol):
    """One kind of token, as a call sees it."""

    #: Whose it is, as the platform puts it: ``"tenant"`` or ``"user"``.
    kind: str

    @property
    def is_valid(self) -> bool:
        """Whether `authorization` has no need to wait."""

    async def authorization(self, session: Session) -> str:
        """The value of the header of that name."""

    def refused(self, authorization: str) -> bool:
        """The platform does not take this one. Returns whether another can be had."""

    def take_renewal(self) -> Callable[[Session], Awaitable[None]] | None:
        """If an early renewal is due, one caller gets it, to run as a task beside its call."""


class Fixed:
    """An ``Authorization`` header that the user gave."""

    is_valid = True

    def __init__(self, authorization: str, kind: str = "tenant") -> None:
        self.kind = kind
        self._authorization = authorization

    async def authorization(self, session: Session) -> str:
        return self._authorization

    def refused(self, authorization: str) -> bool:
        return False

    def take_renewal(self) -> None:
        return None


class _Token:
    """Ages by the wall clock, which outlives a Trio run, and by Trio's, which tests can move."""

    def __init__(self, value: str, lifetime: float) -> None:
        self.authorization = f"Bearer {value}"
        self.lifetime = lifetime
        self.renew_at = lifetime - min(RENEW_EARLY, lifetime / 2)
        self._run = trio.lowlevel.current_trio_token()
        self._born = (time.time(), trio.current_time())

    def age(self) -> float:
        by_wall, by_trio = time.time() - self._born[0], trio.current_time() - self._born[1]
        is_moved = by_trio > by_wall + 0.01 and self._run is trio.lowlevel.current_trio_token()
        return by_trio if is_moved else by_wall


class Expiring:
    """A token that `fetch` gets, with its lifetime in seconds."""

    kind = "tenant"

    def __init__(self, fetch: Callable[[], Awaitable[tuple[str, float]]]) -> None:
        self._fetch = fetch
        self._token: _Token | None = None

    @property
    def is_valid(self) -> bool:
        return self._token is not None and self._token.age() < self._token.lifetime

    async def authorization(self, session: Session) -> str:
        if not self.is_valid:
            await session.fetch_once(self, lambda: not self.is_valid, self._replace)
        assert self._token is not None
        return self._token.authorization

    def refused(self, authorization: str) -> bool:
        if self._token is not None and self._token.authorization == authorization:
            self._token = None
        return True

    def take_renewal(self) -> Callable[[Session], Awaitable[None]] | None:
        token = self._token
        if token is None or not token.renew_at <= token.age() < token.lifetime:
            return None
        token.renew_at = token.age() + RENEW_PAUSE

        async def renew(session: Session) -> None:
            try:
                await session.fetch_once(self, lambda: self._token is token, self._replace)
            except LarkError as error:
                log.warning("keeping the old token, as renewing it failed: %s", error)

        return renew

    async def renew_now(self, session: Session) -> str:
        """Like `authorization`, but it asks the platform. Others keep the old token meanwhile."""
        token = self._token
        await session.fetch_once(self, lambda: self._token is token, self._replace)
        return await self.authorization(session)

    async def _replace(self) -> None:
        self._token = _Token(*await self._fetch())
