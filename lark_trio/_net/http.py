"""HTTP/1.1 over our dialer, so that requests and the socket share proxy and TLS settings."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from urllib.parse import urlsplit

import trio
from msgspec import Struct

from .._base.errors import ApiError, NetworkError, describe
from .._base.settings import MIB
from . import redirects
from .dial import Dialer
from .exchange import FAILURES, BadHttp, Connection

MAX_BODY = 32 * MIB
CONNECT_TIMEOUT = 10.0
#: A connection that has been idle for this long is not used again.
KEEP_ALIVE = 30.0
#: Hosts that connections are kept to. A client has its domain, a login service and file stores.
MAX_POOLS = 8


class NotSent(NetworkError):
    """No connection was made, so any request is safe to repeat."""


class Response(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: bytes

    def __repr__(self) -> str:
        return f"<Response {self.status}>"  # its body may hold a token


def _broke_off(host: str, error: Exception) -> NetworkError:
    # A protocol error quotes the bytes that it choked on, which may hold a token.
    reason = "bad HTTP" if isinstance(error, BadHttp) else describe(error)
    return NetworkError(f"the request to {host} broke off ({reason})")


def _too_slow(host: str) -> NetworkError:
    return NetworkError(f"{host} did not answer in time")


@contextmanager
def _downloading(host: str, timeout: float) -> Iterator[trio.CancelScope]:
    try:
        with trio.move_on_after(timeout) as scope:
            yield scope
    except FAILURES as error:
        raise _broke_off(host, error) from None
    if scope.cancelled_caught:
        raise _too_slow(host)


async def _read_all(chunk: Callable[[], Awaitable[bytes]], host: str, limit: int) -> bytes:
    body = bytearray()
    while data := await chunk():
        body += data
        if len(body) > limit:
            raise NetworkError(f"{host} answered with more than {limit} bytes")
    return bytes(body)


class _Pool:
    """The idle connections to one host: a stack, so that a request costs the same at any load.

    It never holds more than were once in use together, which its callers limit.
    """

    def __init__(self, dialer: Dialer, origin: str) -> None:
        url = urlsplit(origin)
        self.host = url.hostname or ""
        self._secure = url.scheme == "https"
        self._port = url.port or (443 if self._secure else 80)
        self._dialer = dialer
        #: Each with the time at which it expires, oldest first.
        self._idle: deque[tuple[float, Connection]] = deque()
        self._closed = False

    async def take(self, timeout: float) -> Connection:
        await trio.lowlevel.checkpoint_if_cancelled()
        while self._idle and self._idle[0][0] <= trio.current_time():
            await self._idle.popleft()[1].aclose()
        while self._idle:
            _, connection = self._idle.pop()
            if not connection.is_dropped():
                return connection
            await connection.aclose()
        return await self._dial(min(timeout, CONNECT_TIMEOUT))

    async def _dial(self, timeout: float) -> Connection:
        with trio.move_on_after(timeout):
            try:
                return Connection(await self._dialer.open(self.host, self._port, self._secure))
            except NetworkError as error:
                raise NotSent(str(error)) from None
        raise NotSent(f"cannot connect to {self.host}: no answer in {timeout:g} s")

    async def give_back(self, connection: Connection) -> None:
        if connection.reset() and not self._closed:
            self._idle.append((trio.current_time() + KEEP_ALIVE, connection))
        else:
            await connection.aclose()

    async def aclose(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop()[1].aclose()


class Download:
    """A response whose body is still on the wire. Close it."""

    def __init__(
        self,
        head: tuple[int, dict[str, str]],
        connection: Connection,
        pool: _Pool,
        timeout: float,
        turn: trio.Semaphore,
    ) -> None:
        self.status, self.headers = head
        self._connection: Connection | None = connection
        self._pool = pool
        self._timeout = timeout
        self._turn = turn
        self._peeked = b""
        self._ended = False

    async def chunk(self) -> bytes:
        """The next bytes, or none at the end. A body that stops short is a `NetworkError`."""
        if self._peeked or self._ended:
            data, self._peeked = self._peeked, b""
            return data
        with _downloading(self._pool.host, self._timeout):
            if self._connection is None:
                raise trio.ClosedResourceError("the download is closed")
            data = await self._connection.receive_chunk()
        self._ended = not data
        return data

    async def peek(self) -> bytes:
        """The next bytes, which `chunk` will give again."""
        self._peeked = await self.chunk()
        return self._peeked

    async def whole(self, limit: int = MAX_BODY) -> Response:
        body = await _read_all(self.chunk, self._pool.host, limit)
        return Response(self.status, self.headers, body)

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            self._turn.release()
            await self._pool.give_back(connection)


class Http:
    """Pooled connections for one Trio run, and at most so many open `downloads`."""

    def __init__(self, dialer: Dialer, downloads: int = 1) -> None:
        self._dialer = dialer
        self._pools: dict[str, _Pool] = {}
        self._download_turns = trio.Semaphore(downloads)

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> Response:
        pool, target, own = await self._route(url)
        if body or method != "GET":
            own["content-length"] = str(len(body or b""))
        connection = await pool.take(timeout)
        try:
            with trio.CancelScope(relative_deadline=timeout) as scope:
                await connection.send(method, target, {**own, **headers}, body or b"", scope)
                head = await connection.receive_head()
                if (answer := connection.whole_body()) is None:
                    answer = await _read_all(connection.receive_chunk, pool.host, MAX_BODY)
                return Response(*head, answer)
            raise _too_slow(pool.host)
        except FAILURES as error:
            raise _broke_off(pool.host, error) from None
        finally:
            await pool.give_back(connection)

    async def download(self, url: str, headers: Mapping[str, str], timeout: float) -> Download:
        """It follows redirects, with no credential."""
        for _ in range(redirects.MAX_REDIRECTS + 1):
            download = await self._open(url, headers, timeout)
            location = download.headers.get("location")
            if download.status not in redirects.STATUSES or not location:
                return download
            await download.aclose()
            url, headers = redirects.destination(url, location), redirects.carried(headers)
        raise ApiError(f"the download was redirected more than {redirects.MAX_REDIRECTS} times")

    async def _open(self, url: str, headers: Mapping[str, str], timeout: float) -> Download:
        """Has turns of its own: a handler may well make requests while it reads a download."""
        pool, target, own = await self._route(url)
        async with AsyncExitStack() as on_failure:
            await self._download_turns.acquire()
            on_failure.callback(self._download_turns.release)
            connection = await pool.take(timeout)
            on_failure.push_async_callback(connection.aclose)
            with _downloading(pool.host, timeout) as scope:
                await connection.send("GET", target, {**own, **headers}, b"", scope)
                head = await connection.receive_head()
            on_failure.pop_all()
        return Download(head, connection, pool, timeout, self._download_turns)

    async def _route(self, url: str) -> tuple[_Pool, str, dict[str, str]]:
        """The pool for `url`, the target to ask it for, and the headers that HTTP itself needs."""
        scheme, _, rest = url.partition("://")
        authority, _, path = rest.partition("/")
        origin = f"{scheme}://{authority}"
        while origin not in self._pools and len(self._pools) >= MAX_POOLS:
            await self._pools.pop(next(reversed(self._pools))).aclose()
        if origin not in self._pools:
            self._pools[origin] = _Pool(self._dialer, origin)
        return self._pools[origin], f"/{path}", {"host": authority, "accept-encoding": "identity"}

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()
