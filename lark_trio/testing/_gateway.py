"""The gateway's side of a long connection."""

from __future__ import annotations

import base64
import functools
import json
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection, wrap_server_stream
from wsproto.utilities import ProtocolError

from .._base.json import Object
from .._base.tasks import open_nursery
from .._net.dial import close
from .._wire import frames
from .._wire.endpoint import TOO_MANY_CONNECTIONS
from ._outcomes import Outcomes
from ._world import KEPT, TIMEOUT, World, keep, on_trio

if TYPE_CHECKING:
    from ._chat import Chat

SERVICE = 33554678
MAX_LINKS_PER_APP = 50
_GONE = (ConnectionClosed, ProtocolError, trio.BrokenResourceError, trio.ClosedResourceError)


@dataclass(frozen=True)
class Ack:
    """A client's answer to one delivery. Its `code` is 200 for success and 500 for failure."""

    #: 200 or 500. For a webhook it is the HTTP status, or 0 if no answer came.
    code: int
    #: A callback's result, parsed.
    result: Any
    #: From the last fragment to this ack.
    seconds: float
    #: The headers of the ack's frame, or of a webhook's answer.
    headers: dict[str, str]
    #: The frame as the client sent it, or the body of a webhook's answer.
    frame: bytes = field(repr=False)


class _Wire(trio.abc.Stream):
    """A socket that can be made to swallow everything, or to take nothing."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self.stream = stream
        self.black_hole = False
        self.reading = True
        self.ended = trio.Event()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self.stream.send_all(b"" if self.black_hole else data)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        try:
            while (data := await self.stream.receive_some(1 << 16)) and self.black_hole:
                pass
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            data = b""
        if not self.reading:
            await trio.sleep_forever()
        if not data:
            self.ended.set()
        return bytes(data)

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        self.ended.set()


class Link:
    """One client's connection."""

    _ws: WebSocketConnection

    def __init__(self, gateway: Gateway, wire: _Wire, app_id: str, headers: dict[str, str]) -> None:
        #: The app that it logged in as.
        self.app_id = app_id
        #: The handshake's headers, by lower-case name.
        self.headers = headers
        #: Whether it is still up.
        self.open = True
        #: Once closed: the client's close code, or 1006 if it sent none.
        self.close_code: int | None = None
        #: The platform pings that came, as frames.
        self.pings: deque[bytes] = deque(maxlen=KEPT)
        #: The acks that came, oldest first.
        self.acks: deque[Ack] = deque(maxlen=KEPT)
        self._gateway = gateway
        self._world = gateway.world
        self._wire = wire

    @on_trio
    async def send(self, message: bytes | str) -> None:
        """Send any WebSocket message, well formed or not."""
        with suppress(*_GONE):
            await self._ws.send_message(message)

    @on_trio
    async def pong(self, config: Object | None = None) -> None:
        """Send a pong unasked, perhaps with a ``ClientConfig``."""
        await self._pong(0, config)

    @on_trio
    async def drop(self, code: int | None = None) -> None:
        """Cut the link: with a close frame if there is a `code`, else abruptly."""
        await self._drop(code)

    async def _drop(self, code: int | None) -> None:
        self.open = False
        if code is not None:
            with trio.move_on_after(1), suppress(*_GONE):
                await self._ws.aclose(code)
        self._wire.ended.set()
        await self._world.until(lambda: self.close_code, TIMEOUT, "the link did not close")

    def black_hole(self) -> None:
        """Keep TCP up, and from now on pass nothing either way."""
        self._wire.black_hole = True

    def stop_reading(self) -> None:
        """Let what the client writes pile up."""
        self._wire.reading = False

    @on_trio
    async def closed(self, timeout: float = TIMEOUT) -> int:
        """Wait for the link's end, and return the close code."""
        return await self._world.until(lambda: self.close_code, timeout, "the link did not close")

    async def _pong(self, delay: float, config: Object | None) -> None:
        await trio.sleep(delay)
        payload = json.dumps(config).encode() if config else b""
        with suppress(*_GONE):
            await self._ws.send_message(
                frames.build(frames.CONTROL, SERVICE, {"type": "pong"}, payload=payload)
            )

    async def _listen(self, nursery: trio.Nursery) -> None:
        gateway = self._gateway
        with suppress(*_GONE):
            while True:
                data = await self._ws.get_message()
                frame = frames.decode(data)
                headers = frames.headers(frame)
                assert isinstance(data, bytes)
                if headers.get("type") == "ping":
                    self.pings.append(data)
                    if gateway.pong_delay is not None:
                        nursery.start_soon(self._pong, gateway.pong_delay, gateway.client_config)
                else:
                    self._take_ack(data, frame.payload, headers)
                self._world.changed()

    def _take_ack(self, data: bytes, payload: bytes, headers: dict[str, str]) -> None:
        body = json.loads(payload)
        result = json.loads(base64.b64decode(body["data"])) if body.get("data") else None
        delivery = self._gateway.unacked.pop(headers.get("message_id", ""), None)
        seconds = trio.current_time() - delivery._sent if delivery else 0.0
        ack = Ack(body["code"], result, seconds, headers, data)
        self.acks.append(ack)
        if delivery is not None:
            delivery._ack = ack
            delivery._on_ack(ack)


