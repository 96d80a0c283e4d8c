"""One HTTP/1.1 connection: h11 on a stream, one exchange at a time."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import h11
import trio

from .dial import close
from .eager import EagerSocket
from .tls import TlsStream

CHUNK = 1 << 16
MAX_HEAD = 100 * 1024
#: The bytes a second that an upload must average, however steady it is.
SLOWEST_UPLOAD = 32 * 1024
FAILURES = (h11.ProtocolError, trio.BrokenResourceError, trio.ClosedResourceError)


class Connection:
    """Its callers set the deadline, and expect one of `FAILURES`."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD)

    async def send(
        self,
        method: str,
        target: str,
        headers: Iterable[tuple[str, str]],
        body: bytes,
        scope: trio.CancelScope,
    ) -> None:
        """A long body moves the deadline of `scope` on for as long as it makes progress."""
        send = self._http.send
        head = send(h11.Request(method=method, target=target, headers=list(headers)))
        # A peer that refuses a request may hang up before the end of it, and still say why.
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(head + send(h11.Data(body[:CHUNK])) if body else head)
            if len(body) > CHUNK:
                await self._send_rest(body, scope)
            send(h11.EndOfMessage())  # no bytes, as the length is in the head

    async def _send_rest(self, body: bytes, scope: trio.CancelScope) -> None:
        patience = scope.relative_deadline
        latest = scope.deadline + len(body) / SLOWEST_UPLOAD
        for start in range(CHUNK, len(body), CHUNK):
            await trio.lowlevel.checkpoint()
            await self._stream.send_all(self._http.send(h11.Data(body[start : start + CHUNK])))
            scope.deadline = min(trio.current_time() + patience, latest)

    async def receive_head(self) -> tuple[int, dict[str, str]]:
        """The status, and the headers by lower-case name."""
        while not isinstance(head := await self._next_event(), h11.Response):
            if not isinstance(head, h11.InformationalResponse):
                raise h11.RemoteProtocolError("no response")
        return head.status_code, {
            name.decode().lower(): value.decode(errors="replace")
            for name, value in head.headers.raw_items()
        }

    async def receive_chunk(self) -> bytes:
        """The body's next bytes, or none at its end."""
        event = await self._next_event()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(bytes(await self._stream.receive_some(CHUNK)))
        return event

    def reset(self) -> bool:
        """Get ready for another exchange. False if this one leaves the connection unfit for it."""
        http = self._http
        if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
            return False
        http.start_next_cycle()
        return not http.trailing_data[0]

    def is_dropped(self) -> bool:
        """Whether the peer has closed it, or spoken out of turn, while it was idle."""
        stream = self._stream
        while isinstance(stream, TlsStream):
            if stream.has_unread:
                return True
            stream = stream.transport
        if isinstance(stream, EagerSocket):
            return stream.is_readable()
        assert isinstance(stream, trio.SocketStream)
        return stream.socket.is_readable()

    async def aclose(self) -> None:
        await close(self._stream)
