"""Exactly one ack for each delivery, by its deadline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

import trio

from .._base.source import Reply
from .._base.stats import Counters


@dataclass(eq=False, slots=True)
class Ack:
    """The answer that one delivery is owed."""

    reply: Reply
    #: What a success with no result carries.
    empty_result: bytes = b""
    #: Whether it is a success if the deadline comes first.
    ok_if_late: bool = False


class Ledger:
    """All acks that are owed. They fall due in the order of arrival, so one task minds them."""

    def __init__(self, deadline: float, counters: Counters) -> None:
        self._deadline = deadline
        self._counters = counters
        self._owed: dict[Ack, None] = {}
        self._first_owed: trio.Event | None = None

    def __len__(self) -> int:
        return len(self._owed)

    def __contains__(self, ack: Ack) -> bool:
        return ack in self._owed

    def owe(self, ack: Ack) -> None:
        self._owed[ack] = None
        if self._first_owed is not None:
            self._first_owed.set()

    def pay(self, ack: Ack, ok: bool, result: bytes = b"") -> bool:
        """Answer, unless that has been done."""
        if ack not in self._owed:
            return False
        del self._owed[ack]
        self._counters.ack_latency.add(trio.current_time() - ack.reply.arrived)
        ack.reply.send(ok, (result or ack.empty_result) if ok else b"")
        return True

    def refuse_all(self) -> None:
        for ack in list(self._owed):
            self.pay(ack, ok=False)

    async def meet_deadlines(self) -> NoReturn:
        while True:
            if not self._owed:
                self._first_owed = trio.Event()
                await self._first_owed.wait()
                self._first_owed = None
            now = trio.current_time()
            oldest = next((ack.reply.arrived for ack in self._owed), now)
            # Those that fall due within 10 ms share a wake-up.
            await trio.sleep_until(max(oldest + self._deadline, now + 0.01))
            overdue, late = trio.current_time() - self._deadline, []
            for ack in self._owed:
                if ack.reply.arrived > overdue:
                    break
                late.append(ack)
            for ack in late:
                self.pay(ack, ack.ok_if_late)


class Acks:
    """The deliveries of one event. They all get the same answer."""

    __slots__ = ("_acks", "_ledger", "_result")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._acks: list[Ack] = []
        self._result: bytes | None = None

    def add(self, ack: Ack) -> None:
        if self._result is not None:
            self._ledger.pay(ack, True, self._result)
            return
        if len(self._acks) % 256 == 255:  # copies of a slow event, most of them long answered
            self._acks = self.owed()
        self._acks.append(ack)

    @property
    def came_again(self) -> bool:
        """After `refuse`, whether there has been a delivery since."""
        return bool(self._acks)

    def owed(self) -> list[Ack]:
        return [ack for ack in self._acks if ack in self._ledger]

    def accept(self, result: bytes = b"") -> bool:
        """Answer 200, to later copies too. False if no delivery was waiting for this."""
        if self._result is None:
            self._result = result
        return self._pay(True, result)

    def refuse(self) -> bool:
        """Answer 500. False if no delivery was waiting for this."""
        return self._pay(False, b"")

    def _pay(self, ok: bool, result: bytes) -> bool:
        paid = False
        for ack in self._acks:
            paid |= self._ledger.pay(ack, ok, result)
        self._acks.clear()
        return paid
