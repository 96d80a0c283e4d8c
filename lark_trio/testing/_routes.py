"""Endpoints that a test answers itself."""

from __future__ import annotations

import hashlib
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from .._base.errors import describe
from .._net import server
from ._files import file_reply, parse_form
from ._logins import Bearer
from ._rules import json_reply
from ._world import World, keep

_PLACEHOLDER = re.compile(r"\{(\w+)\}|:(\w+)")


@dataclass(frozen=True)
class Request(server.Request):
    """What a route's handler is given."""

    #: The values of the route's placeholders.
    ids: dict[str, str]
    #: The tenant that its token is for.
    tenant: str = ""
    #: The user's open id if it carries a user's token, and else empty.
    user: str = ""

    @property
    def json(self) -> Any:
        """The body, parsed. None if it is empty."""
        return json.loads(self.body) if self.body else None

    @property
    def form(self) -> dict[str, str]:
        """The fields of a multipart body that are not files."""
        return {key: data.decode() for key, name, data in parse_form(self) if name is None}

    @property
    def files(self) -> dict[str, tuple[str, bytes]]:
        """The files of a multipart body, each as its name and its bytes."""
        return {key: (name, data) for key, name, data in parse_form(self) if name is not None}


@dataclass(frozen=True)
class Response:
    """An answer that is sent as it is. A dict is the whole JSON body, not just its ``data``."""

    #: A dict to send as JSON, text or bytes.
    body: dict[str, Any] | str | bytes = field(default=b"", repr=False)
    #: The HTTP status.
    status: int = 200
    #: Headers to add to the answer.
    headers: Mapping[str, str] = field(default_factory=dict)


Result = dict[str, Any] | bytes | Response | None
Handler = Callable[[Request], Result | Awaitable[Result]]


class Routes:
    def __init__(self, world: World) -> None:
        #: The first exception that a handler raised.
        self.failure: Exception | None = None
        self._world = world
        self._handlers: dict[re.Pattern[str], Handler] = {}

    def add(self, method: str, path: str, handler: Handler) -> None:
        if not callable(handler):
            raise TypeError("a route's handler is a function, such as lambda request: {...}")
        if "://" in path or "?" in path:
            raise ValueError('give a route a path with no host or query, such as "/im/v1/chats"')
        segments = f"/{path.strip('/')}".removeprefix("/open-apis").split("/")
        below = "/".join(map(_pattern, segments))
        pattern = re.compile(f"{re.escape(method.strip().upper())} /open-apis{below}")
        # A new table, as under asyncio another thread may be reading the old one.
        handlers = {known: old for known, old in self._handlers.items() if known != pattern}
        keep(handlers, pattern, handler)
        self._handlers = handlers

    def find(self, method: str, path: str) -> tuple[Handler, dict[str, str]] | None:
        for pattern, handler in reversed(self._handlers.items()):
            if found := pattern.fullmatch(f"{method} {path}"):
                return handler, {name: unquote(value) for name, value in found.groupdict().items()}
        return None

    async def answer(
        self, request: server.Request, handler: Handler, ids: dict[str, str], by: Bearer
    ) -> server.Reply:
        async def on_the_tests_loop() -> object:
            result = handler(Request(**vars(request), ids=ids, tenant=by.tenant, user=by.user))
            return await result if inspect.isawaitable(result) else result

        try:
            return _reply(request, await self._world.host.call(on_the_tests_loop))
        except Exception as error:
            self.failure = self.failure or error
            # Not a 500, which the client would repeat.
            return json_reply({"msg": f"the route's handler raised {describe(error)}"}, 400)


def _pattern(segment: str) -> str:
    found = _PLACEHOLDER.fullmatch(segment)
    return f"(?P<{found[1] or found[2]}>[^/]+)" if found else re.escape(segment)


def _reply(request: server.Request, result: object) -> server.Reply:
    match result:
        case None | dict():
            return json_reply({"code": 0, "msg": "success", "data": result or {}})
        case bytes():
            return file_reply(request, result, f'"{hashlib.sha256(result).hexdigest()}"')
        case Response(body, status, given):
            headers = {name.lower(): str(value) for name, value in given.items()}
            if not all(line.isascii() and line.isprintable() for line in headers.values()):
                raise ValueError("a Response's header must be one line of ASCII: percent-encode it")
            if isinstance(body, str):
                return server.Reply(status, body.encode(), "text/plain; charset=utf-8", headers)
            if isinstance(body, bytes):
                return server.Reply(status, body, "application/octet-stream", headers)
            return json_reply(body, status, headers)
    raise TypeError(
        f"a route's handler returned a {type(result).__name__}: return a dict, bytes or a Response"
    )
