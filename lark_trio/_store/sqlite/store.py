"""The SQLite store's face on Trio. Each method is a trip to the file's thread."""

from __future__ import annotations

import functools
import math
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

from ..._base.errors import InboxError, StoreTrouble
from ..._base.settings import Limits, Timing
from ..contract import Commit, Committed, Profile
from ..location import WAYS_OUT
from ..operating import Operations
from .commits import Commits
from .file import File
from .operating import SqliteOperations
from .space import RESERVE_FROM_EVENTS
from .thread import Thread

T = TypeVar("T")

#: Between commits of an idle client: for pruning, and for noticing that another role has ended.
IDLE_HEARTBEAT, SHARED_HEARTBEAT = 600.0, 5.0


class SqliteStore:
    is_durable = True
    lease = math.inf
    _thread: Thread
    _commits: Commits

    def __init__(self, path: str, timing: Timing, limits: Limits) -> None:
        self.name = path
        self._timing = timing
        self._idle_heartbeat = min(IDLE_HEARTBEAT, max(timing.dedupe_window, 1))
        self._limits = limits
        self._one_at_a_time = trio.Lock()

    @property
    def heartbeat(self) -> float:
        idle = self._idle_heartbeat
        return min(SHARED_HEARTBEAT, idle) if self._commits.roles.others else idle

    @asynccontextmanager
    async def opened(self, app: str) -> AsyncIterator[None]:
        try:
            self._thread = Thread()
        except OSError as error:
            raise self._unusable(error) from None
        try:
            await self._starting(functools.partial(self._open, app))
            try:
                yield
            finally:
                await self._to_its_end(self._close)
        finally:
            self._thread.close()

    async def take_over(self, profile: Profile) -> bool:
        def take() -> bool:
            commits = self._commits
            if not commits.roles.take_over(profile):
                return False
            commits.file.space.has(0, RESERVE_FROM_EVENTS)
            commits.events.role, self._thread.look = profile.role, commits.has_news
            self._thread.has_company = lambda: bool(commits.roles.others)
            return True

        return await self._starting(take)

    async def commit(self, commit: Commit) -> Committed:
        try:
            return await self._thread.run(self._commits.make, commit)
        except (sqlite3.Error, OSError) as error:
            raise self._trouble(error) from None

    async def wait_for_news(self) -> None:
        await self._thread.wait_for_news()

    def start_over(self) -> None:
        self._commits.cursor, self._commits.is_caught_up = 0, False

    @asynccontextmanager
    async def operated(self) -> AsyncIterator[Operations]:
        async with self.opened(""):
            yield SqliteOperations(self._commits.file, self._operate)

    async def _operate(self, fn: Callable[[], T]) -> T:
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            return await self._to_its_end(fn)
        except (sqlite3.Error, OSError) as error:
            raise self._trouble(error) from None

    async def _starting(self, fn: Callable[[], T]) -> T:
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            return await self._to_its_end(fn)
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from None

    async def _to_its_end(self, fn: Callable[[], T]) -> T:
        with trio.CancelScope(shield=True):
            async with self._one_at_a_time:
                result = await self._thread.run(fn)
        return result

    def _trouble(self, error: Exception) -> InboxError:
        return StoreTrouble(
            f"the inbox {self.name} failed ({error}): check its folder, the disk's free space "
            "and who else has it open"
        )

    def _unusable(self, error: Exception) -> InboxError:
        return InboxError(f"cannot use the inbox {self.name} ({error}): {WAYS_OUT}")

    # The rest blocks, and runs in the thread.

    def _open(self, app: str) -> None:
        self._commits = Commits(File(self.name, app), self._limits, self._timing)

    def _close(self) -> None:
        self._thread.look, roles = None, self._commits.roles
        try:
            self._commits.file.close(has_served=roles.profile is not None)
        finally:
            roles.close()
