"""What a client's API calls share within one Trio run."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from .._base.errors import LarkError
from .._base.host import Host
from .._base.settings import Settings
from .._net.dial import Dialer
from .._net.http import Http
from .pacing import Gates, TakenLines, Turns

T = TypeVar("T")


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
        self.lines: TakenLines = {}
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


class Sessions:
    """One for each Trio run in which calls are being made. It ends with the last of them."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._open: dict[trio.lowlevel.TrioToken, Session] = {}

    @property
    def current(self) -> Session:
        return self._open[trio.lowlevel.current_trio_token()]

    def acquire(self) -> Session:
        run = trio.lowlevel.current_trio_token()
        if (session := self._open.get(run)) is None:
            session = self._open[run] = Session(self._settings())
        session.users += 1
        return session

    async def release(self, session: Session) -> None:
        session.users -= 1
        if not session.users:
            del self._open[trio.lowlevel.current_trio_token()]
            await session.http.aclose()

    async def within(self, fn: Callable[..., Awaitable[T]], *args: object) -> T:
        session = self.acquire()
        try:
            return await fn(*args)
        finally:
            await self.release(session)

    @asynccontextmanager
    async def held(self, host: Host) -> AsyncIterator[None]:
        async with host.held():
            session = None

            async def acquire() -> None:
                nonlocal session
                session = self.acquire()  # even if the caller was cancelled meanwhile

            try:
                await host.engine(acquire)
                yield
            finally:
                if session is not None:
                    await host.engine(self.release, session)
