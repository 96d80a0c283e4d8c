"""Users' grants in the client's store, and refreshing each of them once."""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import trio

from ..._base.errors import ApiError, AuthorizationError, InboxError, NetworkError
from ..._base.json import Object, as_text
from ..answers import verdict_of
from ..auth.login import about_the_user
from ..auth.store_app import no_tenant
from ..auth.tokens import Fixed
from ..codes import Verdict
from ..transport import Transport
from .lease import lease
from .oauth import Grant, grant_of
from .sealing import Sealer

log = logging.getLogger("lark_trio.api")

#: The app may not refresh. That is no fault of the grant's, which works again once it may.
_REFRESH_IS_OFF = 20074
#: The pauses between tries to store tokens that cannot be had again.
_PAUSES = (0.1, 0.4, 1.5)
#: How long the mark of an ended grant stays, for a late replica to replace with its tokens.
_MARK_SECONDS = 86400
MAX_UNSAVED = 1000


@dataclass
class _Shared:
    """By all of a client's tenants."""

    #: Refreshes that the store has not taken yet, by name: what was there, and what replaces it.
    unsaved: dict[str, tuple[bytes | None, Grant]] = field(default_factory=dict)
    has_warned: bool = False


class _Stored(NamedTuple):
    sealed: bytes | None
    #: None if there is none, or if it was sealed with another key.
    grant: Grant | None


def _ttl(grant: Grant) -> float:
    return max(grant.ends_at - time.time(), 1) if grant.access_token else _MARK_SECONDS


async def _insist(write: Callable[..., Awaitable[None]], *args: object) -> None:
    for pause in _PAUSES:
        with suppress(InboxError):
            return await write(*args)
        await trio.sleep(pause)
    await write(*args)


