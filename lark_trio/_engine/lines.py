"""Whose turn it is. A queued event is data in a line, and costs no task."""

from __future__ import annotations

import bisect
import heapq
import itertools
import math
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from .._base.clock import Clock
from .._base.sleeper import Sleeper
from .._bot.routing.places import Place, Priority
from .batches import gather
from .candidates import Candidates, by_number
from .job import Job

#: So many turns begin in one pass of the scheduler at most, so that acks are not kept waiting.
TOGETHER = 64


class _Line(Struct, eq=False):
    name: object
    #: Whether its turns are for finding their events' lines.
    routes: bool
    #: In the order of storing. One whose turn has begun is no longer here.
    jobs: deque[Job] = field(default_factory=deque)
    has_turn: bool = False
    #: Where it is listed, while its head needs only a slot.
    due: OrderedDict[_Line, None] | None = None


class _Agenda:
    """Lines to look at again when some number, such as the time, has reached theirs."""

    def __init__(self) -> None:
        self.heap: list[tuple[float, int, _Line]] = []
        self._listed: dict[_Line, float] = {}
        self._ties = itertools.count()

    def add(self, line: _Line, at: float) -> None:
        if self._listed.get(line) != at:
            self._listed[line] = at
            heapq.heappush(self.heap, (at, next(self._ties), line))

    def reached(self, number: float) -> list[_Line]:
        lines = []
        while self.heap and self.heap[0][0] <= number:
            lines.append(line := heapq.heappop(self.heap)[2])
            self._listed.pop(line, None)
        return lines


class Turn:
    """An event's time at the head of its line, with a slot. It ends when its block is left."""

    __slots__ = ("_came_back", "_lines", "job", "later", "line")

    def __init__(self, lines: Lines, job: Job, later: list[Job]) -> None:
        self._lines = lines
        self.job = job
        #: The rest of its batch.
        self.later = later
        #: None while it has neither line nor slot.
        self.line: _Line | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exc_info: object) -> None:
        self.leave()

    @property
    def is_overtaken(self) -> bool:
        """Whether an earlier event has joined the line since the turn began."""
        line = self.line
        return line is not None and bool(line.jobs) and line.jobs[0].number < self.job.number

    def leave(self) -> None:
        """The line moves on."""
        if (line := self.line) is not None:
            self.line = None
            self._lines._release(line, self.job)

    def repeat(self, after: float = 0, is_blocked: bool = False) -> None:
        """Its events come first again. The whole line waits for that, and for `Lines.unblock`."""
        job, place = self.job, self.job.place
        job.is_blocked = is_blocked
        if after:
            job.not_before = self._lines.clock.now() + after
            place = replace(place, priority=max(place.priority, Priority.URGENT), awaitable=False)
        self._lines.add(job, place)
        for other in self.later:
            self._lines.add(other, other.place)
        self.leave()

    async def come_back(self, is_blocked: bool = False) -> None:
        """Until it has its line's next turn. No hold applies, as its run has begun."""
        job, place, self._came_back = self.job, self.job.place, trio.Event()
        job.returning, job.is_blocked = self, is_blocked
        self._lines.add(job, Place(place.line, Priority.PROMPT, is_routed=place.is_routed))
        self.leave()
        try:
            await self._came_back.wait()
        finally:
            self._lines.remove(job)
            job.returning, job.place = None, place

    @contextmanager
    def without_slot(self) -> Iterator[None]:
        self._lines._count_slots(-1)
        try:
            yield
        finally:
            self._lines._count_slots(1)


