"""What the parts of one engine have in common. None of these calls back into a part."""

from __future__ import annotations

import hashlib

from .._base.settings import Settings
from .._base.stats import Counters
from .._base.story import Story
from .._bot.events.context import Context
from .._bot.routing.handlers import Handlers
from .._bot.routing.places import Place
from .._store.contract import UNROUTED
from .._store.inbox import Inbox
from .acks import Ledger
from .backlog import Backlog
from .job import Job
from .lines import Lines
from .waits import Waits


class Shared:
    def __init__(self, context: Context, handlers: Handlers, inbox: Inbox, story: Story) -> None:
        self.context = context
        self.handlers = handlers
        self.inbox = inbox
        self.story = story
        self.settings: Settings = context.transport.settings
        self.counters: Counters = story.counters
        self.by_tenant = self.settings.store_app
        self.ledger = Ledger(self.settings.timing.ack_deadline, self.counters)
        self.backlog = Backlog(self.settings.limits, self.counters)
        self.lines = Lines(self.settings.limits.concurrency, inbox.clock)
        self.waits = Waits(self.lines)

    def line_up(self, job: Job, place: Place) -> None:
        """Here, and in the store if replicas take turns at that line."""
        if self.inbox.is_shared and job.entry.line != (line := self.stored_line(job, place)):
            job.entry.line = line
            self.inbox.save(job.entry)
        self.waits.line_up(job, place)

    def stored_line(self, job: Job, place: Place) -> str:
        """The store's name for a line that spans chats. It holds no user's text."""
        if not place.is_routed:
            return UNROUTED if self.handlers.plan(job.entry.type).spans_chats else ""
        name = place.line.encode(errors="surrogatepass")
        return hashlib.blake2s(name, digest_size=16).hexdigest() if place.spans_chats else ""

    def let_go(self, job: Job) -> None:
        """It has ended, or is no longer ours."""
        self.waits.close_expected(job)
        self.lines.remove(job)
        self.backlog.remove(job)

    def take(self, taker: Job, job: Job) -> None:
        """`job` is done, in the same commit as the record of `taker`'s that holds its payload."""
        self.let_go(job)
        self.inbox.forget(job.entry)
        taker.entry.takes += (job.entry.key,)
        taker.taken += (job,)
        self.inbox.save(taker.entry)

    def tell_taken(self, taker: Job) -> None:
        """A run rests or has ended, and is through with what it has taken."""
        taken, taker.taken = taker.taken, ()
        for job in taken:
            job.acks.accept()
            self.story.count(job.entry.key, job.entry.type, "handled", f"by {taker.entry.key}")
