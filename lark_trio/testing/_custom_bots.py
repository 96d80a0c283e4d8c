"""The embedded platform's custom bots. This shares no code with the client, so as to referee it."""

from __future__ import annotations

import base64
import hashlib
import hmac
import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from .._base.json import Object, as_object, as_text, dump, load_object
from .._net.server import Reply
from ._card_rules import check_card, check_post
from ._elements import walk
from ._rooms import BOT_OPEN_ID, Room
from ._rules import Rates, Refusal, json_reply, require
from ._world import keep

HOOK_PATH = "/open-apis/bot/v2/hook/"


class _Bot(NamedTuple):
    room: Room
    secret: str
    keywords: Sequence[str]


def _is_signed(body: Object, secret: str) -> bool:
    timestamp = str(body.get("timestamp"))
    mac = hmac.new(f"{timestamp}\n{secret}".encode(), digestmod=hashlib.sha256)
    is_recent = timestamp.isdecimal() and abs(time.time() - int(timestamp)) <= 3600
    return is_recent and body.get("sign") == base64.b64encode(mac.digest()).decode()


def _message(body: Object) -> tuple[str, Object]:
    kind, content = as_text(body.get("msg_type")), as_object(body.get("content"))
    if kind == "interactive":
        require(content := as_object(body.get("card")), 9499, "Bad Request")
        check_card(content, 9499)
    elif kind == "post":
        content = as_object(content.get("post"))
        tags = {node["tag"] for node in walk(list(content.values()))}
        require(content and tags <= {"text", "a", "at", "img"}, 9499, "Bad Request")
        check_post(content)
    else:
        require(kind == "text" and as_text(content.get("text")), 9499, "Bad Request")
    return kind, content


class CustomBots:
    def __init__(self, rates: Rates) -> None:
        self._rates = rates
        self._bots: dict[str, _Bot] = {}

    def add(self, room: Room, secret: str, keywords: Sequence[str]) -> str:
        """Its path."""
        keep(self._bots, token := str(uuid.uuid4()), _Bot(room, secret, keywords))
        return HOOK_PATH + token

    def post(self, token: str, raw: bytes) -> Reply:
        if (bot := self._bots.get(token)) is None:
            raise Refusal(19001, "param invalid: incoming webhook access token invalid", 200)
        body = load_object(raw) or {}
        require(body and len(raw) <= 20_000, 9499, "Bad Request")
        if bot.secret and not _is_signed(body, bot.secret):
            raise Refusal(19021, "sign match fail or timestamp is not within one hour", 200)
        if self._rates.wait((token, 1), 5, 1) or self._rates.wait((token, 60), 100, 60):
            raise Refusal(11232, "frequency limited", 200)
        kind, content = _message(body)
        if bot.keywords and not any(word in dump(content) for word in bot.keywords):
            raise Refusal(19024, "Key Words Not Found", 200)
        bot.room.post(kind, content, BOT_OPEN_ID)
        return json_reply({"code": 0, "msg": "success", "data": {}})
