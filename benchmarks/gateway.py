"""A fast gateway that shares no code with the clients under test."""

import asyncio
import itertools
import json
import struct
import time
from collections import Counter, defaultdict
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

CONFIG = {"PingInterval": 120, "ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30}
_numbers = itertools.count()


def _field(tag, data):
    size, length = len(data), b""
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([tag]) + length + bytes([size]) + data


def _headers(**headers):
    pairs = (_field(0x0A, k.encode()) + _field(0x12, str(v).encode()) for k, v in headers.items())
    return b"".join(_field(0x2A, pair) for pair in pairs)


PONG = b"\x08\x00\x10\x00\x18\x01\x20\x00" + _headers(type="pong")
_DATA = b"\x08\x01\x10\x01\x18\x01\x20\x01" + _headers(type="event", trace_id="t" * 32)
_WHOLE = _DATA + _headers(sum=1, seq=0)
_IDS = {"open_id": "ou_" + "a" * 32, "union_id": "on_" + "b" * 32, "user_id": "c" * 8}
_EVENT = json.dumps(
    {
        "schema": "2.0",
        "header": {
            "event_id": "%(n)032x",
            "event_type": "im.message.receive_v1",
            "token": "",
            "create_time": "%(now)d",
            "app_id": "cli_0123456789abcdef",
            "tenant_key": "d" * 16,
        },
        "event": {
            "sender": {"sender_id": _IDS, "sender_type": "user", "tenant_key": "d" * 16},
            "message": {
                "message_id": "om_%(n)032x",
                "chat_id": "oc_%(chat)032x",
                "chat_type": "p2p",
                "create_time": "%(now)d",
                "message_type": "text",
                "content": json.dumps({"text": "#%(text)s"}),
            },
        },
    },
    separators=(",", ":"),
)


def event(text="x" * 370, chats=100):
    """A new message, of 1 KB with the default text. Handlers count the # that it starts with."""
    n = next(_numbers)
    return (_EVENT % {"n": n, "chat": n % chats, "now": time.time() * 1000, "text": text}).encode()


def websocket_message(data):
    size = len(data)
    if size < 126:
        return struct.pack("!BB", 0x82, size) + data
    return struct.pack(*(("!BBH", 0x82, 126) if size < 65536 else ("!BBQ", 0x82, 127)), size) + data


def frames(payload, count=1):
    """One delivery, as WebSocket messages ready for the socket."""
    name, size = _headers(message_id=f"{next(_numbers):036x}"), -(-len(payload) // count)
    heads = [_WHOLE] if count == 1 else [_DATA + _headers(sum=count, seq=i) for i in range(count)]
    return [
        websocket_message(head + name + _field(0x42, payload[i * size : (i + 1) * size]))
        for i, head in enumerate(heads)
    ]


class Link:
    def __init__(self, connection):
        self.transport = connection.transport
        self.opened = time.monotonic()
        #: Answers by code. The floor's echoes count as 200.
        self.acks = Counter()
        self._wanted = None

    async def acked(self, total):
        if self.acks.total() < total:
            self._wanted = total, asyncio.Event()
            await asyncio.wait_for(self._wanted[1].wait(), 120)

    async def send(self, messages, answers):
        """Write all at once, and wait for so many more acks."""
        total = self.acks.total() + answers
        self.transport.write(b"".join(messages))
        await self.acked(total)

    def take(self, ack):
        self.acks[500 if b'"code": 500' in ack or b'"code":500' in ack else 200] += 1
        if self._wanted and self.acks.total() >= self._wanted[0]:
            self._wanted[1].set()


class Gateway:
    """Discovery is plain HTTP. The socket has TLS if there is a context."""

    def __init__(self, tls=None):
        self.tls = tls
        self.links = set()
        self.arrivals = defaultdict(asyncio.Queue)
        self._ports = (0, 0)

    async def __aenter__(self):
        self._http = await asyncio.start_server(
            self._answer, "127.0.0.1", self._ports[0], backlog=4096
        )
        self._ws = await serve(
            self._converse,
            "127.0.0.1",
            self._ports[1],
            ssl=self.tls,
            backlog=4096,
            compression=None,
            max_size=None,
            max_queue=None,
            ping_interval=None,
            open_timeout=60,
        )
        self._ports = [server.sockets[0].getsockname()[1] for server in (self._http, self._ws)]
        self.domain = f"http://127.0.0.1:{self._ports[0]}"
        return self

    async def __aexit__(self, *exc_info):
        self._http.close()
        for link in list(self.links):
            link.transport.abort()
        self._ws.close()
        await self._ws.wait_closed()

    async def link(self, app_id, timeout=120):
        return await asyncio.wait_for(self.arrivals[app_id].get(), timeout)

    def login(self, request):
        """One answer for discovery, the token and the bot's identity."""
        query = f"device_id=1&service_id=1&app={request.get('AppID')}"
        url = f"{'wss' if self.tls else 'ws'}://127.0.0.1:{self._ports[1]}/ws?{query}"
        answer = {"code": 0, "msg": "", "data": {"URL": url, "ClientConfig": CONFIG}}
        return answer | {"tenant_access_token": "t", "expire": 7200, "bot": {"open_id": "ou_bot"}}

    async def _answer(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            length = head.partition("content-length:")[2].partition("\r")[0]
            request = json.loads(await reader.readexactly(int(length or 0)) or "{}")
            body = json.dumps(self.login(request)).encode()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n")
            writer.write(b"Connection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    async def _converse(self, connection):
        link = Link(connection)
        self.links.add(link)
        self.arrivals[parse_qs(urlsplit(connection.request.path).query)["app"][0]].put_nowait(link)
        with suppress(ConnectionClosed):
            async for message in connection:
                if message.endswith(b"\x04ping"):
                    await connection.send(PONG)
                else:
                    link.take(message)
        self.links.discard(link)
