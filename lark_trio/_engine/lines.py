"""Whose turn it is. A queued event is data in a line, and costs no task."""

from __future__ import annotations

import bisect
import heapq
import itertools
import math
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import trio

from .._bot.routing.handling import Place, Priority
from .._wire.envelope import CARD_ACTION
from .batches import gather
from .job import Job

_by_arrival = attrgetter("number")


@dataclass(eq=False, slots=True)
class _Line:
    name: object
    #: In the order of arrival. One whose turn has begun is no longer here.
    jobs: deque[Job] = field(default_factory=deque)
    #: Whether a turn is due, under way or put off. Otherwise `_review` decides what comes next.
    busy: bool = False


class _Agenda(list[tuple[float, int, _Line]]):
    """A heap of lines that are put off until some number, such as the time, has reached theirs."""

    def add(self, line: _Line, until: float) -> None:
        heapq.heappush(self, (until, line.jobs[0].number, line))

    def reached(self, number: float) -> Iterator[_Line]:
        while self and self[0][0] <= number:
            yield heapq.heappop(self)[2]


@dataclass(slots=True)
class Turn:
    """An event's time at the head of its line. No other event of that line starts meanwhile."""

    #: One event, or a batch of messages.
    jobs: list[Job]
    line: _Line

    @property
    def is_overtaken(self) -> bool:
        """Whether an earlier event has joined the line since the turn began."""
        return bool(self.line.jobs) and self.line.jobs[0].number < self.jobs[0].number


