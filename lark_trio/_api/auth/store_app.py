"""A store app's chain of proofs: its ticket gets the app's token, and that gets each tenant's."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

import msgspec
import trio

from ..._base.errors import ApiError, ConfigError, LoginError, NetworkError, reworded
from ..._base.settings import Settings
from ..._base.tasks import pauses
from ..._base.values import Values
from ..._wire.tenancy import Ticket
from .. import answers
from ..session import Session
from .login import Login, token_in
from .tokens import Expiring

#: A new one comes each hour, so this is only for an app that has been down.
TICKET_SECONDS = 12 * 3600
FIRST_PAUSE = 0.02
LONGEST_PAUSE = 0.5

_NAME = "ticket"
_BAD_TICKET = 10012
_NO_RESEND = 10016


def parse_tenant_key(typed: object) -> str:
    found = isinstance(typed, str) and re.fullmatch(r"[\w.:-]{1,100}", typed.strip(), re.ASCII)
    if not found:
        raise ValueError("name the tenant by its key, such as event.tenant_key")
    return found[0]


def no_tenant() -> NoReturn:
    raise ConfigError(
        "a store app acts in one tenant at a time, and this Api has none: use the `api` of an "
        "event from a tenant, or client.api.for_tenant(key)"
    )


class StoreApp:
    """It is also the credential of `client.api` itself, which has no tenant and so no token."""

    kind = "tenant"

    def __init__(
        self, settings: Settings, login: Login, values: Values, session: Callable[[], Session]
    ) -> None:
        self._settings = settings
        self._login = login
        self._values = values
        self._session = session
        self._app = Expiring(self._app_token)

    @property
    def is_valid(self) -> bool:
        return self._app.is_valid

    async def authorization(self, session: Session) -> NoReturn:
        no_tenant()

    def refused(self, authorization: str) -> bool:
        return False

    def take_renewal(self) -> None:
        return None

    async def keep(self, ticket: Ticket) -> None:
        """A ticket that comes late, or again, does not replace a newer one."""
        if not ticket.value or ticket.app_id not in ("", self._settings.app_id):
            return
        while True:
            old = await self._values.get(_NAME)
            if (kept := self._own(old)) and kept.sent >= ticket.sent:
                return
            if await self._values.swap(_NAME, old, msgspec.json.encode(ticket), TICKET_SECONDS):
                return

    async def check(self) -> None:
        """Try the credentials, and ask for a ticket if we lack a good one. It waits for none."""
        ticket = await self._ticket()
        if ticket is None or await self._redeem(ticket) is None:
            await self._ask_for_ticket()

    async def probe(self) -> None:
        """Raises unless the platform gives the app its token at this moment."""
        await self._app.renew_now(self._session())

    async def tenant_token(self, key: str) -> tuple[str, float]:
        """The docs have no code for a bad app token here, so any refusal gets a second try."""
        session = self._session()
        if renew := self._app.take_renewal():
            await renew(session)
        used = await self._app.authorization(session)
        try:
            return await self._exchange(used, key)
        except ApiError as error:
            if answers.may_pass(error) or (new := await self._app.renew_now(session)) == used:
                raise
        return await self._exchange(new, key)

    async def _exchange(self, authorization: str, key: str) -> tuple[str, float]:
        try:
            return await self._login.store_tenant_token(authorization.rpartition(" ")[2], key)
        except ApiError as error:
            if answers.may_pass(error) or answers.is_rate_limit(error):
                raise
            advice = f"check that the tenant {key} has the app installed and enabled"
            raise reworded(error, f"{error}; {advice}") from None

    async def _app_token(self) -> tuple[str, float]:
        old = await self._ticket()
        if old is not None and (token := await self._redeem(old)):
            return token
        await self._ask_for_ticket()
        if token := await self._redeem(await self._ticket_after(old)):
            return token
        raise NetworkError("the platform refused the app_ticket that it had just sent")

    async def _redeem(self, ticket: Ticket) -> tuple[str, float] | None:
        """The app's token, or None if the ticket is of no use any more."""
        try:
            answer = await self._login.by_secret("app_access_token", app_ticket=ticket.value)
        except ApiError as error:
            if error.code == _BAD_TICKET:
                return None
            raise
        return token_in(answer, "app_access_token", self._settings.domain)

    async def _ask_for_ticket(self) -> None:
        try:
            await self._login.by_secret("app_ticket/resend")
        except ApiError as error:
            if error.code != _NO_RESEND:
                raise
            advice = "check that it is a store app, and else leave out store_app=True"
            raise LoginError(f"{error}; {advice}", code=error.code) from None

    async def _ticket_after(self, old: Ticket | None) -> Ticket:
        """It may come to any replica, and a store has no way to wake us."""
        timeout = self._settings.timing.connect_timeout
        with trio.move_on_after(timeout):
            for pause in pauses(FIRST_PAUSE, LONGEST_PAUSE):
                if (ticket := await self._ticket()) is not None and ticket != old:
                    return ticket
                await trio.sleep(pause)
        raise NetworkError(
            f"asked for an app_ticket, and none came in {timeout:g} s: the app's request URL must "
            "lead to this client as it serves, or to one with the same inbox"
        )

    async def _ticket(self) -> Ticket | None:
        return self._own(await self._values.get(_NAME))

    def _own(self, stored: bytes | None) -> Ticket | None:
        ticket = msgspec.json.decode(stored, type=Ticket) if stored else None
        return ticket if ticket and ticket.app_id in ("", self._settings.app_id) else None
