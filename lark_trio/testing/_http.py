"""The embedded platform's HTTP side: limits, routing and injected faults."""

from __future__ import annotations

import inspect
import math
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from .._base.json import Object, as_text, load_object
from .._net.server import Reply, Request
from .._wire import registration
from .._wire.endpoint import DISCOVERY_PATH
from ._cardkit import CardKit
from ._comments import Comments
from ._console import Console
from ._custom_bots import HOOK_PATH, CustomBots
from ._directory import Directory
from ._everyday import Everyday
from ._gateway import Gateway
from ._history import History
from ._logins import Bearer, Logins
from ._messaging import Messaging
from ._oauth import OAuth
from ._rooms import BOT_NAME, BOT_OPEN_ID, State
from ._routes import Routes
from ._rules import Call, Rates, Refusal, json_reply, require
from ._scopes import Scopes
from ._world import KEPT

_TOKEN_PATHS = ("/oauth/v3/token", "/open-apis/authen/v2/oauth/token")
_DEVICE_PATH = "/oauth/v1/device_authorization"
_BOTS_ONLY = "user access token not support"


@dataclass
class Fault:
    path: str
    times: float
    #: None hangs up instead.
    reply: Reply | None
    after: bool


class Service:
    def __init__(self, gateway: Gateway, state: State) -> None:
        self.base = self.gateway_base = ""
        self.requests: deque[Request] = deque(maxlen=KEPT)
        self.faults: list[Fault] = []
        self.logins = logins = Logins()
        self.console = console = Console(logins)
        self.oauth = OAuth(logins, console.published)
        self._scopes = Scopes(console.published, self.oauth.scopes, state)
        self._app_logins = {
            DISCOVERY_PATH: self._discover,
            "/open-apis/auth/v3/tenant_access_token/internal": logins.tenant_token,
            "/open-apis/auth/v3/app_access_token/internal": logins.app_token,
            "/open-apis/auth/v3/app_ticket/resend": logins.resend_ticket,
            "/open-apis/auth/v3/app_access_token": logins.store_app_token,
            "/open-apis/auth/v3/tenant_access_token": logins.store_tenant_token,
        }
        self._state = state
        self.own_routes = Routes(state.world)
        self._gateway = gateway
        self._world = state.world
        self._rates = rates = Rates()
        cardkit = CardKit(state.world, rates)
        im = Messaging(state, rates, cardkit)
        directory, history, comments = Directory(state), History(state), Comments(state)
        self.everyday = everyday = Everyday(state, directory)
        self.custom_bots = CustomBots(rates)
        routes: dict[str, Callable[[Call], Any]] = {
            "GET /bot/v3/info": self._bot,
            "GET /application/v6/scopes": console.scopes,
            "GET /application/v6/applications/*": console.application,
            "GET /application/v6/applications/*/app_versions/*": console.version,
            "GET /authen/v1/user_info": self._user_info,
            "GET /contact/v3/users/*": directory.user,
            "POST /contact/v3/users/batch_get_id": directory.find,
            "POST /im/v1/chats": everyday.create_chat,
            "GET /im/v1/chats": directory.chats,
            "POST /im/v1/chats/*/members": everyday.add_members,
            "POST /im/v1/pins": everyday.pin,
            "PATCH /im/v1/messages/*/urgent_app": everyday.buzz,
            "POST /im/v1/messages/*/forward": im.forward,
            "POST /ephemeral/v1/send": everyday.whisper,
            "GET /im/v1/chats/*": directory.chat,
            "GET /im/v1/chats/*/members": history.members,
            "POST /im/v1/messages": im.send,
            "GET /im/v1/messages": history.messages,
            "POST /im/v1/messages/*/reply": im.reply,
            "PUT /im/v1/messages/*": im.edit,
            "PATCH /im/v1/messages/*": im.patch,
            "DELETE /im/v1/messages/*": im.recall,
            "GET /im/v1/messages/*": history.get,
            "POST /im/v1/messages/*/reactions": im.react,
            "DELETE /im/v1/messages/*/reactions/*": im.unreact,
            "GET /im/v1/messages/*/resources/*": im.download,
            "POST /im/v1/images": im.upload_image,
            "POST /im/v1/files": im.upload_file,
            "POST /drive/v1/files/*/comments": comments.create,
            "POST /drive/v1/files/*/comments/batch_query": comments.batch_query,
            "GET /drive/v1/files/*/comments/*/replies": comments.replies,
            "POST /drive/v1/files/*/comments/*/replies": comments.reply,
            "POST /interactive/v1/card/update": im.update_after_click,
            "POST /cardkit/v1/cards": cardkit.create,
            "PUT /cardkit/v1/cards/*": cardkit.replace,
            "PUT /cardkit/v1/cards/*/elements/*/content": cardkit.write,
            "PATCH /cardkit/v1/cards/*/settings": cardkit.settings,
        }
        self._routes = [
            (re.compile(route.replace(" ", " /open-apis").replace("*", "([^/]+)")), route, endpoint)
            for route, endpoint in routes.items()
        ]

    async def respond(self, request: Request) -> Reply | None:
        self.requests.append(request)
        fault = next((f for f in self.faults if f.times > 0 and f.path in request.path), None)
        if fault is not None:
            fault.times -= 1
        reply = None
        if fault is None or fault.after:
            try:
                reply = await self._route(request)
            except Refusal as refusal:
                log_id = self._world.new_id("log")
                detail = {"log_id": log_id, **refusal.detail}
                body = {"code": refusal.code, "msg": refusal.msg, "error": detail}
                reply = json_reply(body, refusal.status, {"x-tt-logid": log_id, **refusal.headers})
        self._world.changed()
        return reply if fault is None else fault.reply

    async def _route(self, request: Request) -> Reply:
        path = request.path.removesuffix("/")
        if request.method == "POST" and path.startswith(HOOK_PATH):
            return self.custom_bots.post(path.removeprefix(HOOK_PATH), request.body)
        if own := self.own_routes.find(request.method, path):
            is_login = path.startswith("/open-apis/auth/") or path in _TOKEN_PATHS
            bearer = Bearer("", "") if is_login else self.logins.authenticate(request)
            return await self.own_routes.answer(request, *own, bearer)
        if request.method == "POST" and (reply := self._log_in(path, request)):
            return reply
        for pattern, route, endpoint in self._routes:
            if found := pattern.fullmatch(f"{request.method} {path}"):
                app_id, tenant, user = self.logins.authenticate(request)
                for limit, window in ((50, 1), (1000, 60)):
                    if wait := self._rates.wait((app_id, tenant, pattern, window), limit, window):
                        raise Refusal(
                            99991400,
                            "request trigger frequency limit",
                            429,
                            x_ogw_ratelimit_limit=str(limit),
                            x_ogw_ratelimit_reset=str(math.ceil(wait)),
                        )
                call = Call(request, app_id, tenant, user, tuple(map(unquote, found.groups())))
                self._check_reach(call)
                self._scopes.check(route, call)
                result = endpoint(call)
                result = await result if inspect.isawaitable(result) else result
                if isinstance(result, Reply):
                    return result
                return json_reply({"code": 0, "msg": "success", "data": result})
        route = f'"{request.method}", "{path.removeprefix("/open-apis")}"'
        advice = f"the embedded platform has no such endpoint: add platform.route({route}, handler)"
        return json_reply({"msg": advice}, 404)

    def _log_in(self, path: str, request: Request) -> Reply | None:
        if path in self._app_logins:
            return json_reply(self._app_logins[path](load_object(request.body) or {}))
        if path == registration.PATH:
            return self.console.register(request, self.base)
        if path == _DEVICE_PATH:
            return self.oauth.begin(request, self.base)
        return self.oauth.token(request) if path in _TOKEN_PATHS else None

    def _discover(self, body: Object) -> Object:
        app_id = as_text(body.get("AppID"))
        if not self.logins.knows(app_id, body.get("AppSecret"), body.get("ClientAssertion")):
            raise Refusal(1000040345, "bad credentials", 200)
        url = self.gateway_base + self._gateway.issue_resource(app_id)
        data = {"URL": url, "ClientConfig": self._gateway.client_config}
        return {"code": 0, "msg": "", "data": data}

    def _check_reach(self, call: Call) -> None:
        """A token reaches its own tenant's chats and messages. A user's only reads."""
        require(not call.user or call.request.method == "GET", 99991668, _BOTS_ONLY)
        to, within = call.body.get("receive_id"), call.request.query.get("container_id")
        named = (as_text(call.body.get(field)) for field in ("chat_id", "message_id"))
        for id in (*call.ids, as_text(to), as_text(within), *named):
            posted = self._state.messages.get(id)
            room = posted.chat if posted else self._state.rooms.get(id)
            require(not room or room.tenant == call.tenant, 10034, "the chat is another tenant's")

    def _user_info(self, call: Call) -> Object:
        require(call.user, 20005, "needs a user's token")
        name = self._state.names.get(call.user, "")
        return {"open_id": call.user, "name": name, "tenant_key": call.tenant}

    def _bot(self, call: Call) -> Reply:
        require(not call.user, 99991668, _BOTS_ONLY)
        bot = {"open_id": BOT_OPEN_ID, "app_name": BOT_NAME, "avatar_url": "", "activate_status": 2}
        return json_reply({"code": 0, "msg": "ok", "bot": bot})
