"""The controls of `Platform` that concern credentials."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress

import trio

from .._base.json import as_list, as_object, as_text
from .._bot.routing.manifest import manifest_of
from .._bot.routing.router import Registry
from .._wire.envelope import CALLBACKS
from .._wire.needs import Needs
from ._bot_message import BotMessage
from ._chat import Chat
from ._elements import buttons_of
from ._gateway import Delivery, Gateway
from ._http import Service
from ._logins import Bearer
from ._rooms import State
from ._world import TIMEOUT, World, on_trio


def _links_of(card: BotMessage) -> list[str]:
    buttons = buttons_of(card.content).values()
    behaviors = (as_object(b) for button in buttons for b in as_list(button.get("behaviors")))
    return [url for behavior in behaviors if (url := as_text(behavior.get("default_url")))]


class AccountControls:
    app_id: str
    app_secret: str
    _service: Service
    _world: World
    _state: State
    _gateway: Gateway
    _nursery: trio.Nursery
    _delivery: Callable[..., Delivery]

    def expire_tokens(self) -> None:
        """End every access token: the apps', the tenants' and the users'."""
        self._service.logins.tokens.clear()

    def rotate_secret(self, *, app_id: str | None = None) -> str:
        """Give the app a new secret, and return it. Tokens and links go on working."""
        secret = self._service.logins.secrets[app_id or self.app_id] = secrets.token_hex(16)
        if app_id in (None, self.app_id):
            self.app_secret = secret
        return secret

    # Apps

    @on_trio
    async def create_app(self, link: str, *, allow: bool = True, lark: bool = False) -> str:
        """A user opens a QR code's `link`, and creates the app that it asks for. Returns its id.

        With ``allow=False`` they decline, and the id is empty. With `lark`, their tenant is Lark's.
        """
        return self._service.console.visit(link, allow, "lark" if lark else "feishu")

    def publish(
        self,
        *scopes: str | Registry,
        user_scopes: Iterable[str] = (),
        events: Iterable[str] = (),
        app_id: str | None = None,
    ) -> None:
        """Give the app these scopes, events and callbacks, and no others.

        A client or a router among `scopes` stands for its manifest. From then on, a call that
        needs any other scope is refused.
        """
        users, types = (frozenset([n] if isinstance(n, str) else n) for n in (user_scopes, events))
        names = frozenset(each for each in scopes if isinstance(each, str))
        app = Needs(names, users, types - CALLBACKS, types & CALLBACKS)
        for each in scopes:
            if isinstance(each, Registry):
                app |= manifest_of(each)
            elif not isinstance(each, str):
                raise TypeError(
                    f"publish takes scopes, clients and routers, not a {type(each).__name__}: "
                    "unpack a list with *"
                )
        self._service.console.published[app_id or self.app_id] = app

    # Users

    @on_trio
    async def authorize(
        self,
        user: Chat,
        link: BotMessage | str | None = None,
        *,
        only: Iterable[str] = (),
        allow: bool = True,
        timeout: float = TIMEOUT,
    ) -> str:
        """`user` opens a card's link or a URL, and grants what it asks, or `only` those scopes.

        With no `link`, it waits for such a card in their direct chat. For the code flow, it returns
        the URL that the browser is sent back to.
        """
        oauth, tenant = self._service.oauth, user._room.tenant

        def open_link() -> str | None:
            room = self._state.direct_room(user.open_id, tenant)
            cards = [link] if isinstance(link, BotMessage) else room.from_bot if room else ()
            return next(
                (u for c in reversed(cards) for u in _links_of(c) if oauth.is_open(u)), None
            )

        if link is None:
            link = await self._world.until(open_link, timeout, "no request for authorization came")
        url = link if isinstance(link, str) else open_link() or ""
        scopes = [only] if isinstance(only, str) else list(only)
        return oauth.visit(url, tenant, user.open_id, scopes if allow else None)

    @on_trio
    async def revoke(self, user: Chat, *, app_id: str | None = None) -> None:
        """`user` takes back all that they have granted."""
        self._service.oauth.revoke(self._bearer(user, app_id))

    @on_trio
    async def user_token(self, user: Chat, *, app_id: str | None = None) -> str:
        """An access token of `user`'s, as if from a login elsewhere."""
        return self._service.logins.issue(self._bearer(user, app_id))

    # Store apps

    @on_trio
    async def push_ticket(self, *, app_id: str | None = None) -> Delivery:
        """Send a new ``app_ticket``, as the platform does each hour. The last stops working."""
        self._service.logins.tickets.pop(app_id or self.app_id, None)
        return await self._send_ticket(app_id or self.app_id)

    @on_trio
    async def uninstall(self, tenant: str, *, app_id: str | None = None) -> None:
        """A tenant removes the app: its tokens end, and it gets no more."""
        logins, gone = self._service.logins, (app_id or self.app_id, tenant)
        logins.uninstalled.add(gone)
        logins.end(lambda bearer: bearer[:2] == gone)

    # Inside

    def _bearer(self, user: Chat, app_id: str | None) -> Bearer:
        return Bearer(app_id or self.app_id, user._room.tenant, user.open_id)

    async def _send_ticket(self, app_id: str) -> Delivery:
        body = {"app_ticket": self._service.logins.ticket(app_id)}
        return await self._delivery(app_id, "app_ticket", body, schema=1, tenant="")._send(1)

    def _resend_ticket(self, app_id: str) -> None:
        """A client asks as it starts, a moment before it can take the answer."""
        gateway = self._gateway

        async def send() -> None:
            with suppress(TimeoutError):
                await self._world.until(
                    lambda: app_id in gateway.webhooks or gateway.live(app_id), TIMEOUT, ""
                )
                await self._send_ticket(app_id)

        self._nursery.start_soon(send)