class Lines:
    """Only the head of a line competes for a slot, so a long line starves no other."""

    def __init__(self, concurrency: int, clock: Clock) -> None:
        self.clock = clock
        self.candidates = Candidates()
        self._concurrency = concurrency
        self._under_way = 0
        self._started = itertools.count()
        self._lines: dict[object, _Line] = {}
        self._due = [OrderedDict[_Line, None]() for _ in Priority]
        self._put_off, self._behind_unrouted = _Agenda(), _Agenda()
        #: The numbers of the events whose line is not known yet, in order.
        self._unrouted: list[int] = []
        self._blocked: set[Job] = set()
        self._is_hurried = False
        #: Each holder, and the time of day at which its hold lapses.
        self._holds: dict[object, float] = {}
        self._dispatcher = Sleeper()
        self._settled = trio.lowlevel.ParkingLot()

    def add(self, job: Job, place: Place) -> None:
        job.place, job.is_queued = place, True
        if not place.is_routed:
            bisect.insort(self._unrouted, job.number)
        if place.awaitable:
            self.candidates.add(job)
        if job.is_blocked:
            self._blocked.add(job)
        name = place.line or job
        line = self._lines.get(name) or self._lines.setdefault(
            name, _Line(name, not place.is_routed)
        )
        if line.jobs and line.jobs[-1].number > job.number:
            bisect.insort(line.jobs, job, key=by_number)
        else:
            line.jobs.append(job)
        if line.jobs[0] is job:
            self._review(line)

    def remove(self, job: Job) -> None:
        """If it is queued."""
        if job.is_queued:
            self._dequeue(line := self._line_of(job), job)
            self._note_routed(line, job)
            self._review(line)

    async def next_turn(self) -> Turn:
        """Until an event's turn has come and a slot is free."""
        if next(self._started) % TOGETHER == 0:
            await trio.lowlevel.checkpoint()
        while (turn := self._start_turn()) is None:
            if self._is_hurried:
                self._settled.unpark_all()
            if self._put_off.heap or self._holds:
                alarms = [at for at, *_ in self._put_off.heap[:1]] + [*self._holds.values()]
                with self.clock.move_on_at(min(alarms)):
                    await self._dispatcher.sleep()
            else:
                await self._dispatcher.sleep()
        return turn

    @property
    def slots_spoken_for(self) -> int:
        """Those that are taken, or about to be."""
        return min(self._concurrency, self._under_way + sum(map(len, self._due)))

    # Keeping an event from starting

    def reserve(self, job: Job) -> bool:
        """Keep a queued event in its place for a wait. False if it cannot be had."""
        if job.is_reserved or not (job.is_queued and job.place.awaitable):
            return False
        job.is_reserved = True
        self._review(self._line_of(job))
        return True

    def release(self, job: Job) -> None:
        job.is_reserved = False
        if job.is_queued:
            self._review(self._line_of(job))

    def unblock(self, job: Job) -> None:
        if job in self._blocked:
            self._blocked.remove(job)
            job.is_blocked = False
            self._review(self._line_of(job))

    def unblock_shared(self) -> None:
        """All that wait for another replica, in case word of their turn was lost."""
        for job in [job for job in self._blocked if job.entry.line]:
            self.unblock(job)

    def hold(self, holder: object, seconds: float = math.inf) -> None:
        """Start only `Priority.PROMPT` turns, until `let_go` or for so many seconds."""
        self._holds[holder] = self.clock.now() + seconds
        self._dispatcher.wake()

    def let_go(self, holder: object) -> None:
        if self._holds.pop(holder, None):
            self._dispatcher.wake()

    @property
    def is_anything_held(self) -> bool:
        return bool(self._holds) and any(self._due)

    # Stopping

    def hurry(self) -> None:
        """No more messages are coming, so no batch waits for any."""
        self._is_hurried = True
        for line in self._put_off.reached(math.inf):
            if line.jobs and line.jobs[0].place.awaitable:  # as one that awaits a retry is not
                line.jobs[0].not_before = 0
            self._review(line)

    async def wait_until_idle(self) -> None:
        """After `hurry`: until no turn is under way and none is to come soon.

        It waits for no retry, and for nothing that is held back with no end in sight.
        """
        while self._under_way or self._next_due() or self._is_held_briefly():
            await self._settled.park()

    # Inside

    def _line_of(self, job: Job) -> _Line:
        return self._lines[job.place.line or job]

    def _review(self, line: _Line) -> None:
        """List a line as due, or not, by what is at its head."""
        due = None if line.has_turn or not line.jobs else self._due_list(line, line.jobs[0])
        if due is not line.due:
            if line.due is not None:
                del line.due[line]
            if due is not None:
                due[line] = None
                self._dispatcher.wake()
            line.due = due
        if not (line.jobs or line.has_turn) and self._lines.get(line.name) is line:
            del self._lines[line.name]

    def _due_list(self, line: _Line, head: Job) -> OrderedDict[_Line, None] | None:
        place = head.place
        if head.is_reserved or head.is_blocked or (head.is_for_later and place.is_routed):
            return None
        if head.not_before and head.not_before > self.clock.now():
            self._put_off.add(line, head.not_before)
            self._dispatcher.wake()
            return None
        return self._due[place.priority]

    def _next_due(self) -> OrderedDict[_Line, None] | None:
        """The most urgent lines that may start."""
        if self._put_off.heap or self._holds:
            now = self.clock.now()
            self._holds = {holder: end for holder, end in self._holds.items() if end > now}
            for line in self._put_off.reached(now):
                self._review(line)
        if self._under_way >= self._concurrency:
            return None
        return self._due[Priority.PROMPT] if self._holds else next(filter(None, self._due), None)

    def _start_turn(self) -> Turn | None:
        """A run that has rested gets its turn back here, as it has a task already."""
        while due := self._next_due():
            (line := due.popitem(last=False)[0]).due = None
            if (later := self._batch_behind(line, head := line.jobs[0])) is None:
                continue
            for job in (head, *later):
                self._dequeue(line, job)
            turn = head.returning or Turn(self, head, later)
            turn.line, line.has_turn = line, True
            self._under_way += 1
            if head.returning is None:
                return turn
            turn._came_back.set()
        return None

    def _batch_behind(self, line: _Line, head: Job) -> list[Job] | None:
        """What joins the head of a due line in its turn. None if the line is put off instead."""
        place = head.place
        if place.spans_chats and self._unrouted and self._unrouted[0] < head.number:
            self._behind_unrouted.add(line, head.number)  # which may belong in front of it
            return None
        if place.batched_by is None:
            return []
        later, closes = gather(place.batched_by, head, itertools.islice(line.jobs, 1, None))
        if closes <= trio.current_time() or self._is_hurried:
            return later
        head.not_before = self.clock.now() + max(closes - trio.current_time(), 0.001)
        self._review(line)
        return None

    def _dequeue(self, line: _Line, job: Job) -> None:
        line.jobs.remove(job)
        job.is_queued = job.is_reserved = job.is_blocked = False
        self._blocked.discard(job)
        if job.place.awaitable:
            self.candidates.remove(job)

    def _release(self, line: _Line, job: Job) -> None:
        line.has_turn = False
        self._note_routed(line, job)
        self._count_slots(-1)
        self._review(line)

    def _count_slots(self, change: int) -> None:
        self._under_way += change
        if self._under_way == self._concurrency - 1 or self._is_hurried:
            self._dispatcher.wake()

    def _note_routed(self, line: _Line, job: Job) -> None:
        """`job` has left `line`. If that was for finding its place, others may have waited."""
        if line.routes:
            del self._unrouted[bisect.bisect_left(self._unrouted, job.number)]
            for other in self._behind_unrouted.reached(next(iter(self._unrouted), math.inf)):
                self._review(other)

    def _is_held_briefly(self) -> bool:
        return any(self._due) and max(self._holds.values(), default=0) < math.inf
