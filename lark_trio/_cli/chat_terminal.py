"""``lark-trio chat`` in the terminal."""

from __future__ import annotations

import sys
from contextlib import aclosing

import trio

from .._base.tasks import open_nursery
from ..testing._stage import Stage
from .chat_bot import Bot
from .chat_keyboard import Keyboard
from .chat_screen import Screen
from .chat_user import HELP, User, command_in

#: How long a script's next line waits for a bot that is busy but silent.
QUIET = 0.5
TYPED_AHEAD = 100


async def converse(stage: Stage, bot: Bot, in_group: bool) -> None:
    keyboard = Keyboard()
    screen = Screen(stage, keyboard)
    user = User(stage, bot, screen, in_group)
    send, lines = trio.open_memory_channel[str](TYPED_AHEAD)
    async with open_nursery() as nursery:
        nursery.start_soon(screen.follow)
        nursery.start_soon(_read, keyboard, send)
        await bot.connected()
        screen.say(HELP)
        async for line in lines:
            await _act(user, line, screen, bot)
        # At a terminal, nobody is left to wait for a dialogue or an answer.
        bot.stop(grace=0.5 if sys.stdin.isatty() else None)


async def _read(keyboard: Keyboard, send: trio.MemorySendChannel[str]) -> None:
    """It runs ahead, so that a line can be edited while the last one is being answered."""
    async with send, aclosing(keyboard.lines()) as lines:
        async for line in lines:
            if command_in(line)[0] in ("q", "quit"):
                break
            if line:
                await send.send(line)


async def _act(user: User, line: str, screen: Screen, bot: Bot) -> None:
    is_script = not sys.stdin.isatty()
    if is_script:
        screen.say(f"{user.name.lower()}> {line}")
    try:
        await user.act(line)
    except (OSError, ValueError, LookupError) as error:
        screen.say(f"({error})")
    screen.last_change = trio.current_time()
    while is_script and trio.current_time() < screen.last_change + QUIET:
        await trio.sleep(0.1)
        if not bot.client.stats.running and not bot.client.stats.queued:
            break
