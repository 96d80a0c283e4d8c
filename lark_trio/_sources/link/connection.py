"""One socket's life: handshake, receive loop, acks, heartbeat, fragment expiry, close."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import trio
from msgspec import Struct
from trio_websocket import ConnectionClosed, WebSocketConnection, wrap_client_stream
from wsproto.utilities import ProtocolError

from ..._base.errors import LarkError, NetworkError, TooManyConnectionsError, quoted
from ..._base.json import load_object
from ..._base.settings import MIB, USER_AGENT, Settings
from ..._base.source import Sink
from ..._base.status import LiveStatus
from ..._base.tasks import Uninterrupted, leaves, open_nursery
from ..._net.dial import Dialer, close
from ..._wire import frames
from ..._wire.endpoint import Endpoint, handshake_refusal
from ..._wire.fragments import Reassembler, TooLarge
from ..._wire.timing import Liveness, Schedule, Send
from .options import LinkOptions
from .pipe import Pipe

log = logging.getLogger("lark_trio.link")

#: For the last acks and the closing handshake, on a healthy link and on one given up.
CLOSE_WAIT = 1.0
CLOSE_WAIT_LOST = 0.1
_LOST = (ConnectionClosed, ProtocolError, trio.BrokenResourceError, trio.ClosedResourceError)

#: A frame with a larger payload is copied without it while it waits for its ack.
SMALL_PAYLOAD = 4096


class _Reply(Struct):
    """An ack goes out on the socket that its event came by."""

    connection: Connection
    frame: frames.Frame
    arrived: float
    wants_result: bool

    def send(self, ok: bool, result: bytes) -> None:
        code, seconds = frames.OK if ok else frames.FAILED, trio.current_time() - self.arrived
        self.connection.post(frames.ack(self.frame, code, result, seconds))

    async def sent(self) -> None:
        await self.connection.written()


class Connection:
    _ws: WebSocketConnection
    _pipe: Pipe

    def __init__(
        self,
        settings: Settings,
        options: LinkOptions,
        endpoint: Endpoint,
        schedule: Schedule,
        status: LiveStatus,
        sink: Sink,
    ) -> None:
        self._settings = settings
        self._options = options
        self._endpoint = endpoint
        self._schedule = schedule
        self._status = status
        self._sink = sink
        limits = settings.limits
        self._fragments = Reassembler(
            limits.message_bytes, limits.fragments, settings.timing.fragment_timeout
        )
        self._fragment_added = trio.lowlevel.ParkingLot()
        self._batch: list[bytes | str] = []
        # A small queue must not be filled by one batch before any handler has had a turn.
        self._batch_size = max(1, min(64, limits.queue_events // 8))
        self._heartbeat_nap = trio.CancelScope()
        self._probing = False
        self._ended = trio.Event()
        self._closed = False
        self._error: LarkError | None = None

    def post(self, data: bytes) -> None:
        """Queue a frame. If the link is gone, so is the frame: the platform redelivers."""
        if not self._closed:
            self._pipe.post(data)

    async def written(self) -> None:
        """Give what was posted a moment to leave."""
        with trio.move_on_after(CLOSE_WAIT):
            await self._pipe.written()

    def end(self, error: LarkError | None = None) -> None:
        """Close the link. `run` then raises `error`, if there is one."""
        if not self._ended.is_set():
            self._error = error
            self._ended.set()

    async def run(self, on_open: Callable[[], None]) -> None:
        endpoint, timeout = self._endpoint, self._settings.timing.connect_timeout
        dialer = Dialer(self._settings)
        stream = None
        try:
            async with open_nursery() as nursery:
                tasks = Uninterrupted(nursery)  # all are needed for the closing handshake
                with trio.fail_after(timeout):
                    stream = await dialer.open(endpoint.host, endpoint.port, endpoint.secure)
                    await self._shake_hands(tasks, stream)
                tasks.start_soon(self._receive)
                tasks.start_soon(self._heartbeat, tasks)
                tasks.start_soon(self._expire_fragments)
                try:
                    on_open()
                    await self._ended.wait()
                finally:
                    await self._say_goodbye()
                nursery.cancel_scope.cancel()
        except trio.TooSlowError:
            late = f"the gateway {endpoint.authority} did not finish the handshake in {timeout:g} s"
            self.end(NetworkError(late))
        except LarkError as error:
            self.end(error)
        except Exception as error:
            # Whatever a peer makes the WebSocket stack raise, a new link is the cure.
            known = all(isinstance(leaf, (*_LOST, NetworkError)) for leaf in leaves(error))
            if hasattr(self, "_ws") and not known:
                log.exception("unexpected error on the link")
            self.end(NetworkError(f"the link to the gateway broke ({type(error).__name__})"))
        finally:
            self._closed = True
            if stream is not None:
                await close(stream)
        if self._error is not None:
            raise self._error

    async def _shake_hands(self, tasks: Uninterrupted, stream: trio.abc.Stream) -> None:
        settings, endpoint = self._settings, self._endpoint

        def check_head(head: bytes) -> None:
            refusal = handshake_refusal(head, endpoint, settings.domain)
            if isinstance(refusal, TooManyConnectionsError):  # discovery can say the same
                raise refusal from NetworkError("the gateway refused the handshake", code=514)
            if refusal is not None:
                raise refusal

        self._liveness = Liveness(self._schedule, trio.current_time())
        self._pipe = Pipe(stream, self._liveness, check_head, self._take_batch)
        tasks.start_soon(self._write)
        extra = self._options.handshake_headers
        headers = {"user-agent": USER_AGENT, **(settings.headers if extra is None else extra)}
        self._ws = await wrap_client_stream(
            tasks,  # type: ignore[arg-type]  # it only calls start_soon
            self._pipe,  # type: ignore[arg-type]  # any Stream will do
            endpoint.authority,
            endpoint.resource,
            extra_headers=[(name.encode(), value.encode()) for name, value in headers.items()],
            message_queue_size=0,
            # Past this trio-websocket closes the link, so it is well above our own limit.
            max_message_size=max(2 * settings.limits.message_bytes, 64 * MIB),
        )
        self._pipe.frame = self._ws.send_message

    async def _say_goodbye(self) -> None:
        """The last acks, then close code 1000, even when cancelled."""
        self._closed = True
        healthy = self._ended.is_set() and self._error is None
        wait = CLOSE_WAIT if healthy else CLOSE_WAIT_LOST
        with trio.move_on_after(wait, shield=True):
            await self._pipe.written()
        with trio.move_on_after(wait, shield=True), suppress(*_LOST):
            await self._ws.aclose(1000)
        with trio.move_on_after(CLOSE_WAIT_LOST, shield=True):
            await self._pipe.written()

    async def _write(self) -> None:
        try:
            await self._pipe.write_forever()
        except _LOST:
            if self._pipe.frame is None:
                raise
            await trio.sleep(CLOSE_WAIT_LOST)  # the receive loop may know the close code
            self.end(NetworkError("the link broke in a write"))

    async def _receive(self) -> None:
        """Never waits for a handler: unread messages would stall trio-websocket and its pongs."""
        batch, pipe, get_message = self._batch, self._pipe, self._ws.get_message
        try:
            while True:
                batch.append(await get_message())
                if not pipe.mid_chunk or len(batch) >= self._batch_size:
                    self._take_batch()
        except ConnectionClosed as closed:
            self._take_batch()
            reason = closed.reason
            why = f"{reason.code} {reason.reason or reason.name}" if reason else "no close code"
            self.end(NetworkError(f"the link closed ({quoted(why, self._endpoint.secrets)})"))

    def _take_batch(self) -> None:
        """Frames that came in one chunk go through each stage together, which is much cheaper."""
        if not self._batch:
            return
        self._liveness.last_frame = arrived = self._liveness.heard
        max_bytes = self._settings.limits.message_bytes
        for message in self._batch:
            try:
                frame = frames.decode(message)
                if len(message) <= max_bytes and frames.is_whole_event(frame):
                    self._deliver(frame, frame.payload, False, arrived)
                else:
                    self._take_other(frame, arrived)
            except frames.BadFrame as error:
                log.warning("skipped a frame: %s", error)
        self._batch.clear()

    def _deliver(self, frame: frames.Frame, payload: bytes, card: bool, arrived: float) -> None:
        if len(payload) > SMALL_PAYLOAD:
            frame = frames.without_payload(frame)
        self._liveness.delivered = True
        self._sink(payload, _Reply(self, frame, arrived, card))

    def _take_other(self, frame: frames.Frame, arrived: float) -> None:
        headers = frames.headers(frame)
        kind = headers.get("type")
        if frame.method == frames.DATA and kind in ("event", "card"):
            try:
                payload = self._fragments.add(headers, frame.payload, arrived)
            except TooLarge as error:
                log.error("answered a frame 500: %s", error)
                self.post(frames.ack(frame, frames.FAILED, b"", 0))
                return
            if payload is None:
                self._fragment_added.unpark()
            else:
                self._deliver(frame, payload, kind == "card", arrived)
        elif frame.method == frames.CONTROL and kind == "pong":
            self._liveness.pong()
            self._status.last_pong = time.time()
            if config := load_object(frame.payload):
                self._schedule.update(config)
                self._heartbeat_nap.cancel()
        elif kind != "ping":
            raise frames.BadFrame(f"method {frame.method} with type {kind!r:.40} is unknown")

    async def _heartbeat(self, tasks: Uninterrupted) -> None:
        while True:
            try:
                send = self._liveness.poll(trio.current_time())
            except NetworkError as error:
                self.end(error)
                return
            if Send.WEBSOCKET_PING in send and not self._probing:
                tasks.start_soon(self._probe)
            if Send.PLATFORM_PING in send or (send and self._probing):
                self.post(frames.ping(self._endpoint.service))
            with trio.CancelScope() as self._heartbeat_nap:
                await trio.sleep_until(self._liveness.due)

    async def _probe(self) -> None:
        """`Liveness` takes any bytes for the answer, and sets the deadline."""
        self._probing = True
        with suppress(*_LOST):
            await self._ws.ping()
        self._probing = False

    async def _expire_fragments(self) -> NoReturn:
        while True:
            due = self._fragments.next_expiry()
            if due is None:
                await self._fragment_added.park()
                continue
            await trio.sleep_until(due)
            # After a stall of our own, the missing fragments may be waiting in the socket.
            await trio.sleep(min(trio.current_time() - due, 1))
            if lost := self._fragments.expire(due):
                log.warning("gave up on %d event(s) whose fragments did not all arrive", lost)
