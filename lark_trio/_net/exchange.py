"""One HTTP/1.1 connection: llhttp's parser on a stream, one exchange at a time."""

from __future__ import annotations

import functools
import re
import zlib
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httptools
import trio

from .._base.tasks import open_nursery
from .dial import close
from .inflating import Inflater, is_compressed

CHUNK = 1 << 16
MAX_HEAD = 100 * 1024
#: The bytes a second that an upload must average, however steady it is.
SLOWEST_UPLOAD = 32 * 1024
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class BadHttp(Exception):
    """A request that cannot be written, or an answer that is malformed or stops short."""


FAILURES = (BadHttp, trio.BrokenResourceError, trio.ClosedResourceError)


@functools.lru_cache(maxsize=64)
def _are_tokens(*names: str) -> bool:
    return all(map(_TOKEN.fullmatch, names))


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    text = "".join((target, *headers.values())).replace("\t", " ")
    is_plain = text.isascii() and text.isprintable()  # so no value makes a line
    if not (is_plain and target.split() == [target] and _are_tokens(method, *headers)):
        raise BadHttp
    lines = f"{method} {target} HTTP/1.1", *map(": ".join, headers.items()), "\r\n"
    return "\r\n".join(lines).encode()


class _Answer:
    """What the parser has found of the latest response. It calls the methods named ``on_...``."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)

    def begin(self, bodiless: bool) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.chunks: deque[bytes] = deque()
        self.ended = self.reusable = False
        self.inflater: Inflater | None = None
        self._bodiless = bodiless
        #: The bytes since the last that gave a status or some of the body.
        self._fruitless = 0

    def feed(self, data: bytes | bytearray) -> None:
        """No bytes mean that the peer has closed."""
        if self._fruitless > MAX_HEAD or not (data or self.runs_until_close):
            raise BadHttp
        self._fruitless += len(data)
        self.ended = not data
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            if not self.ended:
                raise BadHttp from None
            self.reusable = False

    @property
    def runs_until_close(self) -> bool:
        framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        return bool(self.status) and not framed

    def on_message_begin(self) -> None:
        self.reusable = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            key, text = name.decode().lower(), value.decode(errors="replace").strip()
            if key == "content-encoding" and key in self.headers:
                text = f"{self.headers[key]},{text}"
            self.headers[key] = text

    def on_headers_complete(self) -> None:
        if self.status:
            return
        if (status := self._parser.get_status_code()) < 200:
            self.headers.clear()
        else:
            self.status, self.ended, self._fruitless = status, self._bodiless, 0

    def on_body(self, data: bytes) -> None:
        if not self.ended:
            self.chunks.append(data)
            self._fruitless = 0

    def on_message_complete(self) -> None:
        if self.status and not self.ended:
            self.ended, self.reusable = True, self._parser.should_keep_alive()


class Connection:
    """Its callers set the deadline, and expect one of `FAILURES`."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._answer = _Answer()
        self._sent = False
        self._layers: list[trio.SSLStream[Any]] = []
        while isinstance(stream, trio.SSLStream):
            self._layers.append(stream)
            stream = stream.transport_stream
        assert isinstance(stream, trio.SocketStream)
        self._socket = stream.socket

    async def send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        scope: trio.CancelScope,
    ) -> None:
        """A long body moves the deadline of `scope` on for as long as it makes progress."""
        self._answer.begin(bodiless=method == "HEAD")
        try:
            await self._stream.send_all(_head(method, target, headers) + body[:CHUNK])
            self._sent = len(body) <= CHUNK
        except trio.BrokenResourceError:  # the peer may have said why it hung up
            self._sent = False
        if len(body) > CHUNK:
            # Listen meanwhile: a refusal can come early, and TLS cannot read after a failed write.
            async with open_nursery() as nursery:
                nursery.start_soon(self._send_rest, body, scope)
                await self.receive_head()
                if self._answer.status >= 300:
                    nursery.cancel_scope.cancel()

    async def _send_rest(self, body: bytes, scope: trio.CancelScope) -> None:
        patience = scope.relative_deadline
        latest = scope.deadline + len(body) / SLOWEST_UPLOAD
        with suppress(trio.BrokenResourceError):
            for start in range(CHUNK, len(body), CHUNK):
                await self._stream.send_all(body[start : start + CHUNK])
                scope.deadline = min(trio.current_time() + patience, latest)
            self._sent = True

    async def receive_head(self) -> tuple[int, dict[str, str]]:
        """The status, and the headers by lower-case name.

        ``content-encoding`` is among them only if the body is being decompressed.
        """
        answer = self._answer
        while not answer.status:
            answer.feed(await self._stream.receive_some(CHUNK))
        if "content-encoding" not in answer.headers:
            return answer.status, answer.headers
        if is_compressed(answer.headers["content-encoding"]):
            answer.inflater = Inflater()
        untrue = "content-length" if answer.inflater else "content-encoding"
        return answer.status, {k: value for k, value in answer.headers.items() if k != untrue}

    def whole_body(self) -> bytes | None:
        """If it has all come with the head, and needs no decompressing."""
        answer = self._answer
        return b"".join(answer.chunks) if answer.ended and not answer.inflater else None

    async def receive_chunk(self) -> bytes:
        """The body's next bytes, decompressed, or none at its end."""
        if (inflater := self._answer.inflater) is None:
            return await self._receive_raw()
        await trio.lowlevel.checkpoint()  # a few bytes of input can give many chunks
        try:
            while not (data := inflater.take(CHUNK)) and (raw := await self._receive_raw()):
                inflater.feed(raw)
        except zlib.error:
            raise BadHttp from None
        if not (data or inflater.is_whole) and (inflater.is_fed or self._answer.runs_until_close):
            raise BadHttp
        return data

    async def _receive_raw(self) -> bytes:
        answer = self._answer
        while not (answer.chunks or answer.ended):
            answer.feed(await self._stream.receive_some(CHUNK))
        return answer.chunks.popleft() if answer.chunks else b""

    def reset(self) -> bool:
        """Get ready for another exchange. False if this one leaves the connection unfit for it."""
        sent, self._sent = self._sent, False
        return sent and self._answer.reusable

    def is_dropped(self) -> bool:
        """Whether the peer has closed it, or spoken out of turn, while it was idle."""
        for layer in self._layers:
            if layer.pending():
                return True
        return self._socket.is_readable()

    async def aclose(self) -> None:
        await close(self._stream)
