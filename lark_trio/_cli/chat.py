"""``lark-trio chat``: the terminal as a user of the embedded platform."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import trio

from .._base.env import VARIABLES
from .._base.host import Host
from .._base.tasks import open_nursery
from .._client.client import BaseClient
from .._client.parts import parts_of
from ..testing import BotMessage, Chat, Platform
from .bots import load, run_with, serve_all
from .terminal import printable

HELP = "Type a message. :1 presses button 1 (:1 name=value fills a form), :file PATH, :quit"
#: How long a script's next line waits for a bot that is busy but silent.
QUIET = 0.5

_View = tuple[str, tuple[str, ...], bool]


class _Screen:
    """Prints what is new in the bot's messages."""

    def __init__(self, platform: Platform, chat: Chat) -> None:
        self._platform = platform
        self._chat = chat
        self._shown: dict[str, _View] = {}
        self._typing: str | None = None  # the message whose line is still open
        self.last_change = 0.0

    def say(self, line: str) -> None:
        print(("\n" if self._typing else "") + printable(line), flush=True)
        self._typing = None

    async def follow(self) -> None:
        while True:
            await self._platform.until(self._news, timeout=float("inf"))
            self.refresh()

    def refresh(self) -> None:
        for message, view in self._news():
            before, self._shown[message.id] = self._shown.get(message.id), view
            text, buttons, streaming = view
            if before and self._typing == message.id and text.startswith(before[0]):
                more = text[len(before[0]) :]
            else:
                more = ("\n" if self._typing else "") + ("bot (edited)> " if before else "bot> ")
                more += text
            print(printable(more), end="" if streaming else "\n", flush=True)
            self._typing = message.id if streaming else None
            if buttons:
                self.say("     " + "  ".join(f"[:{n} {b}]" for n, b in enumerate(buttons, 1)))
            self.last_change = trio.current_time()

    def _news(self) -> list[tuple[BotMessage, _View]]:
        views = ((message, _view(message)) for message in self._chat.messages[-100:])
        return [(message, view) for message, view in views if self._shown.get(message.id) != view]


def _view(message: BotMessage) -> _View:
    if message.recalled:
        return "[recalled]", (), False
    if message.file:
        return f"[{message.kind}: {message.file[0]}, {len(message.file[1])} bytes]", (), False
    return message.text, tuple(message.buttons), message.streaming


async def _lines() -> AsyncIterator[str]:
    """From the descriptor: a thread left waiting in `sys.stdin` would hold its lock at exit."""
    pending = b""
    while chunk := await trio.to_thread.run_sync(
        os.read, sys.stdin.fileno(), 65536, abandon_on_cancel=True
    ):
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            yield line.decode(sys.stdin.encoding, "replace").strip()
    yield pending.decode(sys.stdin.encoding, "replace").strip()


async def _act(line: str, chat: Chat, screen: _Screen) -> None:
    word, _, rest = line.partition(" ")
    if word == ":file":
        path = await trio.Path(rest.strip().strip("'\"")).expanduser()
        image = path.suffix.lower() in (".png", ".jpg", ".jpeg", ".gif", ".webp")
        await chat.send_file(path.name, await path.read_bytes(), image=image)
    elif word.startswith(":") and word[1:].isdecimal():
        card = next((m for m in reversed(chat.messages) if m.buttons and not m.recalled), None)
        if card is None or not 1 <= int(word[1:]) <= len(card.buttons):
            raise ValueError(f"there is no button {word}")
        form = dict(field.partition("=")[::2] for field in shlex.split(rest)) or None
        ack = await chat.click(card, card.buttons[int(word[1:]) - 1], form=form)
        screen.refresh()
        if ack.code != 200:
            screen.say("(the click failed)")
        elif toast := (ack.result or {}).get("toast"):
            screen.say(f"(toast: {toast.get('content')})")
    elif word.lower() == "@bot":
        await chat.say(rest, mention_bot=True)
    else:
        await chat.say(line)


async def _converse(client: BaseClient, platform: Platform, chat: Chat, screen: _Screen) -> None:
    await platform.connected(timeout=float("inf"))
    screen.say(HELP)
    async with aclosing(_lines()) as lines:  # type: ignore[type-var]
        async for line in lines:
            if line in (":q", ":quit"):
                break
            if not line:
                continue
            if not sys.stdin.isatty():
                screen.say(f"you> {line}")
            try:
                await _act(line, chat, screen)
            except (OSError, ValueError) as error:
                screen.say(f"({error})")
            screen.last_change = trio.current_time()
            while not sys.stdin.isatty() and trio.current_time() < screen.last_change + QUIET:
                await trio.sleep(0.1)
                if not client.stats.running and not client.stats.queued:
                    break
    # At a terminal, nobody is left to wait for a conversation or an answer.
    parts_of(client).stop(grace=0.5 if sys.stdin.isatty() else None)


async def _chat(client: BaseClient, group: bool, host: Host) -> int:
    async with Platform() as platform, open_nursery() as nursery:
        chat = platform.chat("You", group=group)
        screen = _Screen(platform, chat)
        nursery.start_soon(screen.follow)
        nursery.start_soon(_converse, platform.attach(client), platform, chat, screen)
        fine = await serve_all([client], host)
        screen.refresh()
        nursery.cancel_scope.cancel()
    return 0 if fine else 1


def main(args: argparse.Namespace) -> int:
    for name in (VARIABLES["app_id"], VARIABLES["app_secret"]):
        os.environ.setdefault(name, "unused")  # for a module that reads them as it is imported
    with suppress(KeyboardInterrupt):
        client = load(args.target)
        return run_with([client], lambda host: _chat(client, args.group, host))
    return 0
