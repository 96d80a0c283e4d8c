"""The embedded platform's apps: how one is created by QR code, and what it is set up with."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import trio

from .._base.json import Object
from .._net.server import Reply, Request
from .._wire.needs import Needs
from .._wire.registration import needs_in
from ._logins import Logins
from ._oauth import INTERVAL, LINK_SECONDS
from ._rules import Call, Refusal, json_reply, require
from ._world import keep

_PAGE = "/page/launcher"
_SELF_MANAGE = "application:application:self_manage"
_VERSION = "oav_1"


@dataclass
class _Offer:
    ends_at: float
    is_answered: bool = False
    app_id: str = ""
    brand: str = "feishu"
    #: Whether a poll has told of a Lark tenant, whose credentials come only with the next.
    has_moved: bool = False


def _error(name: str, **more: object) -> Reply:
    return json_reply({"error": name, "error_description": name.replace("_", " "), **more}, 400)


class Console:
    """It keeps and reports an app's scopes and subscriptions."""

    def __init__(self, logins: Logins) -> None:
        self.published: dict[str, Needs] = {}
        self._logins = logins
        self._by_user_code: dict[str, _Offer] = {}
        self._by_device_code: dict[str, _Offer] = {}

    def require_subscription(self, app_id: str, event_type: str) -> None:
        """The live service would stay silent, which tells a test nothing."""
        app = self.published.get(app_id)
        if app and event_type not in {"app_ticket", *app.events, *app.callbacks}:
            raise PermissionError(
                f"the app was published without {event_type!r}, so it would not get this: name it "
                "in the events=[...] of client.require or of platform.publish"
            )

    # Creating an app

    def visit(self, link: str, allow: bool, brand: str) -> str:
        query = dict(parse_qsl(urlsplit(link).query))
        offer = self._by_user_code.get(query.get("user_code", ""))
        if offer is None or offer.is_answered or trio.current_time() >= offer.ends_at:
            raise LookupError("that is no open offer to create an app: it is used or too old")
        needs = needs_in(query["addons"]) if "addons" in query else Needs()
        offer.is_answered = True
        if allow:
            offer.app_id, offer.brand = f"cli_{secrets.token_hex(8)}", brand
            keep(self._logins.secrets, offer.app_id, secrets.token_hex(16))
            keep(self.published, offer.app_id, needs)
        return offer.app_id

    def register(self, request: Request, base: str) -> Reply:
        match dict(parse_qsl(request.body.decode("latin-1"))):
            case {"action": "init"}:
                return json_reply({"supported_auth_methods": ["client_secret"]})
            case {"action": "begin", "archetype": "PersonalAgent", "auth_method": "client_secret"}:
                return self._begin(base)
            case {"action": "poll", "device_code": code}:
                return self._poll(code)
        return _error("invalid_request")

    def _begin(self, base: str) -> Reply:
        offer = _Offer(trio.current_time() + LINK_SECONDS)
        keep(self._by_user_code, user_code := secrets.token_hex(4), offer)
        keep(self._by_device_code, device_code := secrets.token_hex(16), offer)
        link = f"{base}{_PAGE}?user_code={user_code}"
        codes = {"device_code": device_code, "verification_uri_complete": link}
        return json_reply({**codes, "expires_in": LINK_SECONDS, "interval": INTERVAL})

    def _poll(self, code: str) -> Reply:
        if (offer := self._by_device_code.get(code)) is None:
            return _error("invalid_grant")
        if trio.current_time() >= offer.ends_at:
            return _error("expired_token")
        if not offer.app_id:
            return _error("access_denied" if offer.is_answered else "authorization_pending")
        user = {"open_id": "ou_owner", "tenant_brand": offer.brand}
        if offer.brand == "lark" and not offer.has_moved:
            offer.has_moved = True
            return _error("authorization_pending", user_info=user)
        del self._by_device_code[code]
        secret = self._logins.secrets[offer.app_id]
        return json_reply({"client_id": offer.app_id, "client_secret": secret, "user_info": user})

    # /application/v6

    def scopes(self, call: Call) -> Object:
        app = self._published(call)
        kinds = {"tenant": app.scopes, "user": app.user_scopes}
        return {
            "scopes": [
                {"scope_name": name, "grant_status": 1, "scope_type": kind}
                for kind, names in kinds.items()
                for name in sorted(names)
            ]
        }

    def application(self, call: Call) -> Object:
        callbacks = {"subscribed_callbacks": sorted(self._managed(call).callbacks)}
        app = {"app_id": call.app_id, "online_version_id": _VERSION, "callback_info": callbacks}
        return {"app": app}

    def version(self, call: Call) -> Object:
        events = [{"event_type": kind} for kind in sorted(self._managed(call).events)]
        require(call.ids[1] == _VERSION, 211002, "no such version")
        return {"app_version": {"app_id": call.app_id, "event_infos": events}}

    def _published(self, call: Call) -> Needs:
        if call.app_id not in self.published:
            raise Refusal(212100, "the embedded platform tells this after platform.publish(...)")
        return self.published[call.app_id]

    def _managed(self, call: Call) -> Needs:
        app = self._published(call)
        is_own = call.ids[0] in ("me", call.app_id)
        require(is_own and _SELF_MANAGE in app.scopes, 99991672, f"needs {_SELF_MANAGE}")
        require(call.request.query.get("lang"), 99992402, "lang is required")
        return app
