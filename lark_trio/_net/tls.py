"""TLS for a client, with no pass of the scheduler of its own.

`trio.SSLStream` takes two locks and yields several times for each read and write. With it, a reply
costs more than on Node, and a lone event as much as on the Python SDKs. The protocol and every
check are still the `ssl` module's.
"""

from __future__ import annotations

import ssl

import trio

CHUNK = 1 << 16


class TlsStream(trio.abc.Stream):
    """For one reading and one writing task. After a cancelled write, it can only be closed.

    As is usual under HTTP, neither end need announce its close.
    """

    def __init__(self, transport: trio.abc.Stream, context: ssl.SSLContext, host: str) -> None:
        self.transport = transport
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._flushing = False

    @property
    def has_unread(self) -> bool:
        return bool(self._incoming.pending or self._tls.pending())

    async def do_handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError as error:
                raise trio.BrokenResourceError from error
            if not await self._fill():
                self._incoming.write_eof()  # which the next try raises
        await self._flush()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while self.has_unread or await self._fill():
            try:
                return self._tls.read(max_bytes or CHUNK)
            except ssl.SSLWantReadError:  # half a record, or one of TLS's own
                continue
            except ssl.SSLZeroReturnError:
                break
            except ssl.SSLError as error:
                raise trio.BrokenResourceError from error
        return b""

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            self._tls.write(data)
        except ssl.SSLError as error:
            raise trio.BrokenResourceError from error
        await self._flush()

    async def _fill(self) -> bool:
        """Wait for more from the peer, who may be waiting for us. False at the end."""
        await self._flush()
        return self._incoming.write(await self.transport.receive_some(CHUNK)) > 0

    async def _flush(self) -> None:
        """If the other task is at it already, that one sends our bytes too, in order."""
        while self._outgoing.pending and not self._flushing:
            self._flushing = True
            try:
                await self.transport.send_all(self._outgoing.read())
            finally:
                self._flushing = False

    async def wait_send_all_might_not_block(self) -> None:
        await self.transport.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self.transport.aclose()
