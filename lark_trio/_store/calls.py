"""Calls for values and logs, while they wait to share a commit."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import trio

from .._base.errors import InboxError
from .._base.values import Append, Call, Change
from .pace import Pace


class Asked:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.is_wanted = True
        self.answer: list[bytes] | InboxError | None = None
        self._answered = trio.Event()

    def settle(self, answer: list[bytes] | InboxError) -> None:
        self.answer = answer
        self._answered.set()

    async def wait(self) -> list[bytes]:
        """If this is cancelled before a commit has taken the call, none will."""
        try:
            await self._answered.wait()
        finally:
            self.is_wanted = False
        if isinstance(self.answer, InboxError):
            raise type(self.answer)(str(self.answer))  # each caller gets a traceback of its own
        assert self.answer is not None
        return self.answer


class Calls(deque[Asked]):
    """Oldest first. Each is a task that waits, which bounds them."""

    def add(self, call: Call) -> Asked:
        self.append(asked := Asked(call))
        return asked

    def keys(self) -> set[str]:
        """Of the events that a queued call has a receipt for."""
        calls = (asked.call for asked in self)
        return {c.receipt.key for c in calls if isinstance(c, Change | Append) and c.receipt}

    def take(self, pace: Pace) -> list[Asked]:
        taken: list[Asked] = []
        size = 0
        while self and len(taken) < pace.rows and size < pace.bytes:
            if (asked := self.popleft()).is_wanted:
                taken.append(asked)
                size += size_of(asked.call)
        return taken

    def answer(self, taken: list[Asked], answers: Sequence[list[bytes] | InboxError]) -> None:
        for asked, answer in zip(taken, answers, strict=True):
            asked.settle(answer)

    def fail(self, taken: list[Asked], error: InboxError, the_rest_too: bool = False) -> None:
        for asked in (*taken, *(self if the_rest_too else ())):
            asked.settle(error)
        if the_rest_too:
            self.clear()


def size_of(call: Call) -> int:
    """What it writes."""
    if not isinstance(call, Change | Append):
        return 0
    records = call.receipt.records.values() if call.receipt else ()
    parts = [*([call.value] if isinstance(call, Change) else call.items), *records]
    return sum(len(part or b"") + 100 for part in parts)
