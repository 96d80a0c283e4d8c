"""The embedded platform's HTTP side: logins, tokens, limits, routing and injected faults."""

from __future__ import annotations

import inspect
import math
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import trio

from .._base.json import Object, as_text, load_object
from .._net.server import Reply, Request
from .._wire.endpoint import DISCOVERY_PATH
from ._cardkit import CardKit
from ._comments import Comments
from ._directory import Directory
from ._gateway import Gateway
from ._history import History
from ._messaging import Messaging
from ._rooms import BOT_NAME, BOT_OPEN_ID, Room, State
from ._routes import Routes
from ._rules import Call, Rates, Refusal, json_reply
from ._world import KEPT, keep

TOKEN_SECONDS = 7200
_TOKEN_PATH = "/open-apis/auth/v3/tenant_access_token/internal"
_APP_TOKEN_PATH = "/open-apis/auth/v3/app_access_token/internal"
_OAUTH_PATH = "/oauth/v3/token"
_LOGINS = (DISCOVERY_PATH, _TOKEN_PATH, _APP_TOKEN_PATH, _OAUTH_PATH)


@dataclass
class Fault:
    path: str
    times: float
    #: None hangs up instead.
    reply: Reply | None
    after: bool


class Service:
    def __init__(
        self, gateway: Gateway, state: State, direct_room: Callable[[str], Room | None]
    ) -> None:
        self.secrets: dict[str, str] = {}
        self.gateway_base = ""
        self.requests: deque[Request] = deque(maxlen=KEPT)
        self.faults: list[Fault] = []
        #: Each token's app and end.
        self.tokens: dict[str, tuple[str, float]] = {}
        self._newest: dict[str, str] = {}
        self.own_routes = Routes(state.world)
        self._gateway = gateway
        self._world = state.world
        self._rates = rates = Rates()
        cardkit = CardKit(state.world, rates)
        im = Messaging(state, rates, cardkit, direct_room)
        directory, history, comments = Directory(state), History(state), Comments(state)
        routes: dict[str, Callable[[Call], Any]] = {
            "GET /bot/v3/info": self._bot,
            "GET /contact/v3/users/*": directory.user,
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
            "POST /cardkit/v1/cards/id_convert": im.card_of,
            "PUT /cardkit/v1/cards/*": cardkit.replace,
            "PUT /cardkit/v1/cards/*/elements/*/content": cardkit.write,
            "PATCH /cardkit/v1/cards/*/settings": cardkit.settings,
        }
        self._routes = [
            (re.compile(route.replace(" ", " /open-apis").replace("*", "([^/]+)")), endpoint)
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
                body = {"code": refusal.code, "msg": refusal.msg, "error": {"log_id": log_id}}
                reply = json_reply(body, refusal.status, {"x-tt-logid": log_id, **refusal.headers})
        self._world.changed()
        return reply if fault is None else fault.reply

    async def _route(self, request: Request) -> Reply:
        path = request.path.removesuffix("/")
        if own := self.own_routes.find(request.method, path):
            if not path.startswith("/open-apis/auth/"):
                self._authenticate(request)
            return await self.own_routes.answer(request, *own)
        if request.method == "POST" and path in _LOGINS:
            return json_reply(self._log_in(path, load_object(request.body) or {}))
        for pattern, endpoint in self._routes:
            if found := pattern.fullmatch(f"{request.method} {path}"):
                app_id = self._authenticate(request)
                for limit, window in ((50, 1), (1000, 60)):
                    if wait := self._rates.wait((app_id, pattern, window), limit, window):
                        raise Refusal(
                            99991400,
                            "request trigger frequency limit",
                            429,
                            x_ogw_ratelimit_limit=str(limit),
                            x_ogw_ratelimit_reset=str(math.ceil(wait)),
                        )
                result = endpoint(Call(request, app_id, tuple(map(unquote, found.groups()))))
                result = await result if inspect.isawaitable(result) else result
                if isinstance(result, Reply):
                    return result
                return json_reply({"code": 0, "msg": "success", "data": result})
        route = f'"{request.method}", "{path.removeprefix("/open-apis")}"'
        advice = f"the embedded platform has no such endpoint: add platform.route({route}, handler)"
        return json_reply({"msg": advice}, 404)

    def _log_in(self, path: str, body: Object) -> Object:
        """Any assertion will do: nothing here can check a signature."""
        app_id = as_text(body.get("AppID") or body.get("app_id") or body.get("client_id"))
        secret = body.get("AppSecret") or body.get("app_secret")
        asserted = body.get("ClientAssertion") or body.get("client_assertion")
        if app_id not in self.secrets or not (asserted or secret == self.secrets[app_id]):
            raise Refusal(1000040345 if path == DISCOVERY_PATH else 10014, "bad credentials", 200)
        if path == DISCOVERY_PATH:
            url = self.gateway_base + self._gateway.issue_resource(app_id)
            data = {"URL": url, "ClientConfig": self._gateway.client_config}
            return {"code": 0, "msg": "", "data": data}
        now, token = trio.current_time(), self._newest.get(app_id, "")
        if self.tokens.get(token, ("", now))[1] - now < 1800:
            token = self._newest[app_id] = self._world.new_id("t")
            keep(self.tokens, token, (app_id, now + TOKEN_SECONDS))
        left = round(self.tokens[token][1] - now)
        if path == _OAUTH_PATH:
            return {"code": 0, "access_token": token, "expires_in": left}
        # A custom app has one tenant, and one token serves as both.
        also = {"app_access_token": token} if path == _APP_TOKEN_PATH else {}
        return {"code": 0, "msg": "ok", "tenant_access_token": token, "expire": left, **also}

    def _authenticate(self, request: Request) -> str:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        app_id, end = self.tokens.get(token, ("", -math.inf))
        if trio.current_time() >= end:
            raise Refusal(99991663 if token else 99991661, "invalid access token")
        return app_id

    def _bot(self, call: Call) -> Reply:
        bot = {"open_id": BOT_OPEN_ID, "app_name": BOT_NAME, "avatar_url": "", "activate_status": 2}
        return json_reply({"code": 0, "msg": "ok", "bot": bot})
