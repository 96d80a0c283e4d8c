"""What ``lark-trio chat`` shows of the bot in the terminal."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import trio

from .._base.json import Object, as_object, dump
from ..testing import BotMessage
from ..testing._elements import all_buttons, fields_sent_by, hint_for, label_of
from ..testing._rooms import Room
from ..testing._stage import Stage
from .chat_keyboard import Keyboard
from .terminal import printable

#: Of each chat's messages, so many are watched for changes, and can be pressed or quoted.
REMEMBERED = 100
_ERASE_LINE = "\r\x1b[K"
_INDENT = "     "


class _View(NamedTuple):
    text: str
    controls: str = ""
    streaming: bool = False


def recent(rooms: Iterable[Room]) -> list[tuple[Room, BotMessage]]:
    """The bot's messages, oldest first."""
    found = [(room, each) for room in rooms for each in islice(reversed(room.from_bot), REMEMBERED)]
    return sorted(found, key=lambda pair: pair[1].id)


class Screen:
    """Prints what is new in the bot's messages, above any line that is being typed."""

    def __init__(self, stage: Stage, keyboard: Keyboard) -> None:
        #: The chat that the user is in. A message to any other says where it went.
        self.here = stage.group
        self.last_change = 0.0
        self._stage = stage
        self._keyboard = keyboard
        self._shown: dict[str, _View] = {}
        self._open: str | None = None  # the message whose line is not ended yet

    def say(self, line: str) -> None:
        self._write(f"{self._end_line()}{line}\n")

    async def follow(self) -> None:
        try:
            while True:
                await self._stage.until(self._has_news, timeout=math.inf)
                self.refresh()
        finally:
            self.refresh()  # what the bot said as it stopped

    def refresh(self) -> None:
        for room in self._stage.rooms.values():
            while room.document.unread:
                self.say(f"bot (comment)> {room.document.unread.popleft()}")
        for room, message, view in self._news():
            before, self._shown[message.id] = self._shown.get(message.id), view
            if before and self._open == message.id and view.text.startswith(before.text):
                more = view.text[len(before.text) :]
            else:
                more = self._end_line() + self._prompt(room, message, before) + view.text
            self._write(more if view.streaming else f"{more}\n")
            self._open = message.id if view.streaming else None
            # While a card streams, its controls are shown once, not after every word.
            is_known = view.streaming and before and before.controls == view.controls
            if view.controls and not is_known:
                self.say(view.controls)
            self.last_change = trio.current_time()

    def _end_line(self) -> str:
        ending, self._open = "\n" if self._open else "", None
        return ending

    def _write(self, text: str) -> None:
        text = printable(text)
        if draft := self._keyboard.draft():
            text = _ERASE_LINE + text.removeprefix("\n") + printable(draft)
        print(text, end="", flush=True)

    def _has_news(self) -> bool:
        rooms = self._stage.rooms.values()
        return bool(self._news()) or any(room.document.unread for room in rooms)

    def _news(self) -> list[tuple[Room, BotMessage, _View]]:
        """A stream waits while the user types, as the two would share a line."""
        if is_typing := bool(self._keyboard.draft()):
            self._open = None
        views = ((room, each, _view(each)) for room, each in recent(self._stage.rooms.values()))
        return [
            (room, message, view)
            for room, message, view in views
            if self._shown.get(message.id) != view and not (view.streaming and is_typing)
        ]

    def _prompt(self, room: Room, message: BotMessage, before: _View | None) -> str:
        notes = []
        if room is not self.here:
            notes.append(f"to {self._stage.name_of(room.user)}" if room.user else f"in {room.id}")
        if before and not before.streaming:
            notes.append("edited")
        elif message.in_thread and not before:
            notes.append("topic")
        return f"bot ({', '.join(notes)})> " if notes else "bot> "


def _view(message: BotMessage) -> _View:
    content = message.content
    if message.recalled:
        return _View("[recalled]")
    if message.file:
        return _View(f"[{message.kind}: {message.file[0]}, {len(message.file[1])} bytes]")
    if content.get("type") == "template":
        return _View(f"[template] {dump(as_object(content.get('data')))}")
    controls = "\n".join(_INDENT + line for line in _controls(message) if line)
    if not (message.text or controls or message.streaming):
        return _View(f"[{message.kind}] {dump(content)}")
    return _View(message.text, controls, message.streaming)


def _controls(message: BotMessage) -> Iterator[str]:
    """A line of all that can be pressed or set, and then one for each field of a form."""
    buttons = all_buttons(message.content)
    controls = [f"[:{number} {label_of(button)}]" for number, button in enumerate(buttons, 1)]
    for name, options in message.choices.items():
        controls.append(f"[:choose {shlex.quote(name)} {' | '.join(options) or '...'}]")
    yield "  ".join(controls)
    fields: dict[str, Object] = {}
    for button in buttons:
        fields |= fields_sent_by(button, message.content) or {}
    for name, field in fields.items():
        label = label_of(field) + (" (required)" if field.get("required") else "")
        yield f"{shlex.quote(name)}={hint_for(field)}  {label}".rstrip()
