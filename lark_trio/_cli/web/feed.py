"""All that the page shows, as records, of which each answer carries only the changed ones."""

from __future__ import annotations

import functools
import math
import secrets
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import trio

from ..._base.json import Object, dump
from ...testing._rooms import Posted, Room
from ...testing._stage import Stage
from ..chat_bot import Bot
from .messages import describe
from .stories import Stories

#: Of each chat's messages.
SHOWN = 200
#: How long a request waits for a change, and then for those that come with it.
PATIENCE = 25.0
GATHERING = 0.03


class _Record(NamedTuple):
    #: It differs whenever `body` would.
    fingerprint: object
    version: int
    body: Object


def _shown(room: Room) -> list[Posted]:
    return list(islice(reversed(room.history), SHOWN))[::-1]


class Feed:
    def __init__(self, stage: Stage, bot: Bot, stories: Stories, name: str, in_group: bool) -> None:
        self._stage = stage
        self._bot = bot
        self._stories = stories
        self._fixed = {"name": name, "in_group": in_group}
        #: Tells this process's versions from those of the one before a reload.
        self._run = secrets.token_hex(4)
        self._version = 0
        self._records: dict[str, dict[str, _Record]] = {"en": {}, "zh": {}}

    async def changes(self, since: str, language: str) -> Object:
        """What is new after an earlier answer's ``cursor``. It waits until something is."""
        if language not in self._records:
            raise ValueError("lang is en or zh")
        prefix = f"{self._run}.{language}."
        known = int(since.removeprefix(prefix)) if since.startswith(prefix) else 0
        with trio.move_on_after(PATIENCE):
            while not self._newer(known, language):
                await self._next_change()
                await trio.sleep(GATHERING)
        records = self._newer(known, language)
        return {"run": self._run, "cursor": f"{prefix}{self._version}", "records": records}

    async def _next_change(self) -> None:
        seen = self._stage.changes
        await self._stage.until(lambda: self._stage.changes != seen, timeout=math.inf)

    def _newer(self, known: int, language: str) -> dict[str, Object]:
        before, now = self._records[language], {}
        for key, fingerprint, make in self._sources(language):
            record = before.get(key)
            if record is None or record.fingerprint != fingerprint:
                self._version += 1
                record = _Record(fingerprint, self._version, make())
            now[key] = record
        self._records[language] = now
        return {key: record.body for key, record in now.items() if record.version > known}

    def _sources(self, language: str) -> Iterator[tuple[str, object, Callable[[], Object]]]:
        stage = self._stage
        stage.admit_users()
        outline = self._outline()
        yield "outline", outline, lambda: outline
        buzzes = stage.buzzes()
        for room in stage.rooms.values():
            for posted in _shown(room):
                reactions = (*posted.reactions.values(), *posted.user_reactions)
                buzzed = buzzes.get(posted.id, [])
                state = dump(posted.content), posted.recalled, reactions, buzzed, len(stage.people)
                make = functools.partial(describe, posted, buzzed, stage, language)
                yield posted.id, state, make
        for story in self._stories:
            yield story.id, story.changes, story.describe

    def _outline(self) -> Object:
        stage = self._stage
        chats = [
            {
                "id": room.id,
                "group": room.group,
                "members": sorted(room.members),
                "messages": [posted.id for posted in _shown(room)],
            }
            for room in stage.rooms.values()
        ]
        return self._fixed | {
            "people": [{"id": open_id, "name": name} for open_id, name in stage.people.items()],
            "chats": chats,
            "stories": [story.id for story in self._stories],
            "connected": any(link.open for link in stage.links) and not self._bot.is_restarting,
            "skipped": stage.skipped,
        }
