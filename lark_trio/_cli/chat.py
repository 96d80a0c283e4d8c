"""``lark-trio chat``: the terminal as a user of the embedded platform."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import trio

from .._base.env import VARIABLES
from .._base.host import Host
from .._base.tasks import open_nursery
from .._client import sources
from .._client.client import BaseClient
from .._client.parts import parts_of
from ..testing import Chat, Platform
from .bots import load, run_with, serve_all
from .chat_screen import Screen
from .chat_user import HELP, User

#: How long a script's next line waits for a bot that is busy but silent.
QUIET = 0.5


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


async def _converse(client: BaseClient, platform: Platform, chat: Chat, screen: Screen) -> None:
    await platform.connected(timeout=float("inf"))
    screen.say(HELP)
    user = User(platform, chat, screen)
    async with aclosing(_lines()) as lines:  # type: ignore[type-var]
        async for line in lines:
            if line in (":q", ":quit"):
                break
            if not line:
                continue
            if not sys.stdin.isatty():
                screen.say(f"you> {line}")
            try:
                await user.act(line)
            except (OSError, ValueError, LookupError) as error:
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
        screen = Screen(platform, chat)
        nursery.start_soon(screen.follow)
        nursery.start_soon(_converse, platform.attach(client), platform, chat, screen)
        with parts_of(client).fed_by(sources.any_link):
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
