"""Order within a chat, and handlers that wait for what a user does next."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import trio

from .._bot.event import Wanted
from .._bot.typed import InChat
from .._inbox.base import Job


@dataclass(eq=False)
class _Waiter:
    wanted: Wanted
    take: Callable[[Job], None]
    job: Job | None = None
    served: trio.Event = field(default_factory=trio.Event)


def _fits(job: Job, wanted: Wanted) -> bool:
    return isinstance(job.event, InChat) and job.event._is(wanted)


class Chats:
    """Only the head of a line competes for a worker, so a long line starves no other chat."""

    def __init__(
        self,
        spawn: Callable[[Callable[[], Awaitable[None]]], None],
        start: Callable[[Job, bool], None],
        skips_line: Callable[[Job], Awaitable[bool]],
    ) -> None:
        self._spawn = spawn
        self._start = start
        self._skips_line = skips_line
        #: For each chat with a job under way, the jobs behind it.
        self._lines: dict[str, deque[Job]] = {}
        #: For each chat, the messages not yet known to be ordered or not.
        self.unsorted: dict[str, deque[tuple[Job, bool]]] = {}
        #: By the chat or the card that they wait on.
        self.waiters: dict[str, list[_Waiter]] = {}

    def has_backlog(self, chat_id: str) -> bool:
        return bool(self._lines.get(chat_id) or self.unsorted.get(chat_id))

    def sort(self, job: Job, ordered: bool) -> None:
        """Like `place`, after asking the filters whether an unordered handler wants it."""
        chat_id = job.event._chat_id
        if chat_id not in self.unsorted:
            self.unsorted[chat_id] = deque()
            self._spawn(functools.partial(self._sort, chat_id))
        self.unsorted[chat_id].append((job, ordered))

    async def _sort(self, chat_id: str) -> None:
        queue = self.unsorted[chat_id]
        while queue:
            job, ordered = queue.popleft()
            if await self._skips_line(job):
                self._start(job, True)
            else:
                self.place(job, ordered, urgent=False)
            await trio.lowlevel.checkpoint()
        del self.unsorted[chat_id]

    def place(self, job: Job, ordered: bool, urgent: bool) -> None:
        if self.waiters and self.offer(job):
            return
        chat_id = job.event._chat_id
        if ordered and chat_id:
            line = self._lines.get(chat_id)
            if line is not None:
                line.append(job)
                return
            self._lines[chat_id] = deque()
            job.heads_line = True
        self._start(job, urgent)

    def put_back(self, jobs: list[Job]) -> None:
        """Return the messages that a failed conversation had taken to the front of their line."""
        chat_id = jobs[0].event._chat_id
        if (line := self._lines.get(chat_id)) is not None:
            line.extendleft(reversed(jobs))
        else:
            for job in jobs:
                self.place(job, ordered=True, urgent=False)

    def advance(self, head: Job) -> None:
        chat_id = head.event._chat_id
        if line := self._lines[chat_id]:
            job = line.popleft()
            job.heads_line = True
            self._start(job, False)
        else:
            del self._lines[chat_id]

    def offer(self, job: Job) -> bool:
        """Give `job` to a handler that waits for it, if one does."""
        if not isinstance(job.event, InChat):
            return False
        for place in (job.event.message_id, job.event.chat_id):
            for waiter in self.waiters.get(place, ()):
                if waiter.job is None and _fits(job, waiter.wanted):
                    waiter.job = job
                    waiter.take(job)
                    waiter.served.set()
                    return True
        return False

    async def wait_for(self, wanted: Wanted, timeout: float, take: Callable[[Job], None]) -> Job:
        line = self._lines.get(wanted.chat_id, deque())
        await trio.lowlevel.checkpoint_if_cancelled()
        for job in line:  # the user may have been quicker than the handler
            if _fits(job, wanted):
                line.remove(job)
                take(job)
                await trio.lowlevel.cancel_shielded_checkpoint()
                return job
        waiter = _Waiter(wanted, take)
        place = wanted.card_ids[0] if wanted.card_ids else wanted.chat_id
        self.waiters.setdefault(place, []).append(waiter)
        try:
            with trio.move_on_after(timeout):
                await waiter.served.wait()
        finally:
            self.waiters[place].remove(waiter)
            if not self.waiters[place]:
                del self.waiters[place]
        if waiter.job is None:
            raise TimeoutError(f"the user did nothing for {timeout:g} s")
        return waiter.job
