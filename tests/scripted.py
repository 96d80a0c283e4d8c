"""A loopback server that issues tokens, and leaves every other answer's bytes to the test."""

import json
from contextlib import asynccontextmanager, suppress

import anyio
import h11

TOKEN = json.dumps({"code": 0, "tenant_access_token": "t-1", "expire": 7200}).encode()


def answer(body, status=200, **headers):
    """A header that is None is left out."""
    headers = {"content_length": len(body), "connection": "close", **headers}
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items() if v is not None]
    return f"HTTP/1.1 {status} X\r\n{''.join(lines)}\r\n".encode() + body


async def read_request(stream):
    http, head, body = h11.Connection(h11.SERVER), None, b""
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(await stream.receive())
        elif isinstance(event, h11.Request):
            head = event
        else:
            body += event.data
    headers = {name.decode(): value.decode() for name, value in head.headers}
    return head.method.decode(), head.target.decode(), headers, body


@asynccontextmanager
async def scripted(respond):
    """Yields the domain. `respond(method, target, headers, body)` gives the bytes to send before
    hanging up, or a list of bytes and of async functions to wait for."""

    async def handle(stream):
        async with stream:
            with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                request = await read_request(stream)
                reply = answer(TOKEN) if "/auth/v3/" in request[1] else respond(*request)
                for step in reply if isinstance(reply, list) else [reply]:
                    await (step() if callable(step) else stream.send(step))

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, handle)
        yield f"http://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()