class Delivery:
    """One sending of an event."""

    def __init__(self, gateway: Gateway, app_id: str, payload: bytes, kind: str) -> None:
        #: The event as it was sent.
        self.payload = payload
        #: The event's id.
        self.event_id = ""
        #: The chat message's id, if the event is a user's message.
        self.message_id = ""
        #: Of a raw or replayed event that names a chat: that one, as the event's user sees it.
        self.chat: Chat | None = None
        self._gateway = gateway
        self._world = gateway.world
        self._app_id = app_id
        self._kind = kind
        self._sent = 0.0
        self._ack: Ack | None = None
        self._on_ack: Callable[[Ack], None] = lambda ack: None

    @on_trio
    async def ack(self, timeout: float = TIMEOUT) -> Ack:
        """Wait for the client's answer."""
        return await self._world.until(lambda: self._ack, timeout, "no ack came")

    @on_trio
    async def handled(self, timeout: float = TIMEOUT) -> str:
        """Wait until the bot is through with it, retries included, or waits for a user.

        It gives ``"handled"``, ``"unhandled"``, ``"dead"`` or ``"waiting"``. The client must be one
        that the platform has made or attached.
        """
        outcome = functools.partial(self._gateway.outcomes.of, self._app_id, self.payload)
        return await self._world.until(outcome, timeout, "the event was not handled")

    @on_trio
    async def redeliver(self) -> Delivery:
        """Send the same event again, as the platform does after a failure and sometimes anyway."""
        again = Delivery(self._gateway, self._app_id, self.payload, self._kind)
        again.event_id, again.message_id = self.event_id, self.message_id
        again.chat = self.chat
        return await again._send(1)

    async def _send(self, fragments: int) -> Delivery:
        gateway, name = self._gateway, self._world.new_id("msg")
        if posts := gateway.webhooks.get(self._app_id):
            await random.choice(posts)(self)
            return self
        links = await self._world.until(
            lambda: gateway.live(self._app_id), TIMEOUT, f"no client of {self._app_id} connected"
        )
        link = random.choice(links)
        keep(gateway.unacked, name, self)
        size = -(-len(self.payload) // fragments)
        for index in random.sample(range(fragments), fragments):
            headers = {"type": self._kind, "message_id": name, "sum": str(fragments)}
            headers |= {"seq": str(index), "trace_id": f"trace_{name}"}
            part = self.payload[index * size : (index + 1) * size]
            frame = frames.build(frames.DATA, SERVICE, headers, payload=part, SeqID=time.time_ns())
            self._sent = trio.current_time()
            with suppress(*_GONE):
                await link._ws.send_message(frame)
        return self


class Gateway:
    def __init__(self, world: World) -> None:
        self.world = world
        self.outcomes = Outcomes(world)
        self.client_config: Object = {
            "PingInterval": 120,
            "ReconnectCount": -1,
            "ReconnectInterval": 120,
            "ReconnectNonce": 30,
        }
        self.pong_delay: float | None = 0.0
        self.links: deque[Link] = deque(maxlen=KEPT)
        self.unacked: dict[str, Delivery] = {}
        self.refusals: deque[dict[str, str]] = deque()
        #: By app: what posts its events, one for each replica. They then go to no link.
        self.webhooks: dict[str, list[Callable[[Delivery], Awaitable[None]]]] = {}
        self._by_app: dict[str, list[Link]] = {}
        self._tickets: dict[str, str] = {}

    def issue_resource(self, app_id: str) -> str:
        """The path and query for one connection."""
        ticket = self.world.new_id("ticket")
        keep(self._tickets, ticket, app_id)
        return f"/ws/v2?device_id=7001&service_id={SERVICE}&access_key=key_{ticket}&ticket={ticket}"

    def live(self, app_id: str | None = None) -> list[Link]:
        """The links that events can go to."""
        groups = self._by_app.values() if app_id is None else [self._by_app.get(app_id, [])]
        return [k for links in groups for k in links if k.open and not k._wire.black_hole]

    async def serve_connection(self, stream: trio.abc.Stream) -> None:
        wire, accepted = _Wire(stream), list[Link]()
        try:
            with suppress(*_GONE):
                async with open_nursery() as nursery:
                    nursery.start_soon(self._converse, nursery, wire, accepted)
                    await wire.ended.wait()
                    for _ in range(16):  # what has been read already
                        await trio.lowlevel.checkpoint()
                    nursery.cancel_scope.cancel()
        finally:
            for link in accepted:
                reason = link._ws.closed
                link.open, link.close_code = False, int(reason.code) if reason else 1006
                self._by_app[link.app_id].remove(link)
            await close(stream)
            self.world.changed()

    async def _converse(self, nursery: trio.Nursery, wire: _Wire, accepted: list[Link]) -> None:
        request = await wrap_server_stream(nursery, wire)
        ticket = dict(parse_qsl(urlsplit(request.path).query)).get("ticket", "")
        app_id = self._tickets.pop(ticket, None)
        refusal = self.refusals.popleft() if self.refusals else None
        if app_id is None:
            refusal = refusal_headers(403, None)
        elif len(self._by_app.get(app_id, ())) >= MAX_LINKS_PER_APP:
            refusal = refusal_headers(514, TOO_MANY_CONNECTIONS)
        if refusal is not None or app_id is None:
            pairs = [(name.encode(), value.encode()) for name, value in (refusal or {}).items()]
            await request.reject(403, extra_headers=pairs)
        else:
            headers = {name.decode(): value.decode() for name, value in request.headers}
            link = Link(self, wire, app_id, headers)
            link._ws = await request.accept()
            accepted.append(link)
            self.links.append(link)
            self._by_app.setdefault(app_id, []).append(link)
            self.world.changed()
            await link._listen(nursery)
        wire.ended.set()


def refusal_headers(status: int, auth_code: int | None) -> dict[str, str]:
    headers = {"handshake-status": str(status), "handshake-msg": "refused"}
    return headers | ({"handshake-autherrcode": str(auth_code or 0)} if status == 514 else {})
