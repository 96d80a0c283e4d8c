"""Which messages of a line make one run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable

from .._bot.routing.routes import Handler
from .job import Job

MAX_MESSAGES = 50
#: A batch ends this many pauses after its first message, however steadily more come.
MAX_PAUSES = 10
#: How far down a line to look for its sender's next message.
MAX_DISTANCE = 1000


def gather(
    handler: Handler, first: Job, behind: Iterable[Job], reserved: Container[Job]
) -> tuple[list[Job], float]:
    """The batch that begins with `first`, and the time from which no message can join it."""
    batch, sender = [first], (first.envelope.actor, first.envelope.chat_id)
    latest = first.arrived + MAX_PAUSES * handler.batch
    closes = first.arrived + handler.batch
    if first.entry.is_suspect or first.instead:  # so that it takes no other message with it
        return batch, -math.inf
    for job in itertools.islice(behind, MAX_DISTANCE):
        if job.arrived >= closes:
            break
        if (job.envelope.actor, job.envelope.chat_id) != sender:
            continue
        assert job.place is not None
        if job.place.batched_by is not handler or job in reserved or job.entry.is_suspect:
            return batch, -math.inf  # a sender's own messages keep their order
        batch.append(job)
        if len(batch) == MAX_MESSAGES:
            return batch, -math.inf
        closes = min(job.arrived + handler.batch, latest)
    return batch, closes
