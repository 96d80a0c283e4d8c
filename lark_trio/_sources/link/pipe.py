"""The byte stream under trio-websocket."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from ..._base.errors import NetworkError
from ..._base.sleeper import Sleeper
from ..._wire.timing import Liveness

CHUNK = 1 << 16
MAX_HEAD = 1 << 16
#: Past either, reading pauses, so that a peer that takes no acks cannot fill memory.
MAX_UNSENT_BYTES = 1 << 20
MAX_UNSENT_FRAMES = 50_000
#: The longest that a frame waits for others to share its system call.
MAX_HOLD = 0.02


class Pipe(trio.abc.Stream):
    """Adds what trio-websocket lacks.

    - `send_all` only buffers, so a cancellation cannot leave half a frame on the link.
    - It tells when the reader has used up a chunk, so that frames can be handled in batches.
    - A handshake that is refused or cut short raises, where trio-websocket would hang.
    """

    def __init__(
        self,
        stream: trio.abc.Stream,
        liveness: Liveness,
        check_head: Callable[[bytes], None],
        on_chunk_end: Callable[[], None],
    ) -> None:
        self._stream = stream
        self._liveness = liveness
        self._check_head = check_head
        self._on_chunk_end = on_chunk_end
        self._head: bytes | None = b""
        self._outbox: deque[bytes] = deque()
        self._unsent = bytearray()
        self._writing = False
        self._writer = Sleeper()
        self._progress = trio.lowlevel.ParkingLot()
        #: The WebSocket's `send_message`, once the handshake is over.
        self.frame: Callable[[bytes], Awaitable[None]] | None = None
        self.mid_chunk = False

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        self.mid_chunk = False
        self._on_chunk_end()
        while len(self._unsent) > MAX_UNSENT_BYTES or len(self._outbox) > MAX_UNSENT_FRAMES:
            await self._progress.park()
        try:
            data = bytes(await self._stream.receive_some(CHUNK))
        except trio.BrokenResourceError:
            data = b""
        self._liveness.heard = trio.current_time()
        self.mid_chunk = True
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

    def post(self, message: bytes) -> None:
        """Queue a binary message."""
        self._outbox.append(message)
        self._writing = True
        self._writer.wake()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._unsent += data
        self._writing = True
        self._writer.wake()

    async def write_forever(self) -> NoReturn:
        outbox, unsent, liveness = self._outbox, self._unsent, self._liveness
        while True:
            if not (unsent or outbox):
                liveness.writing_since, self._writing = None, False
                await self._writer.sleep()
            liveness.writing_since = now = trio.current_time()
            while outbox and self.frame and len(unsent) < CHUNK:
                await self.frame(outbox[0])
                outbox.popleft()
                if outbox and trio.current_time() >= now + MAX_HOLD:
                    break
            chunk = unsent[:CHUNK]
            del unsent[:CHUNK]
            await self._stream.send_all(chunk)
            if self._progress:
                self._progress.unpark_all()

    async def written(self) -> None:
        """Wait until the writer has nothing left."""
        while self._writing:
            await self._progress.park()

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        """The socket is its owner's to close, after the last write."""
        if self.frame is None:
            raise NetworkError("the gateway's answer to the handshake was malformed")
