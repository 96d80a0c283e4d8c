"""Exactly one ack for each delivery, by its deadline."""

from __future__ import annotations

import heapq
import itertools
from typing import NoReturn

import msgspec
import trio

from .._base.alarm import Alarm
from .._base.source import Reply
from .._base.stats import Counters

#: Acks that fall due this close together share a wake-up.
GRAIN = 0.01


class Ack(msgspec.Struct, eq=False):
    """The answer that one delivery is owed."""

    #: None once it has been given.
    reply: Reply | None
    #: What a success with no result carries.
    empty_result: bytes = b""
    #: Whether it is a success if the deadline comes first.
    ok_if_late: bool = False


class Ledger:
    """All acks that are owed, in a heap of deadlines that one task minds."""

    def __init__(self, deadline: float, counters: Counters) -> None:
        self.owed = 0
        self._deadline = deadline
        self._counters = counters
        self._heap: list[tuple[float, int, Ack]] = []
        self._numbers = itertools.count()
        self._alarm = Alarm()

    def owe(self, reply: Reply) -> Ack:
        ack, deadline = Ack(reply), reply.arrived + self._deadline
        heapq.heappush(self._heap, (deadline, next(self._numbers), ack))
        self.owed += 1
        self._alarm.ring_by(deadline)
        return ack

    def pay(self, ack: Ack, ok: bool, result: bytes = b"") -> bool:
        """Answer, unless that has been done."""
        reply, ack.reply = ack.reply, None
        if reply is None:
            return False
        self.owed -= 1
        self._counters.ack_latency.add(trio.current_time() - reply.arrived)
        reply.send(ok, (result or ack.empty_result) if ok else b"")
        while self._heap and self._heap[0][2].reply is None:
            heapq.heappop(self._heap)
        return True

    def refuse_all(self) -> None:
        while self._heap:
            self.pay(self._heap[0][2], ok=False)

    async def meet_deadlines(self) -> NoReturn:
        while True:
            while self._heap and self._heap[0][0] <= trio.current_time():
                self.pay(ack := self._heap[0][2], ack.ok_if_late)
            if self._heap:
                self._alarm.ring_by(max(self._heap[0][0], trio.current_time() + GRAIN))
            await self._alarm.wait()


class Acks:
    """The deliveries of one event. Once it is answered 200, so is every later copy."""

    __slots__ = ("_acks", "_is_stored", "_ledger", "_result")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._acks: list[Ack] = []
        self._result: bytes | None = None
        self._is_stored = False

    def add(self, ack: Ack) -> None:
        if self._result is not None:
            self._ledger.pay(ack, True, self._result)
            return
        if len(self._acks) % 256 == 255:  # copies of a slow event, most of them long answered
            self._acks = [owed for owed in self._acks if owed.reply]
        ack.ok_if_late = self._is_stored
        self._acks.append(ack)

    def note_stored(self) -> None:
        """From now on it is retried here, so the platform need not send it again."""
        self._is_stored = True
        for ack in self._acks:
            ack.ok_if_late = True

    def accept(self, result: bytes = b"") -> bool:
        """Answer 200. False if no delivery was waiting for this."""
        if self._result is None:
            self._result = result
        return bool(self._acks) and self._pay(True, result)

    def refuse(self) -> bool:
        """Answer 500. False if no delivery was waiting for this."""
        if self._is_stored and self._result is None:
            self._result = b""
        return self._pay(False, b"")

    async def send(self, result: bytes = b"") -> bool:
        """`accept`, and wait until that has left: a request may rely on it."""
        replies = [ack.reply for ack in self._acks if ack.reply]
        self.accept(result)
        left = [await reply.sent() is not False for reply in replies]
        await trio.lowlevel.checkpoint()
        return any(left)

    def _pay(self, ok: bool, result: bytes) -> bool:
        paid = False
        for ack in self._acks:
            paid |= self._ledger.pay(ack, ok, result)
        self._acks.clear()
        return paid
