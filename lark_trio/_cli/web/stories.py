"""What became of each event."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._base.json import Object, load_object
from ..._wire.envelope import parse
from ...testing import Delivery
from ...testing._stage import Stage

#: The newest stories that are kept.
STORIES = 200


@dataclass
class Story:
    id: str
    #: What it is about, which does not change.
    subject: Object
    #: None if the platform would not send it twice.
    delivery: Delivery | None = None
    began: float = field(default_factory=time.time)
    changes: int = 0

    def describe(self) -> Object:
        return self.subject | {"id": self.id, "time": self.began, "again": bool(self.delivery)}


class Stories:
    def __init__(self, stage: Stage) -> None:
        self._stories: dict[str, Story] = {}
        self._marks = itertools.count()
        self._stage = stage
        stage.on_event = self._sent

    def __iter__(self) -> Iterator[Story]:
        return iter(self._stories.values())

    def mark(self, what: str, seconds: float = 0) -> None:
        """Note, among the events, something that was done to the bot."""
        self._add(Story(f"mark:{next(self._marks)}", {"mark": what, "seconds": seconds}))

    def delivery(self, story_id: str) -> Delivery:
        story = self._stories.get(story_id)
        if story is None or story.delivery is None:
            raise LookupError("the platform would not send that event again")
        return story.delivery

    def _sent(self, delivery: Delivery) -> None:
        if (event := parse(delivery.payload)) is None:
            return
        payload = json.dumps(load_object(delivery.payload), ensure_ascii=False, indent=2)
        subject = {"type": event.type, "key": event.key, "who": event.actor, "payload": payload}
        story = self._add(Story(f"story:{event.key}", {}))
        story.subject, story.delivery = subject, None if event.is_callback else delivery
        story.changes += 1

    def _add(self, story: Story) -> Story:
        story = self._stories.setdefault(story.id, story)
        if len(self._stories) > STORIES:
            del self._stories[next(iter(self._stories))]
        self._stage.changed()
        return story
