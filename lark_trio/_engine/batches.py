"""Which messages of a line make one run, and how its journal keeps them. Nothing here waits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import msgspec

from .._bot.routing.handling import HANDLER
from .._bot.routing.routes import Route
from .._journal.records import Journal
from .job import Job

MAX_MESSAGES = 50
#: A batch ends this many pauses after its first message, however steadily more come.
MAX_PAUSES = 10
#: How far down a line to look for its sender's next message.
MAX_DISTANCE = 1000
_BATCH = "batch"


def gather(route: Route, first: Job, behind: Iterable[Job]) -> tuple[list[Job], float]:
    """The messages that join `first`, and the time from which no other can."""
    later, sender = list[Job](), (first.envelope.actor, first.envelope.chat_id)
    pause = route.handler.batch
    closes, latest = first.arrived + pause, first.arrived + MAX_PAUSES * pause
    if not _is_fresh(first):
        return later, -math.inf
    for job in itertools.islice(behind, MAX_DISTANCE):
        if job.arrived >= closes:
            break
        if (job.envelope.actor, job.envelope.chat_id) != sender:
            continue
        its = job.place.batched_by
        if its is None or its.handler is not route.handler or not _is_fresh(job):
            return later, -math.inf  # a sender's own messages keep their order
        later.append(job)
        if len(later) + 1 == MAX_MESSAGES:
            return later, -math.inf
        closes = min(job.arrived + pause, latest)
    return later, closes


def _is_fresh(job: Job) -> bool:
    """A suspect takes no other message with it, and a run that has begun has its batch."""
    is_held = job.is_reserved or job.is_for_later
    return not (is_held or job.entry.is_suspect or job.entry.failures or job.handler)


def record(journal: Journal, route: Route, later: list[Job]) -> None:
    """From here on the batch is one event, which is retried, waits and dies as a whole."""
    journal.put(HANDLER, journal.draft("aside", "", route.name.encode()))
    payloads = msgspec.msgpack.encode([job.envelope.raw for job in later])
    journal.put(_BATCH, journal.draft("aside", "", payloads))


def recorded(journal: Journal) -> list[bytes]:
    """The payloads of the messages after the first."""
    found = journal.records.get(_BATCH)
    return msgspec.msgpack.decode(found.result, type=list[bytes]) if found else []
