"""The page's HTTP server: who may ask, and what for."""

from __future__ import annotations

import argparse
import functools
import logging
import secrets
from pathlib import Path

import trio

from ..._base.errors import ConfigError
from ..._base.json import Object, dump, load_object
from ..._base.logs import log_failure
from ..._base.settings import MIB
from ..._base.tasks import open_nursery
from ..._net.server import Reply, Request, serve_connection
from ...testing._stage import Stage
from ..chat_bot import Bot
from .actions import Actions
from .address import HOST, Address
from .feed import Feed
from .stories import Stories

log = logging.getLogger("lark_trio")

#: The 30 MB of files that one message may hold, in base64, and its text.
MAX_BODY = 42 * MIB
_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
#: Anything else is a download, so that no file can run as a page of ours.
_PICTURES = {b"\x89PNG": "png", b"\xff\xd8": "jpeg", b"GIF8": "gif", b"RIFF": "webp", b"BM": "bmp"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_TEXT = "text/plain; charset=utf-8"
_NOT_FOUND = Reply(404, b"there is no such thing here\n", _TEXT)
_ADVICE = "Open the whole URL that lark-trio chat printed.\n请打开它输出的完整网址。\n"
_REFUSED = Reply(403, _ADVICE.encode(), _TEXT)


def _read_static() -> dict[str, Reply]:
    return {
        path.name: Reply(200, path.read_bytes(), f"{_TYPES[path.suffix]}; charset=utf-8")
        for path in _STATIC.iterdir()
        if path.suffix in _TYPES
    }


def _json(body: Object, status: int = 200) -> Reply:
    return Reply(status, dump(body).encode())


def _is_from_our_page(request: Request) -> bool:
    """Another site's name can point at loopback, and its page can post to any address."""
    host = request.headers.get("host", "")
    name = host.rstrip("0123456789").removesuffix(":") if ":" in host else host
    origin = request.headers.get("origin", f"http://{host}" if request.method == "GET" else "")
    return name in (HOST, "localhost", "[::1]") and origin == f"http://{host}"


class _Page:
    def __init__(
        self, stage: Stage, feed: Feed, actions: Actions, static: dict[str, Reply], secret: str
    ) -> None:
        self._stage = stage
        self._feed = feed
        self._actions = actions
        self._static = static
        self._secret = secret.encode()

    async def respond(self, request: Request) -> Reply:
        try:
            reply = await self._route(request)
        except (ValueError, LookupError, TimeoutError) as mistake:
            reply = _json({"error": str(mistake)}, 400)
        except Exception as error:  # a fault of the page's must not end the bot
            log_failure(log, error, "the page's request failed")
            reply = _json({"error": "see the terminal"}, 500)
        return Reply(reply.status, reply.body, reply.content_type, _HEADERS | reply.headers)

    async def _route(self, request: Request) -> Reply:
        secret, *path = request.path.removeprefix("/").split("/")
        if not (
            secrets.compare_digest(secret.encode(), self._secret) and _is_from_our_page(request)
        ):
            return _REFUSED
        match request.method, path:
            case "GET", []:
                return Reply(307, b"", _TEXT, {"location": f"/{secret}/"})
            case "GET", ["changes"]:
                query = request.query
                return _json(
                    await self._feed.changes(query.get("since", ""), query.get("lang", ""))
                )
            case "GET", ["files", message_id, key]:
                return self._file(message_id, key)
            case "GET", [name]:
                return self._static.get(name or "index.html", _NOT_FOUND)
            case "POST", [name] if name in self._actions.by_name:
                try:
                    result = await self._actions.by_name[name](load_object(request.body) or {})
                finally:
                    self._stage.changed()
                return _json(result or {})
        return _NOT_FOUND

    def _file(self, message_id: str, key: str) -> Reply:
        _, data = self._stage.message(message_id).files.get(key) or ("", self._stage.image(key))
        if data is None:
            return _NOT_FOUND
        if kind := next((k for magic, k in _PICTURES.items() if data.startswith(magic)), None):
            return Reply(200, data, f"image/{kind}")
        return Reply(200, data, "application/octet-stream", {"content-disposition": "attachment"})


async def serve_page(
    stage: Stage, bot: Bot, args: argparse.Namespace, task_status: trio.TaskStatus[None]
) -> None:
    """It has started once it would miss no event."""
    address = Address.choose(args.port)
    try:
        listeners = await trio.open_tcp_listeners(address.port, host=HOST)
    except OSError as error:
        raise ConfigError(f"cannot use port {address.port} ({error}): change --port") from None
    stories = Stories(stage)
    feed = Feed(stage, bot, stories, args.target, args.group)
    static = await trio.to_thread.run_sync(_read_static)
    page = _Page(stage, feed, Actions(stage, bot, stories), static, address.secret)
    serve = functools.partial(serve_connection, respond=page.respond, max_body=MAX_BODY, timeout=60)
    with stories.following(bot.client):
        async with open_nursery() as nursery:
            await nursery.start(trio.serve_listeners, serve, listeners)
            task_status.started()
            await bot.connected()
            print(f"Open {address.url} in a browser. Ctrl-C leaves", flush=True)
