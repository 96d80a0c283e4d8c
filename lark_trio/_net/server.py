"""A minimal HTTP/1.1 server, for health checks and for the embedded platform."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

import h11
import trio

from .dial import close


@dataclass(frozen=True)
class Request:
    #: Such as ``"GET"``.
    method: str
    #: The whole path, without the query.
    path: str
    #: The query, by name. A repeated name has its last value.
    query: dict[str, str]
    #: The headers, by lower-case name.
    headers: dict[str, str] = field(repr=False)
    #: The body as it arrived.
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    content_type: str = "application/json; charset=utf-8"
    headers: dict[str, str] = field(default_factory=dict)


#: To HTTP, any success in answer to CONNECT means that a tunnel is open.
_NO_TUNNELS = Reply(405, b"this is no proxy\n", "text/plain")


async def _read(stream: trio.abc.Stream, http: h11.Connection, max_body: int) -> Request | None:
    head = None
    body = bytearray()
    while len(body) <= max_body:
        event = http.next_event()
        if event is h11.NEED_DATA:
            http.receive_data(bytes(await stream.receive_some()))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage) and head is not None:
            path, _, query = head.target.decode("latin-1").partition("?")
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            return Request(head.method.decode(), path, dict(parse_qsl(query)), headers, bytes(body))
        else:
            break
    return None


async def serve_connection(
    stream: trio.abc.Stream,
    respond: Callable[[Request], Awaitable[Reply | None]],
    *,
    max_body: int,
    timeout: float,
) -> None:
    """Answer one peer's requests until it leaves, idles or misbehaves. ``None`` hangs up."""
    http = h11.Connection(h11.SERVER)
    try:
        with suppress(h11.ProtocolError, trio.BrokenResourceError, trio.TooSlowError):
            while True:
                with trio.fail_after(timeout):
                    request = await _read(stream, http, max_body)
                if request is None:
                    return
                reply = _NO_TUNNELS if request.method == "CONNECT" else await respond(request)
                if reply is None:
                    return
                headers = {
                    "content-type": reply.content_type,
                    "content-length": str(len(reply.body)),
                    **reply.headers,
                }
                data = http.send(h11.Response(status_code=reply.status, headers=[*headers.items()]))
                if request.method != "HEAD":
                    data += http.send(h11.Data(reply.body))
                with trio.fail_after(timeout):
                    await stream.send_all(data + http.send(h11.EndOfMessage()))
                if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
                    return
                http.start_next_cycle()
    finally:
        await close(stream)
