"""One event's way from its arrival to its end."""

from __future__ import annotations

import contextvars
import functools
import logging
import time
from collections.abc import Awaitable, Callable

import trio

from .._base.settings import Settings
from .._base.stats import Counters
from .._base.status import Board
from .._bot.event import Context, Event, Wanted
from .._bot.handling import Router
from .._bot.parsing import parse
from .._bot.typed import InChat
from .._inbox.base import Inbox, Job
from .._wire.frames import FAILED, OK, Frame, without_payload
from .acks import Acks, Delivery, Sender
from .admission import Backlog
from .chats import Chats
from .running import Runner, Skipped
from .workers import Workers

log = logging.getLogger("lark_trio.handlers")

#: A frame with a larger payload is copied without it while it waits for its ack.
SMALL_PAYLOAD = 4096
MAX_REPORTED_TYPES = 1024


class Dispatcher:
    """For one `serve`. Nothing here waits for a handler, except the workers."""

    def __init__(
        self,
        settings: Settings,
        router: Router,
        context: Context,
        inboxes: tuple[Inbox, Inbox],
        board: Board,
        counters: Counters,
    ) -> None:
        self._nursery: trio.Nursery | None = None
        self._early: list[Callable[[], Awaitable[None]]] = []
        self._settings = settings
        self._router = router
        self._context = context
        #: A callback's answer rides on its ack, so it never goes to a durable inbox.
        self._inbox, self._callback_inbox = inboxes
        self._board = board
        self._counters = counters
        self._acks = Acks(settings.timing.ack_deadline, counters)
        self._runner = runner = Runner(router, context.host, settings, counters, self._acks)
        self._workers = Workers(
            self._spawn, settings.limits.concurrency, self._run, self._timed_out
        )
        self._chats = Chats(self._spawn, self._workers.submit, runner.skips_line)
        self._backlog = Backlog(settings.limits, counters, self._workers, self._chats)
        self._storing: set[Job] = set()
        self._pristine = contextvars.copy_context()
        self._reported: set[str] = set()
        self._stopping = False
        self._abandoned = False

    def start(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        for task in (self._acks.waiting.run, self._runner.timeouts.run, *self._early):
            nursery.start_soon(task)

    def _spawn(self, task: Callable[[], Awaitable[None]]) -> None:
        if self._nursery is None:  # a durable inbox recovers events as it opens
            self._early.append(task)
        elif not self._abandoned:
            # Not the caller's context, which may be a handler's.
            self._pristine.run(self._nursery.start_soon, task)

    # Arrival

    def receive(
        self, sender: Sender, frame: Frame, payload: bytes, card_frame: bool, now: float
    ) -> None:
        if card_frame and not self._settings.answer_card_frames:
            self._report_unhandled("type=card frames", "pass answer_card_frames=True")
            return
        delivery = Delivery(
            sender, frame if len(payload) <= SMALL_PAYLOAD else without_payload(frame), now
        )
        event = parse(payload, card_frame, self._context)
        if event is None:
            log.error("answered 500 to a payload of %d bytes that is no event", len(payload))
            self._turn_away(delivery, "unknown", "unreadable", FAILED)
            return
        self._board.last_event = time.time()
        inbox = self._inbox
        if event.is_callback:
            inbox, delivery.empty_result = self._callback_inbox, self._router.empty_result

        if (job := self._backlog.jobs.get(event._key)) is not None:
            self._add_copy(job, delivery)
        elif inbox.finished(event._key, now):
            self._turn_away(delivery, event.type, "duplicate", OK)
        elif self._stopping:
            self._turn_away(delivery, event.type, "refused", FAILED)
        elif not self._router.takes(event.type) and not self._may_be_awaited(event):
            self._report_unhandled(event.type)
            self._turn_away(delivery, event.type, "unhandled", OK)
        elif not self._backlog.fits(event):
            self._backlog.note_shed(now)
            self._turn_away(delivery, event.type, "refused", FAILED)
        else:
            job = Job(event, inbox)
            self._backlog.add(job)
            self._expect(job, delivery)
            if inbox.durable:
                self._storing.add(job)
            inbox.add(job)

    def _turn_away(self, delivery: Delivery, kind: str, outcome: str, code: int) -> None:
        self._counters.count(kind, outcome)
        self._acks.post(delivery, code)

    def _expect(self, job: Job, delivery: Delivery) -> None:
        if job.inbox.durable:
            delivery.late_code = FAILED  # it is answered 200 only once it is stored
        job.deliveries.append(delivery)
        self._acks.waiting.add(delivery, delivery.arrived)

    def _add_copy(self, job: Job, delivery: Delivery) -> None:
        limits = self._settings.limits
        self._counters.count(job.event.type, "duplicate")
        if job.answer is not None:
            self._acks.post(delivery, OK, job.answer)
        elif len(self._acks.waiting) >= 2 * (limits.queue_events + limits.concurrency):
            self._acks.post(delivery, FAILED)
        else:
            if len(job.deliveries) % 256 == 255:
                job.deliveries = [d for d in job.deliveries if d.frame is not None]
            self._expect(job, delivery)

    def _may_be_awaited(self, event: Event) -> bool:
        return isinstance(event, InChat) and bool(self._chats.waiters or self._counters.running)

    def _report_unhandled(self, kind: str, fix: str = "") -> None:
        if kind not in self._reported and len(self._reported) < MAX_REPORTED_TYPES:
            self._reported.add(kind)
            fix = fix or self._router.advice(kind)
            log.warning("nothing handles %r, and this is said once: %s", kind, fix)

    # What the inbox reports

    def accepted(self, job: Job) -> None:
        if job.inbox.durable:
            self._storing.discard(job)
            self._answer_early(job, b"")
        if self._abandoned:
            return
        event = job.event
        plan = self._router.plan(event.type)
        if plan.unordered:
            self._chats.sort(job, plan.ordered)
        else:
            self._chats.place(job, plan.ordered, event.is_callback and self._router.callbacks_first)

    def declined(self, job: Job, duplicate: bool) -> None:
        self._storing.discard(job)
        self._counters.count(job.event.type, "duplicate" if duplicate else "refused")
        self._acks.post_all(job.deliveries, OK if duplicate else FAILED)
        self._backlog.remove(job)

    def recover(self, key: str, payload: bytes) -> Job | None:
        if key not in self._backlog.jobs and (event := parse(payload, False, self._context)):
            event._key = key
            self._backlog.add(Job(event, self._inbox))
        return self._backlog.jobs.get(key)

    def room(self) -> int:
        return 0 if self._stopping else self._backlog.room()

    # What a handler can ask

    async def answer(self, event: Event, result: bytes) -> bool:
        job = self._job_of(event)
        if job is None or job.answer is not None:
            await trio.lowlevel.checkpoint()
            return False
        waiting = [delivery.sender for delivery in job.deliveries if delivery.frame is not None]
        self._answer_early(job, result)
        for sender in set(waiting):  # on its way before any request that relies on it
            await sender.written()
        await trio.lowlevel.checkpoint()
        return bool(waiting)

    async def wait_for(self, asker: Event, wanted: Wanted, timeout: float) -> Event:
        owner = self._job_of(asker)
        if owner is not None:
            owner = owner.taker or owner
            for click in (owner, *owner.taken):  # no click is left spinning through a long wait
                if click.event.is_callback:
                    self._answer_early(click, b"")

        def take(job: Job) -> None:
            if owner is None or self._backlog.jobs.get(owner.key) is not owner:
                self._finish_taken(job)
                return
            # It ends with its owner, so that a durable inbox can replay the whole conversation.
            owner.taken += (job,)
            job.taker = owner
            if not job.event.is_callback:
                self._answer_early(job, b"")

        return (await self._chats.wait_for(wanted, timeout, take)).event

    def _job_of(self, event: Event) -> Job | None:
        job = self._backlog.jobs.get(event._key)
        return job if job is not None and job.event is event else None

    def _answer_early(self, job: Job, result: bytes) -> None:
        if job.answer is None:
            job.answer = result
            self._acks.post_all(job.deliveries, OK, result)

    # Running and ending

    async def _run(self, job: Job, scope: trio.CancelScope) -> None:
        outcome = await self._runner.run(job, scope)
        if isinstance(outcome, bytes):
            in_time = self._acks.post_all(job.deliveries, OK, outcome)
            if outcome and not in_time and job.event.is_callback:
                log.warning("dropped the result for event %r, as it was answered", job.event.id)
            self._succeed(job, matched=True)
        elif isinstance(outcome, Exception):
            self._fail(job, outcome)
        elif outcome is Skipped.NOT_OURS:
            self._forget(job)
        elif not (job.event.is_callback and await self._is_taken_soon(job)):
            self._acks.post_all(job.deliveries, OK)
            self._succeed(job, matched=False)

    async def _timed_out(self, job: Job) -> None:
        self._fail(job, await self._runner.timed_out(job))

    async def _is_taken_soon(self, click: Job) -> bool:
        """A click can overtake the answer to the request that sent its card."""
        for _ in range(20):
            if self._chats.offer(click):
                return True
            if not self._counters.running:
                break
            await trio.sleep(0.05)
        return False

    def _succeed(self, job: Job, matched: bool) -> None:
        kind = job.event.type
        self._counters.count(kind, "handled" if matched else "unhandled")
        if not matched and not self._router.has_handler(kind):
            self._report_unhandled(kind)
        job.inbox.end(job, None)
        if job.taken:
            taken, job.taken = job.taken, ()
            for other in taken:
                self._finish_taken(other)
        self._forget(job)

    def _finish_taken(self, job: Job) -> None:
        self._acks.post_all(job.deliveries, OK)
        self._succeed(job, matched=True)

    def _fail(self, job: Job, error: Exception) -> None:
        self._counters.count(job.event.type, "failed")
        self._acks.post_all(job.deliveries, FAILED)
        delay = job.inbox.end(job, error)
        taken, job.taken = job.taken, ()
        for other in taken:
            other.taker = None
            if other.inbox.durable:
                self._renew(other)
            else:
                self._finish_taken(other)
        if stored := [other for other in taken if other.inbox.durable]:
            self._chats.put_back(stored)
        if delay is None:
            self._forget(job)
        else:
            self._spawn(functools.partial(self._retry, job, delay))

    async def _retry(self, job: Job, delay: float) -> None:
        """It keeps its place at the head of its chat's line meanwhile."""
        await trio.sleep(delay)
        self._renew(job)
        self._workers.submit(job)

    def _renew(self, job: Job) -> None:
        """The next run must not see what the last one did to the event."""
        job.event = parse(job.event.raw, False, self._context) or job.event
        job.event._key = job.key

    def _forget(self, job: Job) -> None:
        self._backlog.remove(job)
        if job.heads_line and not self._abandoned:
            self._chats.advance(job)

    # Stopping

    async def drain(self, grace: float) -> None:
        """Refuse new events, and give the accepted ones `grace` seconds."""
        self._stopping = True
        pause = 0.002
        with trio.move_on_after(grace):
            while self._workers.load() or self._chats.unsorted or self._storing:
                await trio.sleep(pause)
                pause = min(pause * 1.5, 0.1)

    def abandon(self) -> None:
        """Answer 500 to whatever still waits. The caller then cancels the nursery."""
        self._stopping = self._abandoned = True
        self._workers.close()
        unacked, lost, kept = list[str](), list[str](), list[str]()
        for job in self._backlog.jobs.values():
            self._counters.count(job.event.type, "cancelled")
            waiting = self._acks.post_all(job.deliveries, FAILED)
            if waiting or job in self._storing:
                unacked.append(job.event.id)
            else:
                (kept if job.inbox.durable else lost).append(job.event.id)
        for ids, fate in (
            (unacked, "answered 500, for the platform to send again"),
            (kept, "kept in the inbox"),
            (lost, "already acked, and so LOST"),
        ):
            for start in range(0, len(ids), 100):
                log.warning("cancelled events, %s: %r", fate, ids[start : start + 100])
