"""The one interface that the dispatcher sees, and the job that passes through it."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from .._bot.event import Event


class Job:
    """One accepted event, however many times it was delivered."""

    __slots__ = (
        "answer",
        "deliveries",
        "event",
        "failures",
        "heads_line",
        "inbox",
        "key",
        "starts",
        "taken",
        "taker",
    )

    def __init__(self, event: Event, inbox: Inbox) -> None:
        self.event = event
        self.key = event._key
        self.inbox = inbox
        #: The deliveries that wait for their ack.
        self.deliveries: list[Any] = []
        #: Failed runs so far, and runs begun since the last one whose end was recorded.
        self.failures = self.starts = 0
        #: The result of an answer given before the end. Later copies get it too.
        self.answer: bytes | None = None
        #: Whether it is the one that its chat's line waits for.
        self.heads_line = False
        #: Messages and clicks that its handler took by waiting for them, or the job that took it.
        self.taken: tuple[Job, ...] = ()
        self.taker: Job | None = None


class Owner(Protocol):
    """The dispatcher, as an inbox sees it."""

    def accepted(self, job: Job) -> None:
        """`job` is new, and as safe as this inbox can make it."""

    def declined(self, job: Job, duplicate: bool) -> None:
        """`job` must not run: it is a duplicate, or it could not be stored."""

    def recover(self, key: str, payload: bytes) -> Job | None:
        """The job for an event found unfinished in the store. `accepted` follows."""

    def room(self) -> int:
        """How many more events fit in the queue."""


class Inbox(Protocol):
    #: Whether an accepted event survives the process, and so can be acked at once.
    durable: bool

    def open(self, owner: Owner) -> AbstractAsyncContextManager[object]:
        """For as long as the client serves."""

    def finished(self, key: str, now: float) -> bool:
        """Whether this event is known to be done, without asking any store."""

    def add(self, job: Job) -> None:
        """Leads to `Owner.accepted` or `Owner.declined`, now or later."""

    async def begin(self, job: Job) -> bool:
        """Wait until `job` may run. False if it is no longer ours."""

    def end(self, job: Job, error: BaseException | None) -> float | None:
        """Record how a run ended. Returns the seconds until the next one, if there is to be one."""
