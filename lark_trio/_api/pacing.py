"""When a request may go: the cap on those in flight, and the pace of a rate-limited endpoint."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import trio
from msgspec import Struct

from .._base.clock import Clock
from .._base.errors import ApiError

#: The seconds between requests to an endpoint that has been limited.
LEAST_GAP = 0.01
WIDEST_GAP = 0.2
#: With no new refusal the gap halves in this long, in case the limit was somebody else's doing.
HALF_LIFE = 120.0
#: A gate that nobody has had to wait at for this long is taken away.
CALM = 10.0
MAX_GATES = 256
#: Sends a second in bulk. The platform allows 1,000 a minute, so this leaves others 85 at once.
BULK_RATE = 15


class Turns:
    """The cap. Work in the background gets three quarters of it, which leaves room for replies."""

    def __init__(self, requests: int) -> None:
        self._all = trio.Semaphore(requests)
        self._background = trio.Semaphore(max(1, requests * 3 // 4))

    def take_if_free(self, background: bool) -> bool:
        """With no checkpoint, as the request that follows is one."""
        if not self._all.value or (background and not self._background.value):
            return False
        self._all.acquire_nowait()
        if background:
            self._background.acquire_nowait()
        return True

    async def take(self, background: bool) -> None:
        if background:
            await self._background.acquire()
        try:
            await self._all.acquire()
        except BaseException:
            if background:
                self._background.release()
            raise

    def give_back(self, background: bool) -> None:
        self._all.release()
        if background:
            self._background.release()


#: The lines that are taken, by name, each with its queue. Most never have one.
TakenLines = dict[Hashable, trio.lowlevel.ParkingLot | None]


class Line(Struct):
    """A lock by name, first come first, that like a turn is no checkpoint unless it has to wait."""

    taken: TakenLines
    name: Hashable

    async def __aenter__(self) -> None:
        if self.name in self.taken:
            queue = self.taken[self.name] = self.taken[self.name] or trio.lowlevel.ParkingLot()
            await queue.park()
        else:
            self.taken[self.name] = None

    async def __aexit__(self, *exc_info: object) -> None:
        if queue := self.taken[self.name]:
            queue.unpark()  # it passes to the next
        else:
            del self.taken[self.name]


class Gate:
    """Shut while an endpoint's limit lasts. Then it lets callers by evenly, first come first."""

    def __init__(self, refusal: ApiError) -> None:
        #: The platform's latest word on it.
        self.refusal = refusal
        self._queue = trio.Lock()
        self._gap = 0.0
        self._opens = self._next = self._busy = trio.current_time()

    @property
    def is_shut(self) -> bool:
        return trio.current_time() < self._opens

    @property
    def is_busy(self) -> bool:
        return self.is_shut or self._queue.locked()

    @property
    def is_needless(self) -> bool:
        return not self._queue.locked() and trio.current_time() > self._busy + CALM

    def shut(self, refusal: ApiError, seconds: float, stated_gap: float) -> None:
        self.refusal = refusal
        if not self.is_shut:  # the requests that were in flight together count once
            self._gap = min(max(self._eased_gap() * 1.25, stated_gap * 1.1, LEAST_GAP), WIDEST_GAP)
        self._opens = self._next = self._busy = max(self._opens, trio.current_time() + seconds)

    async def wait(self) -> None:
        async with self._queue:
            while trio.current_time() < self._next:  # it may be shut again meanwhile
                self._busy = self._next
                await trio.sleep_until(self._next)
            self._next = trio.current_time() + self._eased_gap()

    def _eased_gap(self) -> float:
        return float(self._gap * 0.5 ** ((trio.current_time() - self._opens) / HALF_LIFE))


class Gates:
    """By endpoint. One that has not been limited lately has none."""

    def __init__(self) -> None:
        self._gates: dict[str, Gate] = {}

    def get(self, endpoint: str) -> Gate | None:
        if (gate := self._gates.get(endpoint)) is None or not gate.is_needless:
            return gate
        del self._gates[endpoint]
        return None

    def shut(self, endpoint: str, refusal: ApiError, seconds: float, stated_gap: float) -> None:
        gate = self._gates[endpoint] = self.get(endpoint) or Gate(refusal)
        gate.shut(refusal, seconds, stated_gap)
        if len(self._gates) > MAX_GATES:
            del self._gates[next(iter(self._gates))]


class BulkPace:
    """Sends to many keep under the platform's limit, and any other send takes one's place.

    It goes by the time of day, as it outlives a Trio run.
    """

    def __init__(self) -> None:
        self._clock = Clock()
        self._next = 0.0

    def count(self, sends: int) -> None:
        """A second that went unused is made up for. The limit itself forgets after a minute."""
        now = self._clock.now()
        self._next = min(max(self._next, now - 1) + sends / BULK_RATE, now + 60)

    async def wait(self, sends: int, gate: Callable[[], Gate | None]) -> None:
        """Nor does it join the queue at the endpoint's gate, where others would be behind it."""
        while True:
            self.count(0)
            if (early := self._next - self._clock.now()) > 0:
                await trio.sleep(max(early, 0.001))
            elif (found := gate()) is not None and found.is_busy:
                await trio.sleep(1 / BULK_RATE)
            else:
                return self.count(sends)
