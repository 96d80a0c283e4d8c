"""The project that ``lark-trio init`` writes."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from .._base.env import VARIABLES
from .._base.settings import FEISHU, LARK
from . import starter_agent

_BOT = '''\
"""Talk to this bot with `lark-trio chat bot:client`. Serve it with `lark-trio run bot:client`."""

import trio

import lark_trio
from lark_trio import cards, filters

client = lark_trio.Client.from_env()


@client.on_message(filters.command("order"))
async def order(message: lark_trio.Message) -> None:
    buttons = cards.row(cards.button("Tea", "tea"), cards.button("Coffee", "coffee"))
    await message.reply(cards.card("What would you like?", buttons))


@client.on_card_action()
async def ordered(click: lark_trio.CardAction) -> None:
    await click.answer(cards.card(f"One {click.value}, coming up."))


@client.on_message()
async def echo(message: lark_trio.Message) -> None:
    await message.reply(f"You said: {message.text}")


if __name__ == "__main__":
    trio.run(client.serve)
'''

_TEST = '''\
"""Run this with `pytest`. It uses the embedded platform, so it needs no account or network."""

import trio

from bot import client
from lark_trio.testing import Platform


async def talk() -> None:
    async with Platform() as platform, platform.serve(client):
        chat = platform.chat()

        await chat.say("hello")
        reply = await chat.next_message()
        assert reply.text == "You said: hello"

        await chat.say("/order")
        card = await chat.next_message()
        await chat.click(card, "Tea")
        assert card.text == "One tea, coming up."


def test_the_bot_answers() -> None:
    trio.run(talk)
'''

#: For .gitignore: credentials, and an inbox with the files that lie beside it.
PRIVATE = (".env", ".env.*", "*.db", "*.db-*", "*.sqlite", "*.sqlite-*", "*.sqlite3", "*.sqlite3-*")
_IGNORED = "\n".join([*PRIVATE, ".venv/", "__pycache__/", ""])

#: The files that pytest takes settings from, in the nearest directory that has one.
PYTEST_READS = (
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
PYTEST_INI = "# Keeps pytest from using the settings of the project around this one.\n[pytest]\n"


class Project(NamedTuple):
    bot: str
    test: str
    #: The end of its ``.env``.
    settings: tuple[str, ...] = ()

    @property
    def files(self) -> dict[str, str]:
        """All that it has, besides ``.env``."""
        return {"bot.py": self.bot, "test_bot.py": self.test, ".gitignore": _IGNORED}


def _on_asyncio(source: str) -> str:
    for old, new in (
        ("import trio\n", "import asyncio\n"),
        ("import cards, filters", "import aio, cards, filters"),
        ("lark_trio.Client", "aio.Client"),
        ("trio.run(client.serve)", "asyncio.run(client.serve())"),
        ("trio.run(talk)", "asyncio.run(talk())"),
    ):
        source = source.replace(old, new)
    return source


ON_TRIO = Project(_BOT, _TEST)
ON_ASYNCIO = Project(_on_asyncio(_BOT), _on_asyncio(_TEST))
AGENT = Project(starter_agent.BOT, starter_agent.TEST, starter_agent.SETTINGS)


def env_file(project: Project, domain: str, app_id: str = "", secret: str = "") -> str:
    brand = {FEISHU: "feishu", LARK: "lark"}.get(domain, domain)
    lines = ["# From the developer console's Credentials & Basic Info. Keep this file out of git."]
    for name, value in zip(VARIABLES.values(), (app_id, secret, brand), strict=True):
        is_plain = re.fullmatch(r"[\w.:/-]*", value)
        lines.append(f"{name}={value if is_plain else json.dumps(value, ensure_ascii=False)}")
    return "\n".join([*lines, *project.settings, ""])
