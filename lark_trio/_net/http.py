"""HTTP/1.1 over our dialer, so that requests and the socket share proxy and TLS settings."""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpcore
import trio

from .._base.errors import NetworkError, describe
from .._base.settings import MIB
from .dial import Dialer, close

MAX_BODY = 32 * MIB
MAX_CONNECTIONS = 32
_FAILURES = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    trio.BrokenResourceError,
    trio.ClosedResourceError,
)


class NotSent(NetworkError):
    """No connection was made, so any request is safe to repeat."""


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: dict[str, str]
    body: bytes


@contextmanager
def _connecting(host: str, timeout: float | None) -> Iterator[None]:
    try:
        with trio.fail_after(timeout or 10):
            yield
    except NetworkError as error:
        raise NotSent(str(error)) from None
    except trio.TooSlowError:
        raise NotSent(f"cannot connect to {host}: no answer in {timeout:g} s") from None


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, dialer: Dialer, stream: trio.abc.Stream) -> None:
        self._dialer = dialer
        self._stream = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with trio.fail_after(timeout or 30):
            return bytes(await self._stream.receive_some(max_bytes))

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), 1 << 16):
            with trio.fail_after(timeout or 30):
                await self._stream.send_all(buffer[start : start + (1 << 16)])

    async def aclose(self) -> None:
        await close(self._stream)

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> _Stream:
        host = server_hostname or ""
        with _connecting(host, timeout):
            secured = await self._dialer.start_tls(self._stream, host, ssl_context)
        return _Stream(self._dialer, secured)

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":  # how the pool spots an idle connection that the peer closed
            return None
        stream: Any = self._stream
        while isinstance(stream, trio.SSLStream):
            stream = stream.transport_stream
        return stream.socket.fileno() < 0 or stream.socket.is_readable()


class _Backend(httpcore.AsyncNetworkBackend):
    def __init__(self, dialer: Dialer, secure: bool) -> None:
        self._dialer = dialer
        self._secure = secure

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: object = None,
    ) -> _Stream:
        with _connecting(host, timeout):
            return _Stream(self._dialer, await self._dialer.connect(host, port, self._secure))


class _Body:
    """httpcore's own wrapper is an async generator, which a failed write leaves unclosed."""

    def __init__(self, data: bytes | None) -> None:
        self._data = data

    def __aiter__(self) -> _Body:
        return _Body(self._data)

    async def __anext__(self) -> bytes:
        data, self._data = self._data, None
        if not data:
            raise StopAsyncIteration
        return data


class Download:
    """A response whose body is still on the wire. Close it."""

    def __init__(self, response: httpcore.Response, host: str, turn: trio.Semaphore) -> None:
        self.status = response.status
        self.headers = {k.decode().lower(): v.decode(errors="replace") for k, v in response.headers}
        self._response = response
        self._chunks: AsyncIterator[bytes] = response.aiter_stream()
        self._peeked = b""
        self._host = host
        self._turn: trio.Semaphore | None = turn

    async def chunk(self) -> bytes:
        """The next bytes, or none at the end."""
        if self._peeked:
            data, self._peeked = self._peeked, b""
            return data
        with _exchanging(self._host):
            return await anext(self._chunks, b"")

    async def peek(self) -> bytes:
        """The next bytes, which `chunk` will give again."""
        self._peeked = await self.chunk()
        return self._peeked

    async def whole(self, limit: int = MAX_BODY) -> Response:
        body = bytearray()
        while chunk := await self.chunk():
            body += chunk
            if len(body) > limit:
                raise NetworkError(f"{self._host} answered with more than {limit} bytes")
        return Response(self.status, self.headers, bytes(body))

    async def aclose(self) -> None:
        if self._turn is None:
            return
        self._turn.release()
        self._turn = None
        with trio.CancelScope(shield=True):
            # httpcore nests generators and closes none of them when a body is left half read.
            # Only an exception from the innermost unwinds them all.
            with trio.CancelScope() as unwind, suppress(*_FAILURES):
                unwind.cancel()
                while await anext(self._chunks, b""):
                    pass
            await self._response.aclose()


@contextmanager
def _exchanging(host: str) -> Iterator[None]:
    try:
        yield
    except trio.TooSlowError:
        raise NetworkError(f"{host} did not answer in time") from None
    except _FAILURES as error:
        # A protocol error quotes the bytes that it choked on, which may hold a token.
        reason = "bad HTTP" if isinstance(error, httpcore.ProtocolError) else describe(error)
        raise NetworkError(f"the request to {host} broke off ({reason})") from None


class Http:
    """Pooled connections for one Trio run."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._pools: dict[bool, httpcore.AsyncConnectionPool] = {}
        # Requests queue here, as the pool's own queue takes time quadratic in its length.
        self._turns = trio.Semaphore(MAX_CONNECTIONS)
        self._download_turns = trio.Semaphore(MAX_CONNECTIONS)

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> Response:
        response = await self._open(method, url, headers, body, timeout, self._turns)
        try:
            with _exchanging(httpcore.URL(url).host.decode()), trio.fail_after(timeout):
                return await response.whole()
        finally:
            await response.aclose()

    async def download(self, url: str, headers: Mapping[str, str], timeout: float) -> Download:
        """Has turns of its own: a handler may well make requests while it reads a download."""
        return await self._open("GET", url, headers, None, timeout, self._download_turns)

    async def _open(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: float,
        turns: trio.Semaphore,
    ) -> Download:
        target = httpcore.URL(url)
        host = target.host.decode()
        pool = await self._pool(target.scheme == b"https")
        request = httpcore.Request(
            method,
            target,
            headers=[
                ("host", url.split("/")[2]),
                *([("content-length", str(len(body or b"")))] if method != "GET" or body else []),
                *headers.items(),
            ],
            content=_Body(body),
            extensions={
                "timeout": {"connect": min(timeout, 10), "read": timeout, "write": timeout}
            },
        )
        await turns.acquire()
        try:
            # The bound on the whole exchange leaves an upload 32 KiB/s.
            with _exchanging(host), trio.fail_after(timeout + 10 + len(body or b"") / 32768):
                return Download(await pool.handle_async_request(request), host, turns)
        except BaseException:
            turns.release()
            raise

    async def _pool(self, secure: bool) -> httpcore.AsyncConnectionPool:
        if secure not in self._pools:
            pool = httpcore.AsyncConnectionPool(
                ssl_context=await self._dialer.ssl_context() if secure else None,
                max_connections=None,
                max_keepalive_connections=2 * MAX_CONNECTIONS,
                keepalive_expiry=30,
                network_backend=_Backend(self._dialer, secure),
            )
            self._pools.setdefault(secure, pool)
        return self._pools[secure]

    async def aclose(self) -> None:
        pools, self._pools = self._pools, {}
        with trio.CancelScope(shield=True):
            for pool in pools.values():
                await pool.aclose()
