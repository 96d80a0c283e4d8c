"""Exactly one ack for each delivery, by its deadline."""

from __future__ import annotations

from typing import Protocol

import trio

from .._base.stats import Counters
from .._base.tasks import Deadlines
from .._wire import frames


class Sender(Protocol):
    """The connection that a delivery came on."""

    def post(self, data: bytes) -> None: ...

    async def written(self) -> None: ...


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

    def post(self, delivery: Delivery, code: int, result: bytes = b"") -> bool:
        """Answer, unless it has been answered."""
        frame, delivery.frame = delivery.frame, None
        if frame is None:
            return False
        self.waiting.discard(delivery)
        seconds = trio.current_time() - delivery.arrived
        self._counters.ack_latency.add(seconds)
        if not result and code == frames.OK:
            result = delivery.empty_result
        delivery.sender.post(frames.ack(frame, code, result, seconds))
        return True

    def post_all(self, deliveries: list[Delivery], code: int, result: bytes = b"") -> bool:
        """Answer and forget these. True if any was still waiting."""
        posted = False
        for delivery in deliveries:
            posted |= self.post(delivery, code, result)
        deliveries.clear()
        return posted
