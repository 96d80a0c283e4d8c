"""What ``lark-trio chat`` shows of the bot."""

from __future__ import annotations

import shlex

import trio

from ..testing import BotMessage, Chat, Platform
from .terminal import printable

#: A message's text, its controls, and whether it is streaming.
_View = tuple[str, str, bool]


class Screen:
    """Prints what is new in the bot's messages."""

    def __init__(self, platform: Platform, chat: Chat) -> None:
        self._platform = platform
        self._chat = chat
        self._shown: dict[str, _View] = {}
        self._typing: str | None = None  # the message whose line is still open
        self._comments = 0
        self.last_change = 0.0

    def say(self, line: str) -> None:
        print(("\n" if self._typing else "") + printable(line), flush=True)
        self._typing = None

    async def follow(self) -> None:
        while True:
            await self._platform.until(self._has_news, timeout=float("inf"))
            self.refresh()

    def refresh(self) -> None:
        for comment in self._chat.comments[self._comments :]:
            self._comments += 1
            self.say(f"bot (comment)> {comment}")
        for message, view in self._news():
            before, self._shown[message.id] = self._shown.get(message.id), view
            text, controls, streaming = view
            if before and self._typing == message.id and text.startswith(before[0]):
                more = text[len(before[0]) :]
            else:
                more = ("\n" if self._typing else "") + _prompt(message, before) + text
            print(printable(more), end="" if streaming else "\n", flush=True)
            self._typing = message.id if streaming else None
            # While a card streams, its controls are shown once, not after every word.
            if controls and not (streaming and before and before[1] == controls):
                self.say(f"     {controls}")
            self.last_change = trio.current_time()

    def _has_news(self) -> bool:
        return bool(self._news()) or len(self._chat.comments) > self._comments

    def _news(self) -> list[tuple[BotMessage, _View]]:
        views = ((message, _view(message)) for message in self._chat.messages[-100:])
        return [(message, view) for message, view in views if self._shown.get(message.id) != view]


def _view(message: BotMessage) -> _View:
    if message.recalled:
        return "[recalled]", "", False
    if message.file:
        return f"[{message.kind}: {message.file[0]}, {len(message.file[1])} bytes]", "", False
    controls = [f"[:{number} {label}]" for number, label in enumerate(message.buttons, 1)]
    for name, options in message.choices.items():
        controls.append(f"[:choose {shlex.quote(name)} {' | '.join(options) or '...'}]")
    return message.text, "  ".join(controls), message.streaming


def _prompt(message: BotMessage, before: _View | None) -> str:
    if before:
        return "bot> " if before[2] else "bot (edited)> "
    return "bot (topic)> " if message.in_thread else "bot> "
