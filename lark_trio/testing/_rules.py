"""What every endpoint of the embedded HTTP API is built from."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from .._base.json import Object, load_object
from .._net.server import Reply, Request
from ._world import keep


class Refusal(Exception):
    def __init__(self, code: int, msg: str, status: int = 400, **headers: str) -> None:
        self.code = code
        self.msg = msg
        self.status = status
        #: More for the answer's ``error``.
        self.detail: Object = {}
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


def require(condition: object, code: int, msg: str) -> None:
    if not condition:
        raise Refusal(code, msg)


def json_reply(body: Object, status: int = 200, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, json.dumps(body, ensure_ascii=False).encode(), headers=headers or {})


@dataclass(frozen=True)
class Call:
    """A request that has passed the token check."""

    request: Request
    app_id: str
    tenant: str
    #: The open id of the user whose token it carries, if it is a user's.
    user: str
    #: The ids in its path.
    ids: tuple[str, ...]

    @property
    def body(self) -> Object:
        return load_object(self.request.body) or {}

    def nested(self, name: str) -> Object:
        """A field that holds JSON as a string."""
        text = self.body.get(name)
        value = load_object(text) if isinstance(text, str) else None
        if value is None:
            raise Refusal(230001, f"{name} must be a JSON object in a string")
        return value


def page(call: Call, items: Sequence[object], most: int, bad_page: int) -> Object:
    """The page of `items` that a call asks for."""
    query = call.request.query
    size, start = query.get("page_size", "20"), query.get("page_token", "0")
    require(size.isdecimal() and start.isdecimal() and 0 < int(size) <= most, bad_page, "bad page")
    end = int(start) + int(size)
    more = {"has_more": True, "page_token": str(end)} if end < len(items) else {"has_more": False}
    return {"items": items[int(start) : end], **more}


class Rates:
    """Sliding windows."""

    def __init__(self) -> None:
        self._times: dict[object, deque[float]] = {}

    def wait(self, key: object, limit: int, window: float) -> float:
        """Count a call and return 0, or return the seconds until one is allowed."""
        now = trio.current_time()
        times = self._times.get(key) or keep(self._times, key, deque(maxlen=limit))
        if len(times) == limit and now - times[0] < window:
            return times[0] + window - now
        times.append(now)
        return 0