class Lines:
    """Only the head of a line competes for a slot, so a long line starves no other.

    A message whose line is not known yet waits in its chat's sorting line, and its turn there is
    for finding out.
    """

    def __init__(self) -> None:
        self._lines: dict[object, _Line] = {}
        self._due = [deque[_Line]() for _ in Priority]
        self._under_way = 0
        self._retrying, self._gathering, self._behind_unsorted = _Agenda(), _Agenda(), _Agenda()
        self._unsorted: OrderedDict[Job, None] = OrderedDict()
        #: The lines whose turn is another replica's, by name.
        self._blocked: dict[object, _Line] = {}
        self._hurried = False
        #: Each holder, and when its hold lapses.
        self._holds: dict[object, float] = {}
        #: What a conversation could take, by chat, and what one has its hand on.
        self._awaitable: dict[str | None, dict[Job, None]] = {}
        self._reserved: set[Job] = set()
        self._changed = trio.lowlevel.ParkingLot()
        self._settled = trio.lowlevel.ParkingLot()

    def add(self, job: Job, place: Place | None) -> None:
        job.place = place
        if place is None:
            self._unsorted[job] = None
        elif place.awaitable:
            self._awaitable.setdefault(_shelf(job), {})[job] = None
        name = _line_name(job)
        line = self._lines.get(name) or self._lines.setdefault(name, _Line(name))
        if line.jobs and line.jobs[-1].number > job.number:
            bisect.insort(line.jobs, job, key=_by_arrival)
            self.unblock(job)
        else:
            line.jobs.append(job)
        if not line.busy:
            self._review(line)

    # Turns

    async def wait_for_turn(self) -> None:
        """Until some event's turn has come."""
        await trio.lowlevel.checkpoint_if_cancelled()
        while not self._next_due():
            if self._retrying or self._gathering or self._holds:
                with trio.move_on_at(self._next_alarm()):
                    await self._changed.park()
            else:
                await self._changed.park()

    def start_turn(self) -> Turn | None:
        """None if a conversation has taken the event meanwhile, or its batch is still growing."""
        while due := self._next_due():
            if jobs := self._take_head(line := due.popleft()):
                self._under_way += 1
                return Turn(jobs, line)
        self._settled.unpark_all()
        return None

    def end_turn(self, turn: Turn) -> None:
        """The line moves on."""
        self._leave(turn)
        self._review(turn.line)

    def repeat_turn(self, turn: Turn, after: float) -> None:
        """The turn's events come first again, and the whole line waits for that."""
        for job in turn.jobs:
            self.add(job, job.place and job.place._replace(awaitable=False))
        self._leave(turn)
        self._retrying.add(turn.line, trio.current_time() + after)
        self._changed.unpark_all()

    def block_turn(self, turn: Turn) -> None:
        """An earlier event comes first. If another replica has it, the line waits for `unblock`."""
        is_overtaken = turn.is_overtaken
        for job in turn.jobs:
            self.add(job, job.place)
        self._leave(turn)
        if is_overtaken:
            self._review(turn.line)
        else:
            self._blocked[turn.line.name] = turn.line

    def unblock(self, job: Job) -> None:
        """Let the first of its line try again."""
        if line := self._blocked.pop(_line_name(job), None):
            self._review(line)

    def unblock_all(self) -> None:
        while self._blocked:
            self._review(self._blocked.popitem()[1])

    @property
    def turns_next(self) -> int:
        """How many of the most urgent turns could start now."""
        return len(self._next_due())

    @property
    def turns_due(self) -> int:
        return sum(map(len, self._due))

    # Holding back, and stopping

    def hold(self, holder: object, seconds: float = math.inf) -> None:
        """Start only `Priority.PROMPT` turns, until `let_go` or for so many seconds."""
        self._holds[holder] = trio.current_time() + seconds
        self._changed.unpark_all()

    def let_go(self, holder: object) -> None:
        self._holds.pop(holder, None)
        self._changed.unpark_all()

    def hurry(self) -> None:
        """No more messages are coming, so no batch waits for any."""
        self._hurried = True
        for line in self._gathering.reached(math.inf):
            self._review(line)

    async def wait_until_idle(self) -> None:
        """After `hurry`: until no turn is under way and none is to come soon.

        It waits for no retry, and for nothing that is held back with no end in sight.
        """
        while self._under_way or self._next_due() or self._is_held_briefly():
            await self._settled.park()

    # For conversations

    def awaitable(self, kind: str, chat_id: str) -> list[Job]:
        """The queued clicks, or a chat's queued messages, oldest first."""
        shelf = self._awaitable.get(None if kind == CARD_ACTION else chat_id, ())
        return sorted(shelf, key=_by_arrival)

    def reserve(self, job: Job) -> bool:
        """Keep a queued event in its place, and from starting. False if it cannot be had."""
        if job in self._reserved or job not in self._awaitable.get(_shelf(job), ()):
            return False
        self._reserved.add(job)
        return True

    def release(self, job: Job, remove: bool = False) -> None:
        """End a reservation. With `remove`, the event leaves its line."""
        self._reserved.remove(job)
        line = self._lines[_line_name(job)]
        if remove:
            self._remove(line, job)
        if self._blocked.pop(line.name, None) is not None or not line.busy:
            self._review(line)

    # Inside

    def _review(self, line: _Line) -> None:
        """Decide what comes next for a line that has no turn under way."""
        line.busy = bool(line.jobs) and line.jobs[0] not in self._reserved
        if line.busy:
            place = line.jobs[0].place
            due = self._due[Priority.PROMPT if place is None else place.priority]
            due.append(line)
            if len(due) == 1:  # whoever waits has been told of the others
                self._changed.unpark_all()
        elif not line.jobs:
            del self._lines[line.name]

    def _is_held_briefly(self) -> bool:
        return self.turns_due > 0 and max(self._holds.values(), default=0) < math.inf

    def _next_alarm(self) -> float:
        times = [agenda[0][0] for agenda in (self._retrying, self._gathering) if agenda]
        return min([*times, *self._holds.values()])

    def _next_due(self) -> deque[_Line]:
        """The most urgent lines that may start."""
        if self._retrying or self._gathering or self._holds:
            now = trio.current_time()
            self._holds = {holder: end for holder, end in self._holds.items() if end > now}
            for line in (*self._retrying.reached(now), *self._gathering.reached(now)):
                self._review(line)
        prompt, urgent, normal = self._due
        return prompt if prompt or self._holds else urgent or normal

    def _take_head(self, line: _Line) -> list[Job]:
        """The events of a due line's next turn. If there are none yet, the line is put off."""
        if not line.jobs or line.jobs[0] in self._reserved:
            self._review(line)
            return []
        head = line.jobs[0]
        jobs, place = [head], head.place
        if place and place.spans_chats and head.number > self._oldest_unsorted():
            self._behind_unsorted.add(line, head.number)  # which may belong in front of it
            return []
        if place and place.batched_by:
            behind = itertools.islice(line.jobs, 1, None)
            jobs, closes = gather(place.batched_by, head, behind, self._reserved)
            if closes > trio.current_time() and not self._hurried:
                self._gathering.add(line, closes)
                self._changed.unpark_all()
                return []
        for job in jobs:
            self._remove(line, job)
        return jobs

    def _remove(self, line: _Line, job: Job) -> None:
        line.jobs.remove(job)
        if job.place and job.place.awaitable:
            shelf = self._awaitable[name := _shelf(job)]
            del shelf[job]
            if not shelf:
                del self._awaitable[name]

    def _oldest_unsorted(self) -> float:
        return next(iter(self._unsorted)).number if self._unsorted else math.inf

    def _leave(self, turn: Turn) -> None:
        self._under_way -= 1
        if self._unsorted and turn.jobs[0] in self._unsorted:
            del self._unsorted[turn.jobs[0]]
            for line in self._behind_unsorted.reached(self._oldest_unsorted()):
                self._review(line)
        if self._hurried:
            self._settled.unpark_all()


def _line_name(job: Job) -> object:
    if job.place is None:
        return ("sorting", job.envelope.scoped(job.envelope.chat_id))
    return job.place.line or job


def _shelf(job: Job) -> str | None:
    """A wait can be for a card in any chat, so all clicks share one."""
    return None if job.envelope.type == CARD_ACTION else job.envelope.chat_id
