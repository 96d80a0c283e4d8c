"""The platform's side of a webhook: sealing a payload, and posting it."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import h11
import trio

from .._base.json import load_object
from .._base.source import Reply, Sink, Source
from .._client import sources
from .._client.equipment import Equipment
from .._wire import webhook
from .._wire.envelope import parse
from ._gateway import Ack, Delivery
from ._world import TIMEOUT, World

#: The code of an `Ack` for a request that got no answer.
NO_ANSWER = 0


@dataclass(eq=False)
class Endpoint:
    """An app's request URL, with the secrets that the console would have for it."""

    world: World
    nursery: trio.Nursery
    url: str
    token: str = field(repr=False)
    key: str = field(repr=False)
    #: Whether the client has its `source` from here, and so tells when it has taken a payload.
    is_watched: bool = False

    def __post_init__(self) -> None:
        #: Events wait for this, as a starting client may ask for one before it can take it.
        self.saved = trio.Event()
        self._turn = trio.StrictFIFOLock()
        self._taken = trio.Event()
        self._run = trio.lowlevel.current_trio_token()

    def source(self, parts: Equipment, sink: Sink) -> Source:
        def watched(payload: bytes, reply: Reply) -> None:
            self._run.run_sync_soon(self._taken.set)
            sink(payload, reply)

        return sources.webhook(parts, watched)

    async def challenge(self) -> None:
        """As the console does when the URL is saved."""
        text = secrets.token_hex(16)
        body = {"challenge": text, "token": self.token, "type": "url_verification"}
        ack = await self._post({}, self._encrypt(json.dumps(body).encode()), trio.Event())
        if (ack.code, ack.result) != (200, {"challenge": text}):
            got = f"{ack.code} {ack.frame[:200]!r}" if ack.code else "no answer"
            raise ConnectionError(f"{self.url} failed the challenge: it gave {got}")
        self.saved.set()

    async def send(self, delivery: Delivery) -> None:
        """Requests have no order, as a link has. So each waits until the last has been taken."""
        event = parse(delivery.payload, delivery._kind == "card")

        async def post(taken: trio.Event) -> None:
            headers, body = self._seal(delivery.payload)
            ack = await self._post(headers, body, trio.Event() if self.is_watched else taken)
            if ack.result == {} and not (event and event.is_callback):
                ack = Ack(ack.code, None, ack.seconds, ack.headers, ack.frame)
            delivery._ack = ack
            delivery._on_ack(ack)
            taken.set()
            self.world.changed()

        async with self._turn:
            await self.saved.wait()
            self._taken = trio.Event()
            self.nursery.start_soon(post, self._taken)
            await self._taken.wait()

    def _seal(self, payload: bytes) -> tuple[dict[str, str], bytes]:
        headers = {webhook.TIMESTAMP: str(int(time.time())), webhook.NONCE: secrets.token_hex(8)}
        body = self._encrypt(webhook.with_token(payload, "", json.dumps(self.token).encode()))
        if not self.key:
            return {}, body
        return headers | {webhook.SIGNATURE: webhook.sign(headers, self.key, body)}, body

    def _encrypt(self, payload: bytes) -> bytes:
        if not self.key:
            return payload
        from cryptography.hazmat.primitives import padding
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        iv, padder = secrets.token_bytes(webhook.BLOCK), padding.PKCS7(128).padder()
        cipher = Cipher(algorithms.AES(hashlib.sha256(self.key.encode()).digest()), modes.CBC(iv))
        data = cipher.encryptor().update(padder.update(payload) + padder.finalize())
        return json.dumps({"encrypt": base64.b64encode(iv + data).decode()}).encode()

    async def _post(self, headers: dict[str, str], body: bytes, written: trio.Event) -> Ack:
        url, http, began = urlsplit(self.url), h11.Connection(h11.CLIENT), trio.current_time()
        headers = headers | {"host": url.netloc, "content-length": str(len(body))}
        headers |= {"content-type": "application/json; charset=utf-8", "connection": "close"}
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        # lark-oapi finds a header only under the name as the platform's documentation spells it.
        titled = [(name.title(), value) for name, value in headers.items()]
        head = h11.Request(method="POST", target=target, headers=titled)
        with trio.move_on_after(TIMEOUT), suppress(*_BROKEN):
            async with await trio.open_tcp_stream(url.hostname or "", url.port or 80) as stream:
                await stream.send_all(http.send(head) + http.send(h11.Data(body)))
                written.set()
                code, heard, data = await _read_answer(stream, http)
                result = load_object(data) if code == 200 else None
                return Ack(code, result, trio.current_time() - began, heard, data)
        return Ack(NO_ANSWER, None, trio.current_time() - began, {}, b"")


_BROKEN = (OSError, trio.BrokenResourceError, h11.RemoteProtocolError)


async def _read_answer(
    stream: trio.SocketStream, http: h11.Connection
) -> tuple[int, dict[str, str], bytes]:
    code, headers, data = NO_ANSWER, {}, b""
    while not isinstance(event := http.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
        if event is h11.NEED_DATA:
            http.receive_data(await stream.receive_some())
        elif isinstance(event, h11.Response):
            code = event.status_code
            headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        elif isinstance(event, h11.Data):
            data += event.data
    return code, headers, data
