"""The embedded platform's tokens, and the logins in which an app gets its own."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import NamedTuple

import trio

from .._base.json import Object, as_text
from .._net.server import Request
from ._rules import Refusal
from ._world import keep

TOKEN_SECONDS = 7200
#: A custom app's only tenant, and that of whatever a test names no other for.
TENANT = "t1"


class Bearer(NamedTuple):
    """Whom a token stands for."""

    app_id: str
    #: Empty for a store app's own token.
    tenant: str
    #: An open id, for a user's token.
    user: str = ""


class Logins:
    """Any app may log in as either kind."""

    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}
        #: Whose each access token is, and when it ends.
        self.tokens: dict[str, tuple[Bearer, float]] = {}
        self.tickets: dict[str, str] = {}
        self.uninstalled: set[tuple[str, str]] = set()
        #: Sends an app its ticket.
        self.resend: Callable[[str], None] = lambda app_id: None
        self._users_prefix = f"u-{secrets.token_hex(4)}"
        self._newest: dict[Bearer, str] = {}

    def issue(self, bearer: Bearer) -> str:
        token = (self._users_prefix if bearer.user else "t-") + secrets.token_hex(16)
        keep(self.tokens, token, (bearer, trio.current_time() + TOKEN_SECONDS))
        return token

    def end(self, is_theirs: Callable[[Bearer], bool]) -> None:
        self.tokens = {token: its for token, its in self.tokens.items() if not is_theirs(its[0])}

    def authenticate(self, request: Request) -> Bearer:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        bearer = self._bearer(token)
        if bearer is None or not bearer.tenant:
            is_users = token.startswith(self._users_prefix)
            code = 99991668 if is_users else 99991663 if token else 99991661
            raise Refusal(code, "invalid access token")
        return bearer

    def knows(self, app_id: str, secret: object, assertion: object = None) -> bool:
        """Any assertion will do: nothing here can check a signature."""
        return app_id in self.secrets and bool(assertion or secret == self.secrets[app_id])

    def current(self, bearer: Bearer) -> tuple[str, int]:
        """A token and its seconds left. It is the same one until its last half hour."""
        now, token = trio.current_time(), self._newest.get(bearer, "")
        if self.tokens.get(token, (bearer, now))[1] - now < 1800:
            token = keep(self._newest, bearer, self.issue(bearer))
        return token, round(self.tokens[token][1] - now)

    def ticket(self, app_id: str) -> str:
        return self.tickets.setdefault(app_id, secrets.token_hex(16))

    # Endpoints, each from the request's body to the answer's

    def tenant_token(self, body: Object) -> Object:
        return self._answer(Bearer(self._app(body), TENANT), "tenant_access_token")

    def app_token(self, body: Object) -> Object:
        """A custom app has one tenant, and one token serves as both."""
        bearer = Bearer(self._app(body), TENANT)
        return self._answer(bearer, "tenant_access_token", "app_access_token")

    def resend_ticket(self, body: Object) -> Object:
        self.resend(self._app(body))
        return {"code": 0, "msg": "ok"}

    def store_app_token(self, body: Object) -> Object:
        app_id = self._app(body)
        if body.get("app_ticket") != self.ticket(app_id):
            raise Refusal(10012, "the app_ticket is not the newest", 200)
        return self._answer(Bearer(app_id, ""), "app_access_token")

    def store_tenant_token(self, body: Object) -> Object:
        app = self._bearer(as_text(body.get("app_access_token")))
        tenant = as_text(body.get("tenant_key"))
        if app is None or app.tenant:
            raise Refusal(99991664, "invalid app token")
        if not tenant or (app.app_id, tenant) in self.uninstalled:
            raise Refusal(10013, "the tenant does not have the app", 200)
        return self._answer(Bearer(app.app_id, tenant), "tenant_access_token")

    def _app(self, body: Object) -> str:
        app_id = as_text(body.get("app_id"))
        if not self.knows(app_id, body.get("app_secret")):
            raise Refusal(10014, "bad credentials", 200)
        return app_id

    def _answer(self, bearer: Bearer, *names: str) -> Object:
        token, left = self.current(bearer)
        return {"code": 0, "msg": "ok", "expire": left, **dict.fromkeys(names, token)}

    def _bearer(self, token: str) -> Bearer | None:
        found = self.tokens.get(token)
        return found[0] if found and trio.current_time() < found[1] else None
