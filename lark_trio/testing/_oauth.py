"""The embedded platform's accounts service: the device flow, the code flow and refresh."""

from __future__ import annotations

import base64
import hashlib
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

import trio

from .._base.json import Object, as_text, load_object
from .._net.server import Reply, Request
from .._wire.needs import Needs
from ._logins import TENANT, TOKEN_SECONDS, Bearer, Logins
from ._rules import json_reply
from ._world import keep

DEVICE_PAGE = "/oauth/v1/device/verify"
CODE_PAGE = "/open-apis/authen/v1/authorize"
#: How long a link or a code works. The interval is far shorter than a real one, for quick tests.
LINK_SECONDS = 300
INTERVAL = 0.1
REFRESH_SECONDS = 7 * 86400

_DEVICE = "urn:ietf:params:oauth:grant-type:device_code"
_ASSERTION = "urn:ietf:params:oauth:grant-type:jwt-bearer"


class _Error(Exception):
    """As OAuth names it, with the platform's code if we know one."""

    def __init__(self, name: str, code: int | None = None) -> None:
        body: Object = {"error": name, "error_description": name.replace("_", " ")}
        self.reply = json_reply(body | ({"code": code} if code else {}), 400)


@dataclass
class _Asked:
    """A link or a code."""

    app_id: str
    scopes: frozenset[str]
    ends_at: float
    #: Of the code flow: the query that the browser came with.
    query: dict[str, str] | None = None
    is_answered: bool = False
    granted_by: Bearer | None = None


