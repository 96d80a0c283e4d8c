"""What became of each event."""

from __future__ import annotations

import html
import itertools
import json
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import trio

from ..._base.errors import describe
from ..._base.json import Object, as_object, load_object
from ..._base.story import Happening
from ..._client.parts import parts_of
from ..._wire.envelope import Envelope, parse
from ...testing import Delivery
from ...testing._bot_message import AT_TAG
from ...testing._elements import label_used
from ...testing._logins import TENANT
from ...testing._stage import Stage

#: The newest that are kept: of the stories, and of each one's steps.
STORIES = 200
STEPS = 200
#: The characters that are kept of an error, and of its traceback.
SUMMARY = 300
TRACEBACK = 20_000
#: These bring an old story to the top.
_NEWS = ("began", "resumed", "duplicate")
#: These leave an event's status as it was.
_ASIDES = ("call", "duplicate")


def _described(error: BaseException) -> Object:
    whole = "".join(traceback.format_exception(error))
    return {"summary": describe(error)[:SUMMARY], "traceback": whole[-TRACEBACK:]}


@dataclass
class Story:
    id: str
    #: What it is about.
    subject: Object
    #: None if the platform would not send it twice.
    delivery: Delivery | None = None
    began: float = field(default_factory=time.time)
    steps: deque[Object] = field(default_factory=lambda: deque(maxlen=STEPS))
    status: str = ""
    runs: int = 0
    changes: int = 0

    def add(self, what: str, detail: str, error: Object | None) -> None:
        """A step that repeats, as a stream's call does, is counted."""
        last = self.steps[-1] if self.steps else {}
        self.runs += what == "began"
        self.changes += 1
        if what not in _ASIDES:
            self.status = what
        if (last.get("what"), last.get("detail")) == (what, detail) and what in _ASIDES:
            last["times"] += 1
            return
        if error and error == last.get("error"):  # it is dead of the failure just told
            detail, error = "", None
        step = {"what": what, "detail": detail, "error": error, "run": self.runs, "times": 1}
        self.steps.append(step | {"after": time.time() - self.began})

    def describe(self) -> Object:
        return self.subject | {
            "id": self.id,
            "time": self.began,
            "again": self.delivery is not None,
            "status": self.status,
            "steps": list(self.steps),
        }


class Stories:
    """Oldest first."""

    def __init__(self, stage: Stage) -> None:
        self._stories: dict[str, Story] = {}
        self._marks = itertools.count()
        self._stage = stage

    def __iter__(self) -> Iterator[Story]:
        return iter(self._stories.values())

    @contextmanager
    def following(self, client: object) -> Iterator[None]:
        token, watchers = trio.lowlevel.current_trio_token(), parts_of(client).watchers

        def watch(happening: Happening) -> None:
            """An ``aio`` client's engine has a thread of its own."""
            error = None if happening.error is None else _described(happening.error)
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(self._happened, happening, error)

        self._stage.on_event = self._sent
        watchers.append(watch)
        try:
            yield
        finally:
            watchers.remove(watch)

    def mark(self, what: str, seconds: float = 0) -> None:
        """Note, among the events, something that was done to the bot."""
        self._story(f"mark:{next(self._marks)}", {"mark": what, "seconds": seconds})

    def delivery(self, story_id: str) -> Delivery:
        story = self._stories.get(story_id)
        if story is None or story.delivery is None:
            raise LookupError("the platform would not send that event again")
        return story.delivery

    def _sent(self, delivery: Delivery) -> None:
        if (event := parse(delivery.payload)) is None:
            return
        story = self._story(f"story:{event.key}", {})
        story.subject = {
            "type": event.type,
            "key": event.key,
            "who": event.actor,
            "label": self._label(event),
            "payload": json.dumps(load_object(delivery.payload), ensure_ascii=False, indent=2),
        }
        story.delivery = None if event.is_callback else delivery
        story.changes += 1

    def _label(self, event: Envelope) -> str:
        """Of the control that a click came from."""
        try:
            card = self._stage.message(event.card_id).content
        except LookupError:
            return ""
        return label_used(card, as_object(event.body.get("action")))

    def _happened(self, happening: Happening, error: Object | None) -> None:
        key = happening.key.removeprefix(f"{TENANT}/")  # as a store app's has it
        story = self._story(f"story:{key}", {"type": happening.type, "key": key})
        detail = happening.detail
        if happening.what == "waits":  # for the answer to a question, which may be Markdown
            detail = html.unescape(AT_TAG.sub(lambda at: f"@{self._stage.name_of(at[1])}", detail))
        story.add(happening.what, detail, error)
        if happening.what in _NEWS:
            self._stories[story.id] = self._stories.pop(story.id)

    def _story(self, story_id: str, subject: Object) -> Story:
        story = self._stories.setdefault(story_id, Story(story_id, subject))
        if len(self._stories) > STORIES:
            del self._stories[next(iter(self._stories))]
        self._stage.changed()
        return story
