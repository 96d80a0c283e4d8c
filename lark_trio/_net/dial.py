"""Opens a byte stream to a host: directly or through a proxy, with TLS or without."""

from __future__ import annotations

import functools
import os
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import trio

from .._base.errors import NetworkError, describe, quoted
from .._base.settings import Settings
from .._base.tasks import leaves, open_nursery
from .proxy import Proxy, from_environment, parse_proxy
from .tunnel import through_http, through_socks

T = TypeVar("T")

# OpenSSL's X509_V_ERR codes. 7 is a bad signature, as when a known CA has the issuer's name.
_UNKNOWN_ISSUER = (2, 7, 18, 19, 20, 21)
_STRICT_CHECKS = range(78, 95)

_building_context = threading.Lock()


@functools.lru_cache(maxsize=2)
def _trust_store(cert_file: str | None, cert_dir: str | None) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()  # reads the two variables itself
    if not cert_file and not cert_dir:
        context.load_verify_locations(certifi.where())  # some systems give Python no store
    return context


def _default_context() -> ssl.SSLContext:
    """Shared by all clients: it takes tens of milliseconds and about a megabyte to build."""
    with _building_context:
        return _trust_store(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def _advice(verify_code: int) -> str:
    if verify_code in _UNKNOWN_ISSUER:
        return (
            "if a proxy or a private CA signs it, that CA's whole chain must be in the file that "
            "SSL_CERT_FILE names, or in ssl_context"
        )
    if verify_code in _STRICT_CHECKS:
        return (
            "it or its CA breaks a rule of X.509 that Python enforces from 3.13 on. Have it issued "
            "again, or pass an ssl_context whose verify_flags lack ssl.VERIFY_X509_STRICT"
        )
    return "check the domain and this machine's clock, or have the certificate issued again"


def tls_failure(host: str, cause: BaseException) -> NetworkError:
    if isinstance(cause, ssl.SSLCertVerificationError):
        why, advice = cause.verify_message, _advice(cause.verify_code)
        return NetworkError(f"the certificate of {host} is not trusted ({why}): {advice}")
    return NetworkError(f"TLS with {host} failed ({describe(cause)})")


async def _outside_the_pool(fn: Callable[[], T]) -> T:
    """Under Trio's shared limiter, handlers' `to_thread` calls could hold up a reconnect."""
    return await trio.to_thread.run_sync(
        fn, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
    )


async def resolve(host: str, port: int) -> list[str]:
    """A host's addresses."""
    lookup = functools.partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    try:
        try:
            found = lookup(flags=socket.AI_NUMERICHOST)
        except socket.gaierror:
            found = await _outside_the_pool(lookup)
    except (OSError, UnicodeError) as error:
        raise NetworkError(f"cannot resolve {host} ({error}): check the name and DNS") from None
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def _connect(host: str, port: int) -> trio.abc.Stream:
    """The first of a host's addresses to accept, each given a short head start on the next."""
    streams: list[trio.SocketStream] = []
    errors: list[BaseException] = []

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            streams.append(await trio.open_tcp_stream(address, port))
            nursery.cancel_scope.cancel()
        except OSError as error:
            errors.extend(leaves(error.__cause__ or error))
            failed.set()

    try:
        async with open_nursery() as nursery:
            for address in await resolve(host, port):
                failed = trio.Event()
                nursery.start_soon(attempt, address, failed)
                with trio.move_on_after(0.25):
                    await failed.wait()
        if not streams:
            raise NetworkError(f"cannot connect to {host}:{port} ({describe(errors[0])})")
        return streams.pop()
    finally:
        for spare in streams:
            spare.socket.close()


class Dialer:
    """Its callers set the deadline. Every failure is a `NetworkError`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def ssl_context(self) -> ssl.SSLContext:
        return self._settings.ssl_context or await _outside_the_pool(_default_context)

    def proxy_for(self, host: str, port: int, secure: bool) -> Proxy | None:
        if self._settings.proxy:
            return parse_proxy(self._settings.proxy)
        return from_environment(host, port, secure) if self._settings.trust_env else None

    async def connect(self, host: str, port: int, secure: bool) -> trio.abc.Stream:
        """A stream to the host, before TLS. `secure` only chooses the proxy."""
        proxy = self.proxy_for(host, port, secure)
        return await (self._tunnel(proxy, host, port) if proxy else _connect(host, port))

    async def open(self, host: str, port: int, secure: bool) -> trio.abc.Stream:
        """A stream to the host, ready for use."""
        stream = await self.connect(host, port, secure)
        return await self.start_tls(stream, host) if secure else stream

    async def start_tls(self, stream: trio.abc.Stream, host: str) -> trio.abc.Stream:
        """Closes `stream` if it fails."""
        try:
            context = await self.ssl_context()
            try:
                secured = trio.SSLStream(
                    stream, context, server_hostname=host, https_compatible=True
                )
                await secured.do_handshake()
            except trio.BrokenResourceError as error:
                raise tls_failure(host, error.__cause__ or error) from None
        except BaseException:
            await close(stream)
            raise
        return secured

    async def _tunnel(self, proxy: Proxy, host: str, port: int) -> trio.abc.Stream:
        try:
            if proxy.scheme.startswith("socks"):
                return await through_socks(await resolve(proxy.host, proxy.port), proxy, host, port)
            stream = await _connect(proxy.host, proxy.port)
            if proxy.scheme == "https":
                stream = await self.start_tls(stream, proxy.host)
            try:
                await through_http(stream, proxy, host, port)
            except BaseException:
                await close(stream)
                raise
            return stream
        except Exception as error:  # of sockets, TLS or parsing
            reason = quoted(describe(error), [proxy.password or "", proxy.login or ""])
            raise NetworkError(
                f"the proxy {proxy} did not connect to {host}:{port} ({reason}): check its "
                "address and password, or exempt the host with NO_PROXY"
            ) from None


async def close(stream: trio.abc.Stream) -> None:
    """Release the socket at once, cancelled or not."""
    with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
        await trio.aclose_forcefully(stream)
