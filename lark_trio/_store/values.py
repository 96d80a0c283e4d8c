"""A client's values, in whichever store it has and whether or not it serves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import trio

from .._base.clock import Clock
from .._base.errors import InboxError, StoreTrouble
from .._base.settings import Settings
from .._base.values import Call, Change, Values
from .calls import Asked, Calls
from .contract import Commit, Store
from .inbox import Inbox
from .location import MEMORY, locate, store_for
from .memory import MemoryStore
from .pace import Pace

_INTERRUPTED = "a commit to the inbox was interrupted, and may have been made"


class _Visit:
    """The calls of one Trio run while the client does not serve there."""

    def __init__(self) -> None:
        self.calls = Calls()
        self.opening = trio.Lock()


class StoredValues(Values):
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.clock = Clock()
        #: Told when a timer that has just been set will fall due. It may be called from any thread.
        self.on_timer: Callable[[float], None] | None = None
        self._settings = settings
        self._inbox: tuple[trio.lowlevel.TrioToken, Inbox] | None = None
        self._visits = WeakValueDictionary[trio.lowlevel.TrioToken, _Visit]()
        self._locks = WeakValueDictionary[object, trio.Lock]()
        #: The settings that the store was found for, and its URL.
        self._found: tuple[Settings, str] | None = None
        self.forget_all()

    def forget_all(self) -> None:
        """All that is in memory."""
        settings = self._settings()
        self._memory = MemoryStore(settings.limits, settings.timing)

    @property
    def is_durable(self) -> bool:
        """While the client serves."""
        return self._inbox is not None and self._inbox[1].store.is_durable

    async def load_store(self) -> Store:
        """It is not open yet. Finding a file and importing a driver both block."""
        settings = self._settings()
        if settings.inbox == MEMORY:
            return self._memory

        def find() -> Store:
            if self._found is None or self._found[0] is not settings:
                self._found = settings, locate(settings.inbox, settings.app_id, settings.domain)
            if (url := self._found[1]) == MEMORY:
                return self._memory
            return store_for(url, settings.timing, settings.limits)

        own = trio.CapacityLimiter(1)
        return await trio.to_thread.run_sync(find, abandon_on_cancel=True, limiter=own)

    @contextmanager
    def through(self, inbox: Inbox) -> Iterator[None]:
        """Inside the block, calls ride with the commits of a `serve`."""
        self._inbox = trio.lowlevel.current_trio_token(), inbox
        try:
            yield
        finally:
            self._inbox = None

    def now(self) -> float:
        return self.clock.now()

    def lock(self, name: str) -> trio.Lock:
        return self._locks.setdefault((trio.lowlevel.current_trio_token(), name), trio.Lock())

    async def call(self, call: Call) -> list[bytes]:
        run, serving = trio.lowlevel.current_trio_token(), self._inbox
        if serving is not None and serving[0] is run and not serving[1].is_closed:
            answer = await serving[1].call(call)
        else:
            answer = await self._visit(self._visits.setdefault(run, _Visit()), call)
        if isinstance(call, Change) and call.due < math.inf and (tell := self.on_timer):
            tell(call.due)
        return answer

    async def _visit(self, visit: _Visit, call: Call) -> list[bytes]:
        """Whoever opens the store also makes the calls of all who have come meanwhile."""
        asked = visit.calls.add(call)
        try:
            async with visit.opening:
                while asked.answer is None:
                    await self._make_calls(visit.calls)
            return await asked.wait()
        finally:
            asked.is_wanted = False

    async def _make_calls(self, calls: Calls) -> None:
        taken: list[Asked] = []
        try:
            store = await self.load_store()
            async with store.opened(self._settings().app_id):
                taken = calls.take(Pace())
                with trio.CancelScope(shield=True):
                    result = await store.commit(Commit(self.now(), calls=[a.call for a in taken]))
                calls.answer(taken, result.answers)
        except InboxError as error:
            calls.fail([a for a in taken if a.answer is None], error, the_rest_too=True)
        finally:  # Ctrl-C gets past a shield
            calls.fail([a for a in taken if a.answer is None], StoreTrouble(_INTERRUPTED))
