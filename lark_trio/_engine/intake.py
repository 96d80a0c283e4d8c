"""The door: a payload is turned away here, or becomes a job that is to be stored."""

from __future__ import annotations

import logging
import math
import time

import trio

from .._base.source import Reply
from .._base.status import LiveStatus
from .._bot.events.wanted import addresses_of
from .._store.entry import Entry
from .._wire.envelope import Envelope, parse
from .acks import Ack, Acks
from .bursts import Bursts
from .job import Job
from .shared import Shared
from .supply import Supply

log = logging.getLogger("lark_trio.handlers")


class Intake:
    def __init__(self, shared: Shared, supply: Supply, status: LiveStatus) -> None:
        self._shared = shared
        self._supply = supply
        self._status = status
        self.bursts = Bursts(shared, supply)
        self._has_only_timers = shared.handlers.has_only_timers
        self._shed_count, self._warned = 0, -math.inf

    def receive(self, payload: bytes, reply: Reply) -> None:
        """The `Sink` of every source."""
        shared = self._shared
        ack, event = shared.ledger.owe(reply), parse(payload, reply.wants_result, shared.by_tenant)
        if event is None:
            log.error("answered 500 to a payload of %d bytes that is no event", len(payload))
            shared.story.count("", "unknown", "unreadable")
            shared.ledger.pay(ack, ok=False)
            return
        if not event.is_timer:
            self._status.last_event = time.time()
        if event.is_callback:
            ack.empty_result = shared.handlers.empty_result
        addresses = addresses_of(event)
        if (job := shared.backlog.jobs.get(event.key)) is not None:
            self._add_copy(job, ack)
        elif self._supply.is_closed or self._is_full(event, addresses):
            self._shed(event, ack)
        else:
            job = Job(
                event, Entry(event.key, event.type), Acks(shared.ledger), addresses, reply.arrived
            )
            job.acks.add(ack)
            # The platform never sends a callback again, so even a stopping client runs one.
            job.is_for_later = shared.inbox.is_stopping and not event.is_callback
            is_of_use = not self._has_only_timers or shared.handlers.takes(event.type)
            self._supply.add(job, is_wanted=is_of_use and not job.is_for_later)
            if not event.is_timer and self._supply.acks_when_stored(event):
                self.bursts.note(reply)

    def _is_full(self, event: Envelope, addresses: tuple[str, ...]) -> bool:
        backlog = self._shared.backlog
        if backlog.is_roomy(event):
            return False
        if event.is_callback or self._shared.waits.expects(addresses):
            return not backlog.fits_awaited(event)
        return not backlog.fits(event, self._shared.lines.slots_spoken_for)

    def _add_copy(self, job: Job, ack: Ack) -> None:
        shared, limits = self._shared, self._shared.settings.limits
        shared.story.count(job.entry.key, job.entry.type, "duplicate")
        job.acks.add(ack)
        if shared.ledger.owed > 2 * (limits.queue_events + limits.concurrency):
            shared.ledger.pay(ack, ok=False)

    def _shed(self, event: Envelope, ack: Ack) -> None:
        self._shared.ledger.pay(ack, ok=False)
        if event.is_timer:  # it stays in the store, and comes again
            return
        self._shared.story.count(event.key, event.type, "refused")
        self._shed_count += 1
        if trio.current_time() - self._warned >= 5 and not self._supply.is_closed:
            self._warned = trio.current_time()
            log.warning(
                "the queue is full: %d event(s) answered 500 so far, for the platform to send "
                "again (a click is lost). Raise Limits.concurrency, queue_events or queue_bytes, "
                "or add a replica",
                self._shed_count,
            )
