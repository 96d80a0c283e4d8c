"""A user's grant, and what OAuth's answers say of it. No I/O."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable

import msgspec

from ..._base.errors import ApiError
from ..._base.json import Object, as_text

#: The scope without which there is no refresh token.
OFFLINE = "offline_access"
MAX_SCOPES = 50
#: An access token is refreshed this long before its end.
REFRESH_EARLY = 60.0

_SCOPE = re.compile(r"[\w.:-]+", re.ASCII)


class Grant(msgspec.Struct, frozen=True):
    """Its times are by the wall clock, which replicas share. One with no tokens has ended."""

    access_token: str = ""
    refresh_token: str = ""
    scopes: frozenset[str] = frozenset()
    refresh_at: float = 0
    #: When neither token is of use any more.
    ends_at: float = 0

    def __repr__(self) -> str:
        return f"<Grant of {sorted(self.scopes)}>"

    @property
    def is_due(self) -> bool:
        return time.time() >= self.refresh_at

    def covers(self, scopes: frozenset[str]) -> bool:
        return bool(self.access_token) and scopes <= self.scopes


def seconds(value: object, default: float) -> float:
    return value if isinstance(value, int | float) and value > 0 else default


def grant_of(answer: Object, asked: frozenset[str]) -> Grant:
    """From the token endpoint's answer, which may leave out the scopes if they are as `asked`."""
    access, refresh = as_text(answer.get("access_token")), as_text(answer.get("refresh_token"))
    if not access:
        raise ApiError("the platform gave no token for the user: check the domain and proxy")
    now, lifetime = time.time(), seconds(answer.get("expires_in"), 7200)
    refreshable = seconds(answer.get("refresh_token_expires_in"), 7 * 86400) if refresh else 0
    return Grant(
        access,
        refresh,
        frozenset(as_text(answer.get("scope")).split()) or asked,
        refresh_at=now + lifetime - min(REFRESH_EARLY, lifetime / 2),
        ends_at=now + max(lifetime, refreshable),
    )


def parse_scopes(typed: Iterable[object]) -> frozenset[str]:
    """Each argument is a scope, or several with spaces or commas between them."""
    scopes: set[str] = set()
    for each in typed:
        if not isinstance(each, str):
            raise TypeError(f"a scope is a str, not {type(each).__name__}: unpack a list with *")
        scopes.update(each.replace(",", " ").split())
    for scope in scopes:
        if not _SCOPE.fullmatch(scope):
            raise ValueError(f"{scope!r} is no scope: write one like 'calendar:calendar:readonly'")
    if len(scopes | {OFFLINE}) > MAX_SCOPES:
        raise ValueError(f"the platform takes {MAX_SCOPES - 1} scopes at once: ask in two steps")
    return frozenset(scopes - {OFFLINE})


def scope_field(scopes: frozenset[str]) -> str:
    return " ".join([*sorted(scopes), OFFLINE])


def parse_open_id(typed: object) -> str:
    if not isinstance(typed, str) or not re.fullmatch(r"ou_[^\s/]{1,200}", typed):
        raise ValueError("name the user by their open id (ou_...), such as message.sender.open_id")
    return typed
