"""A stream for the long connection that spends no scheduler pass it can avoid.

Trio's own streams take a checkpoint in every call, and several under TLS. With one event at a
time, those passes were a fifth of an event's cost. The bytes on the wire are the same.
"""

from __future__ import annotations

import socket
import ssl

import trio


class LeanStream(trio.abc.Stream):
    """For one reading and one writing task. `send_all` is a checkpoint only if it has to wait."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._socket = socket.socket(fileno=stream.socket.detach())
        self._socket.setblocking(False)
        self._tls: ssl.SSLObject | None = None

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        while self._tls is None:
            try:
                tls.do_handshake()
                self._tls = tls
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError as error:
                raise trio.BrokenResourceError from error
            await self._send(self._outgoing.read())
            if self._tls is None:
                data = await self._receive(1 << 16)
                if not data:
                    raise trio.BrokenResourceError("the peer hung up")
                self._incoming.write(data)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Under TLS this can exceed `max_bytes` by the rest of a record."""
        size, tls = max_bytes or 1 << 16, self._tls
        if tls is None:
            return await self._receive(size)
        plain: list[bytes] = []
        while not plain:
            if not self._incoming.pending:
                if not (data := await self._receive(size)):
                    break
                self._incoming.write(data)
            try:
                while self._incoming.pending:
                    if not (record := tls.read(1 << 16)):  # the peer's close_notify
                        return b"".join(plain)
                    plain.append(record)
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError as error:
                raise trio.BrokenResourceError from error
        return b"".join(plain)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        if self._tls is not None and data:
            try:
                self._tls.write(data)
            except ssl.SSLError as error:
                raise trio.BrokenResourceError from error
            data = self._outgoing.read()
        await self._send(data)

    async def _receive(self, size: int) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                return self._socket.recv(size)
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def _send(self, data: bytes | bytearray | memoryview) -> None:
        while data:
            try:
                data = data[self._socket.send(data) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._socket)
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.wait_writable(self._socket)

    async def aclose(self) -> None:
        if self._socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()
        await trio.lowlevel.checkpoint()