class Grants:
    """Each call reads the store, so that it sees at once what another replica did."""

    def __init__(self, transport: Transport, shared: _Shared | None = None) -> None:
        self.transport = transport
        self.sealer = Sealer(transport)
        self._shared = shared or _Shared()
        self._unsaved = self._shared.unsaved

    def through(self, view: Transport) -> Grants:
        """Those of another tenant."""
        return Grants(view, self._shared)

    def name(self, purpose: str, open_id: str) -> str:
        """Of a user's value in the store."""
        tenant = self.transport.tenant_key
        if self.transport.store_app and not tenant:
            no_tenant()
        return f"grant/{purpose}/{tenant}/{open_id}"

    def lock(self, purpose: str, open_id: str) -> AbstractAsyncContextManager[None]:
        values, timing = self.transport.values, self.transport.settings.timing
        return lease(values, self.name(purpose, open_id), timing.lease)

    async def current(self, open_id: str, refused: str = "") -> Grant:
        """The user's grant, refreshed if it is due or its token was `refused`. It may be empty."""

        def is_stale(grant: Grant) -> bool:
            return bool(grant.access_token) and (grant.is_due or grant.access_token == refused)

        async def refresh() -> None:
            timing = self.transport.settings.timing
            with trio.move_on_after(2 * (timing.request_timeout + timing.lease)):
                async with self.lock("refreshing", open_id):
                    stored = await self._latest(open_id)
                    if stored.grant is not None and is_stale(stored.grant):
                        await self._refresh(open_id, stored.sealed, stored.grant)
                return
            raise NetworkError(f"another replica is taking too long to refresh {open_id}'s token")

        grant = (await self._latest(open_id)).grant or Grant()
        if is_stale(grant):
            name = self.name("user", open_id)
            try:
                await self.transport.session.fetch_once(name, lambda: True, refresh)
            except ApiError as error:
                if error.code != _REFRESH_IS_OFF:
                    raise
                self._warn_of_short_grants()
                return Grant()
            grant = (await self._latest(open_id)).grant or Grant()
        return grant

    async def accept(self, answer: Object, asked: frozenset[str], open_id: str | None) -> Object:
        """Store a new grant, if it is from `open_id` or that is None. Returns who it is from."""
        grant = grant_of(answer, asked)
        as_them = self.transport.acting_as(Fixed(f"Bearer {grant.access_token}", "user"))
        with about_the_user():
            user = await as_them.call("GET", "/authen/v1/user_info", safe=True)
        owner, home = as_text(user.get("open_id")), as_text(user.get("tenant_key"))
        tenant = self.transport.tenant_key
        if not owner or open_id not in (None, owner) or tenant not in ("", home):
            raise AuthorizationError(
                f"somebody other than {open_id or 'a user of this tenant'} used the link, so "
                "nothing was kept: ask again",
                reason="wrong_user",
            )
        theirs = self.through(self.transport.in_tenant(home)) if self.transport.store_app else self
        name = theirs.name("user", owner)
        sealed = await self.sealer.seal(name, msgspec.json.encode(grant))
        await _insist(self.transport.values.put, name, sealed, _ttl(grant))
        if not grant.refresh_token:
            self._warn_of_short_grants()
        if missing := asked - grant.scopes:
            raise AuthorizationError(
                f"{owner} did not grant {', '.join(sorted(missing))}", reason="denied"
            )
        return user

    async def forget(self, open_id: str) -> None:
        await self.transport.values.put(self.name("user", open_id), None)

    def _warn_of_short_grants(self) -> None:
        if not self._shared.has_warned:
            self._shared.has_warned = True
            log.warning(
                "users' grants cannot be refreshed, so each user is asked again when their token "
                "ends: in the console, add the user scope offline_access, switch on the refreshing "
                "of user tokens in the security settings, and publish a version"
            )

    async def _refresh(self, open_id: str, sealed: bytes | None, old: Grant) -> None:
        """Cancellation waits for this: once the request is out, its answer is the only copy."""
        timing = self.transport.settings.timing
        with trio.move_on_after(timing.request_timeout, shield=True) as asking:
            new = await self._exchange(open_id, old)
        if asking.cancelled_caught:
            raise NetworkError(f"the platform did not refresh {open_id}'s token in time")
        self._unsaved[self.name("user", open_id)] = sealed, new
        if len(self._unsaved) > MAX_UNSAVED:
            del self._unsaved[next(iter(self._unsaved))]
        with trio.move_on_after(timing.lease, shield=True):
            await _insist(self._save, open_id)

    async def _exchange(self, open_id: str, old: Grant) -> Grant:
        """A request whose answer is lost is repeated. If the first one ran, the grant has ended."""
        why = "it has no refresh token"
        if old.refresh_token:
            fields = {"grant_type": "refresh_token", "refresh_token": old.refresh_token}
            try:
                answer = await self.transport.login.token(fields, expected=["invalid_grant"])
            except ApiError as error:
                if verdict_of(error) is not Verdict.GRANT_ENDED:
                    raise
                answer = {"error": str(error)}
            if not answer.get("error"):
                return grant_of(answer, old.scopes)
            why = answer["error"]
        log.info("the grant of %s has ended (%s)", open_id, why)
        return Grant()

    async def _save(self, open_id: str) -> None:
        """It replaces only the grant that was refreshed, never a newer one or a forgotten one."""
        name = self.name("user", open_id)
        if (unsaved := self._unsaved.get(name)) is None:
            return
        expected, new = unsaved
        sealed = await self.sealer.seal(name, msgspec.json.encode(new))
        while not await self.transport.values.swap(name, expected, sealed, _ttl(new)):
            expected, found = await self._read(open_id)
            # A replica that tried the same refresh token after us took the grant for ended.
            if found is None or found.access_token:
                break
        if self._unsaved.get(name) is unsaved:
            del self._unsaved[name]

    async def _latest(self, open_id: str) -> _Stored:
        await self._save(open_id)
        return await self._read(open_id)

    async def _read(self, open_id: str) -> _Stored:
        name = self.name("user", open_id)
        sealed = await self.transport.values.get(name)
        plain = None if sealed is None else await self.sealer.open(name, sealed)
        return _Stored(sealed, None if plain is None else msgspec.json.decode(plain, type=Grant))
