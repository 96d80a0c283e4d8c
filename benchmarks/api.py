"""A fast HTTP API for one client. It shares no code with any, and has no rate limits."""

import asyncio
import itertools
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

#: Each piece that a bot writes to a stream holds this once.
MARK = b"piece"
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_HEAD = (
    b"HTTP/1.1 200 OK\r\nServer: bench\r\nContent-Type: application/json; charset=utf-8\r\n"
    b"Date: Thu, 01 Jan 2026 00:00:00 GMT\r\nX-Tt-Logid: 20260101000000ABCDEF0123456789ABCDEF\r\n"
    b"X-Request-Id: 01234567-89ab-cdef-0123-456789abcdef\r\nContent-Length: %d\r\n\r\n"
)
_MESSAGE = {
    "message_id": "om_" + "e" * 32,
    "chat_id": "oc_" + "f" * 32,
    "msg_type": "text",
    "create_time": "1760000000000",
    "deleted": False,
    "sender": {"id": "cli_0123456789abcdef", "id_type": "app_id", "sender_type": "app"},
    "body": {"content": '{"text":"ok"}'},
}


@dataclass
class Card:
    pieces: int
    #: When each write that brought new text came.
    updates: list = field(default_factory=list)
    created: float = field(default_factory=time.monotonic)
    finished: bool = False


class Api:
    """It has TLS if the gateway has, and takes `delay` seconds for each call."""

    def __init__(self, gateway, delay=0):
        self.delay = delay
        self.calls = self.replies = 0
        self.cards = {}
        self._gateway = gateway
        self._card_ids = itertools.count(7 * 10**18)
        self._replied = asyncio.Event()
        self._writers = set()

    async def __aenter__(self):
        tls = self._gateway.tls
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", ssl=tls, backlog=4096)
        port = self._server.sockets[0].getsockname()[1]
        self.domain = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        return self

    async def __aexit__(self, *exc_info):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def replied(self, total):
        while self.replies < total:
            self._replied.clear()
            await asyncio.wait_for(self._replied.wait(), 60)
        if self.replies != total:
            raise RuntimeError(f"{total} messages got {self.replies} replies")

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = _LENGTH.search(head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                answer = json.dumps(self._answer(head.split(b" ", 2)[1].decode(), body)).encode()
                if self.delay:
                    await asyncio.sleep(self.delay)
                writer.write(_HEAD % len(answer) + answer)
        self._writers.discard(writer)
        writer.close()

    def _answer(self, target, body):
        parts = target.partition("?")[0].strip("/").split("/")
        if parts[1] not in ("im", "cardkit"):
            return self._gateway.login(json.loads(body or "{}"))
        self.calls += 1
        data = {}
        if parts[1] == "im":
            data = _MESSAGE
            self.replies += parts[-1] == "reply"
            self._replied.set()
        elif parts[-1] == "cards":
            data = {"card_id": str(next(self._card_ids))}
            self.cards[data["card_id"]] = Card(body.count(MARK))
        elif parts[-1] == "settings":
            self.cards[parts[4]].finished = True
        elif (pieces := body.count(MARK)) != (card := self.cards[parts[4]]).pieces:
            card.pieces = pieces
            card.updates.append(time.monotonic())
        return {"code": 0, "msg": "success", "data": data}
