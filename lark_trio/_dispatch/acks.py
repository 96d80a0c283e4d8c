"""Exactly one ack for each delivery, by its deadline."""

from __future__ import annotations

from typing import Protocol

import trio

from .._stats import Counters
from .._tasks import Deadlines
from .._wire import frames


class Sender(Protocol):
    """The connection that a delivery came on."""

    def post(self, data: bytes) -> None: ...

    async def send(self, data: bytes) -> None: ...


class Delivery:
    __slots__ = ("arrived", "empty_result", "frame", "late_code", "sender")

    def __init__(self, sender: Sender, frame: frames.Frame, arrived: float) -> None:
        self.sender = sender
        #: None once it is answered.
        self.frame = frame
        self.arrived = arrived
        #: What a success with no result carries, and the answer when the deadline comes first.
        self.empty_result = b""
        self.late_code = frames.OK


class Acks:
    def __init__(self, deadline: float, counters: Counters) -> None:
        self._counters = counters
        self.waiting = Deadlines[Delivery](deadline, lambda late: self.post(late, late.late_code))

    def build(self, delivery: Delivery, code: int, result: bytes = b"") -> bytes | None:
        """The ack, for the caller to send, unless the delivery has had one."""
        frame, delivery.frame = delivery.frame, None
        if frame is None:
            return None
        self.waiting.discard(delivery)
        seconds = trio.current_time() - delivery.arrived
        self._counters.ack_latency.add(seconds)
        if not result and code == frames.OK:
            result = delivery.empty_result
        return frames.ack(frame, code, result, seconds)

    def post(self, delivery: Delivery, code: int, result: bytes = b"") -> bool:
        ack = self.build(delivery, code, result)
        if ack is not None:
            delivery.sender.post(ack)
        return ack is not None

    def post_all(self, deliveries: list[Delivery], code: int, result: bytes = b"") -> bool:
        """Answer and forget these. True if any was still waiting."""
        posted = [self.post(delivery, code, result) for delivery in deliveries]
        deliveries.clear()
        return any(posted)