class OAuth:
    def __init__(self, logins: Logins, published: Mapping[str, Needs]) -> None:
        #: All that each user has granted so far.
        self.scopes: dict[Bearer, frozenset[str]] = {}
        self._logins = logins
        self._published = published
        self._links: dict[str, _Asked] = {}
        self._device_codes: dict[str, _Asked] = {}
        self._codes: dict[str, _Asked] = {}
        #: Whose each refresh token is and when it ends, or the code that refuses it.
        self._refresh_tokens: dict[str, tuple[Bearer, float] | int] = {}

    # What a user does

    def is_open(self, link: str) -> bool:
        asked = self._behind(link)
        return asked is not None and not asked.is_answered and trio.current_time() < asked.ends_at

    def visit(self, link: str, tenant: str, user: str, only: Iterable[str] | None) -> str:
        """Grant `only` so much of what is asked, or decline for None. Returns the next URL."""
        url = urlsplit(link)
        query, asked = dict(parse_qsl(url.query)), self._behind(link)
        if url.path == CODE_PAGE:
            if query.get("response_type") != "code" or not query.get("redirect_uri"):
                raise ValueError("that link needs response_type=code and a redirect_uri")
            asked = self._asked(query.get("client_id", ""), query.get("scope", ""), query)
        elif asked is None or not self.is_open(link):
            raise LookupError("that is no open request for authorization: it is used or too old")
        app = self._published.get(asked.app_id)
        if app and (lacking := sorted(asked.scopes - app.user_scopes)):
            raise PermissionError(f"the app was published without the user scopes {lacking}")
        asked.is_answered = True
        if only is not None:
            asked.granted_by = Bearer(asked.app_id, tenant, user)
            granted = asked.scopes & {*only, "offline_access"} if only else asked.scopes
            self.grant(asked.granted_by, granted)
        if asked.query is None:
            return ""
        back = {"error": "access_denied"}
        if asked.granted_by:
            keep(self._codes, code := secrets.token_hex(16), asked)
            back = {"code": code}
        back |= {"state": query["state"]} if "state" in query else {}
        target = query["redirect_uri"]
        return f"{target}{'&' if '?' in target else '?'}{urlencode(back)}"

    def grant(self, user: Bearer, scopes: Iterable[str]) -> None:
        keep(self.scopes, user, self.scopes.get(user, frozenset()).union(scopes))

    def revoke(self, user: Bearer) -> None:
        self.scopes.pop(user, None)
        self._logins.end(lambda bearer: bearer == user)
        for token, state in self._refresh_tokens.items():
            if not isinstance(state, int) and state[0] == user:
                self._refresh_tokens[token] = 20064

    # Endpoints

    def begin(self, request: Request, base: str) -> Reply:
        try:
            app_id, fields = self._client(request)
        except _Error as error:
            return error.reply
        asked = self._asked(app_id, as_text(fields.get("scope")))
        keep(self._links, user_code := secrets.token_hex(4), asked)
        keep(self._device_codes, device_code := secrets.token_hex(16), asked)
        return json_reply(
            {
                "device_code": device_code,
                "user_code": user_code,
                "verification_uri": base + DEVICE_PAGE,
                "verification_uri_complete": f"{base}{DEVICE_PAGE}?user_code={user_code}",
                "expires_in": LINK_SECONDS,
                "interval": INTERVAL,
            }
        )

    def token(self, request: Request) -> Reply:
        try:
            app_id, fields = self._client(request)
            kind = as_text(fields.get("grant_type"))
            if kind == _ASSERTION:
                token, left = self._logins.current(Bearer(app_id, TENANT))
                return json_reply({"code": 0, "access_token": token, "expires_in": left})
            if fields.get("client_assertion") and fields.get("code_verifier"):  # by users' reports
                raise _Error("invalid_grant", 20049)
            redeem = {
                _DEVICE: self._by_device,
                "authorization_code": self._by_code,
                "refresh_token": self._by_refresh,
            }.get(kind)
            if redeem is None:
                raise _Error("unsupported_grant_type", 20036)
            return json_reply(self._tokens(redeem(app_id, fields)))
        except _Error as error:
            return error.reply

    # Inside

    def _client(self, request: Request) -> tuple[str, Object]:
        """The app that has proved itself, and the fields of its JSON or form."""
        fields = load_object(request.body) or dict(parse_qsl(request.body.decode("latin-1")))
        app_id, secret = as_text(fields.get("client_id")), fields.get("client_secret")
        scheme, _, basic = request.headers.get("authorization", "").partition(" ")
        if scheme == "Basic":
            with suppress(ValueError):
                app_id, secret = base64.b64decode(basic).decode().split(":", 1)
        if not self._logins.knows(app_id, secret, fields.get("client_assertion")):
            raise _Error("invalid_client", 20002)
        return app_id, fields

    def _asked(self, app_id: str, scope: str, query: dict[str, str] | None = None) -> _Asked:
        return _Asked(app_id, frozenset(scope.split()), trio.current_time() + LINK_SECONDS, query)

    def _behind(self, link: str) -> _Asked | None:
        return self._links.get(dict(parse_qsl(urlsplit(link).query)).get("user_code", ""))

    def _by_device(self, app_id: str, fields: Object) -> Bearer:
        asked = self._device_codes.get(code := as_text(fields.get("device_code")))
        if asked is None or asked.app_id != app_id:
            raise _Error("invalid_grant")
        if trio.current_time() >= asked.ends_at:
            raise _Error("expired_token")
        if asked.granted_by is None:
            raise _Error("access_denied" if asked.is_answered else "authorization_pending")
        del self._device_codes[code]
        return asked.granted_by

    def _by_code(self, app_id: str, fields: Object) -> Bearer:
        asked = self._codes.pop(as_text(fields.get("code")), None)
        if not (asked and asked.query and asked.granted_by and asked.app_id == app_id):
            raise _Error("invalid_grant", 20003)
        if trio.current_time() >= asked.ends_at:
            raise _Error("invalid_grant", 20004)
        if fields.get("redirect_uri") != asked.query["redirect_uri"]:
            raise _Error("invalid_grant", 20071)
        proof = as_text(fields.get("code_verifier"))
        if asked.query.get("code_challenge_method") == "S256":
            digest = hashlib.sha256(proof.encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if proof != asked.query.get("code_challenge", ""):
            raise _Error("invalid_grant", 20049)
        return asked.granted_by

    def _by_refresh(self, app_id: str, fields: Object) -> Bearer:
        state = self._refresh_tokens.get(token := as_text(fields.get("refresh_token")), 20026)
        if isinstance(state, int):
            raise _Error("invalid_grant", state)
        if state[0].app_id != app_id:
            raise _Error("invalid_grant", 20024)
        if trio.current_time() >= state[1]:
            raise _Error("invalid_grant", 20037)
        self._refresh_tokens[token] = 20073
        return state[0]

    def _tokens(self, user: Bearer) -> Object:
        if (scopes := self.scopes.get(user)) is None:  # revoked since they granted it
            raise _Error("invalid_grant")
        answer: Object = {
            "code": 0,
            "token_type": "Bearer",
            "access_token": self._logins.issue(user),
            "expires_in": TOKEN_SECONDS,
            "scope": " ".join(sorted(scopes)),
        }
        if "offline_access" in scopes:
            token = f"ur-{secrets.token_hex(16)}"
            keep(self._refresh_tokens, token, (user, trio.current_time() + REFRESH_SECONDS))
            answer |= {"refresh_token": token, "refresh_token_expires_in": REFRESH_SECONDS}
        return answer
