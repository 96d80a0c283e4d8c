"""The queued events that a wait could take, by address. Nothing here waits."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from operator import attrgetter

from .job import Job

by_number = attrgetter("number")


class Candidates:
    def __init__(self) -> None:
        self._at: dict[str, list[Job]] = {}
        #: Not yet listed by address, as most have their turn before any wait has looked.
        self._new: dict[Job, None] = {}

    def add(self, job: Job) -> None:
        self._new[job] = None

    def remove(self, job: Job) -> None:
        if job in self._new:
            del self._new[job]
            return
        for address in job.addresses:
            jobs = self._at[address]
            del jobs[jobs.index(job, bisect.bisect_left(jobs, job.number, key=by_number))]
            if not jobs:
                del self._at[address]

    def first_after(self, number: int, addresses: Iterable[str]) -> Job | None:
        """In the order of storing."""
        for job in self._new:
            for address in job.addresses:
                bisect.insort(self._at.setdefault(address, []), job, key=by_number)
        self._new.clear()
        lists = [self._at[address] for address in addresses if address in self._at]
        places = [(jobs, bisect.bisect(jobs, number, key=by_number)) for jobs in lists]
        return min((jobs[at] for jobs, at in places if at < len(jobs)), key=by_number, default=None)
