"""The byte stream under trio-websocket."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

import trio

from .._errors import NetworkError
from .._wire.timing import Liveness

READ_SIZE = 1 << 16
#: Unsent bytes at which reading pauses, so that a peer that takes no acks cannot fill memory.
MAX_UNSENT = 1 << 20
MAX_HEAD = 1 << 16
#: The longest that a write is held back for company.
MAX_CORK = 0.02


class Pipe(trio.abc.Stream):
    """Adds what trio-websocket lacks.

    - `send_all` never waits, so a cancellation cannot leave half a frame on the link.
    - Writes made while the reader works through one chunk leave in one system call.
    - A handshake that is refused or cut short raises, where trio-websocket would hang.
    """

    def __init__(
        self, stream: trio.abc.Stream, liveness: Liveness, check_head: Callable[[bytes], None]
    ) -> None:
        self._stream = stream
        self._liveness = liveness
        self._check_head = check_head
        self._head: bytes | None = b""
        self._unsent = bytearray()
        self._corked_until = 0.0
        self._writer = trio.lowlevel.ParkingLot()
        self._drained = trio.lowlevel.ParkingLot()
        self._writing = trio.Lock()
        #: Whether the handshake is over, which its owner says.
        self.open = False

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._unsent += data
        if trio.current_time() >= self._corked_until:
            self.uncork()

    def uncork(self) -> None:
        self._corked_until = 0.0
        if self._unsent:
            self._writer.unpark()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        self.uncork()
        while len(self._unsent) > MAX_UNSENT:
            await self._drained.park()
        try:
            data = bytes(await self._stream.receive_some(READ_SIZE))
        except trio.BrokenResourceError:
            data = b""
        self._liveness.heard = now = trio.current_time()
        self._corked_until = now + MAX_CORK
        if self._head is not None:
            self._read_head(self._head + data, ended=not data)
        return data

    def _read_head(self, received: bytes, ended: bool) -> None:
        head, complete, _ = received.partition(b"\r\n\r\n")
        self._head = None if complete else received
        if complete:
            self._check_head(head)
        elif ended or len(head) > MAX_HEAD:
            raise NetworkError("the gateway did not answer the handshake")

    async def write_forever(self) -> NoReturn:
        while True:
            while not self._unsent:
                await self._writer.park()
            await self.flush()

    async def flush(self) -> None:
        async with self._writing:
            while self._unsent:
                chunk = self._unsent[:READ_SIZE]
                del self._unsent[:READ_SIZE]
                self._liveness.writing_since = trio.current_time()
                await self._stream.send_all(chunk)
                self._drained.unpark_all()
            self._liveness.writing_since = None

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        """The socket is its owner's to close, after the last flush."""
        if not self.open:
            raise NetworkError("the gateway's answer to the handshake was malformed")
