"""What a client's API calls share within one Trio run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import trio

from .._base.errors import LarkError
from .._base.settings import Settings
from .._net.dial import Dialer
from .._net.http import Http
from .pacing import Gates, Line, Turns


@dataclass
class _Fetch:
    lock: trio.Lock = field(default_factory=trio.Lock)
    error: LarkError | None = None


class Session:
    def __init__(self, settings: Settings) -> None:
        self.users = 0
        self.http = Http(Dialer(settings), downloads=settings.limits.requests)
        self.turns = Turns(settings.limits.requests)
        self.gates = Gates()
        self.chats: WeakValueDictionary[tuple[str, str], Line] = WeakValueDictionary()
        #: For work that may outlast the call that began it. There is one while the client serves.
        self.nursery: trio.Nursery | None = None
        self._fetches: WeakValueDictionary[Hashable, _Fetch] = WeakValueDictionary()

    async def fetch_once(
        self, what: Hashable, needed: Callable[[], bool], fetch: Callable[[], Awaitable[None]]
    ) -> None:
        """One fetch of `what` at a time, whose failure is also that of all who waited for it."""
        shared = self._fetches.setdefault(what, _Fetch())
        before = shared.error
        async with shared.lock:
            if not needed():
                return
            if shared.error is not before and shared.error is not None:
                raise shared.error
            try:
                await fetch()
            except LarkError as error:
                shared.error = error
                raise
