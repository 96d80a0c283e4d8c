"""``lark-trio chat``: the terminal as a user of the embedded platform."""

from __future__ import annotations

import argparse
import sys
from contextlib import aclosing, suppress

import trio

from .._base.host import Host
from .._base.tasks import open_nursery
from .._client import sources
from .._client.client import BaseClient
from .._client.parts import parts_of
from ..testing import Chat, Platform
from .bots import load, run_with, serve_all, stand_in_for_credentials, stop_for_supervisor
from .chat_screen import Screen
from .chat_user import HELP, User
from .prompts import typed_lines

#: How long a script's next line waits for a bot that is busy but silent.
QUIET = 0.5


async def _converse(client: BaseClient, platform: Platform, chat: Chat, screen: Screen) -> None:
    await platform.connected(timeout=float("inf"))
    screen.say(HELP)
    user = User(platform, chat, screen)
    async with aclosing(typed_lines()) as lines:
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


async def _chat(client: BaseClient, args: argparse.Namespace, host: Host) -> int:
    async with Platform() as platform, open_nursery() as nursery:
        if args.supervisor is not None:
            await nursery.start(stop_for_supervisor, [client], args.supervisor, host)
        chat = platform.chat("You", group=args.group)
        screen = Screen(platform, chat)
        nursery.start_soon(screen.follow)
        nursery.start_soon(_converse, platform.attach(client), platform, chat, screen)
        with parts_of(client).fed_by(sources.any_link):
            fine = await serve_all([client], host)
        screen.refresh()
        nursery.cancel_scope.cancel()
    return 0 if fine else 1


def main(args: argparse.Namespace) -> int:
    stand_in_for_credentials()
    with suppress(KeyboardInterrupt):
        client = load(args.target)
        return run_with([client], lambda host: _chat(client, args, host))
    return 0
