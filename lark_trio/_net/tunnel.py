"""Asking a proxy for a tunnel. A failure of any class is the proxy's."""

from __future__ import annotations

import h11
import trio

from .proxy import Proxy

MAX_HEAD = 1 << 16


async def through_http(stream: trio.abc.Stream, proxy: Proxy, host: str, port: int) -> None:
    """Make `stream`, which leads to the proxy, lead to the host."""
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = [("Host", target)]
    if proxy.login is not None:
        headers.append(("Proxy-Authorization", f"Basic {proxy.login}"))
    http = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD)
    request = http.send(h11.Request(method="CONNECT", target=target, headers=headers))
    await stream.send_all(request + http.send(h11.EndOfMessage()))
    try:
        while not isinstance(reply := http.next_event(), h11.Response):
            if reply is h11.NEED_DATA:
                http.receive_data(bytes(await stream.receive_some()))
    except h11.RemoteProtocolError:  # its words would quote whatever the proxy sent
        raise ConnectionError("it hung up, or does not speak HTTP") from None
    if not 200 <= reply.status_code < 300:
        raise ConnectionError(f"it answered {reply.status_code} {reply.reason.decode('latin-1')}")
    # The host speaks only when spoken to, so anything after the head is the proxy's own, and goes.


async def through_socks(
    addresses: list[str], proxy: Proxy, host: str, port: int
) -> trio.abc.Stream:
    """A stream to the host, by the first of the proxy's `addresses` to accept."""
    from python_socks import ProxyConnectionError, ProxyType
    from python_socks.async_.trio.v2 import Proxy as Tunnel

    kind = ProxyType.SOCKS4 if proxy.scheme == "socks4" else ProxyType.SOCKS5
    address, *others = addresses
    tunnel = Tunnel(kind, address, proxy.port, proxy.username, proxy.password, rdns=True)
    try:
        return (await tunnel.connect(host, port)).trio_stream
    except ProxyConnectionError:
        if not others:
            raise
    return await through_socks(others, proxy, host, port)
