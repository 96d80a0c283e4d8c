"""What mypy and pyright make of a user's code."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, needs

from lark_trio._bot.events.typed import _CLASSES

EVENTS = ["Message", "CardAction", "Reaction", "Membership", "MenuClick", "Comment", "Timer"]
DECORATORS = {
    "on_message()": "Message",
    "on_card_action()": "CardAction",
    "on_reaction()": "Reaction",
    "on_bot_added()": "Membership",
    "on_bot_removed()": "Membership",
    "on_menu()": "MenuClick",
    "on_comment()": "Comment",
    'on_timer("remind")': "Timer",
    'on_schedule("0 9 * * *", timezone="UTC")': "Timer",
    'on("*")': "Event",
    'on("contact.user.created_v3")': "Event",
    **{f'on("{kind}")': made.__name__ for kind, made in _CLASSES.items()},
}
HEADER = f"""\
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final
from typing_extensions import assert_type
from lark_trio import CallNext, Client, Event, Router, aio, filters, {", ".join(EVENTS)}
from lark_trio.testing import Platform
client, aio_client, router = Client("a", "b"), aio.Client("a", "b"), Router()
"""
ACCEPTED = [
    """
    @client.on_message(filters.command("a", help="b") & filters.direct, lambda m: m.text)
    @router.on_card_action(lambda click: click.value)
    @client.on("im.message.receive_v1")
    async def f(event: Message | CardAction, extra: int = 0) -> int: return extra
    async def use(message: Message) -> None: assert_type(await f(event=message, extra=1), int)
    """,
    """
    KIND: Final = "im.message.receive_v1"
    @client.on(KIND)
    async def f(message: Message) -> None: ...
    """,
    """
    class Bot:
        async def answer(self, message: Message) -> None: ...
    client.on_message()(Bot().answer)
    client.add_help(filters.direct, lambda message: message.mentions_bot, title="Commands")
    """,
    """
    @client.middleware
    @aio_client.middleware
    @router.middleware
    async def f(event: Event, call_next: CallNext) -> Any: return await call_next()
    """,
    """
    @client.on_error
    @aio_client.on_error
    @router.on_error
    async def f(event: Event, error: BaseException) -> None: ...
    """,
    """
    @client.lifespan
    @router.lifespan
    async def f(client: Client) -> AsyncIterator[None]: yield
    """,
    """
    @aio_client.lifespan
    @asynccontextmanager
    async def f(client: aio.Client) -> AsyncGenerator[None, None]: yield
    """,
    """
    async def f(platform: Platform) -> None:
        async with platform.serve(client, raise_errors=True) as served: assert_type(served, Client)
    """,
]
REFUSED = [
    "@client.on_message()\ndef f(message: Message) -> None: ...",
    "@client.on_message()\nasync def f() -> None: ...",
    "@client.on_message()\n@client.on_menu()\nasync def f(click: MenuClick) -> None: ...",
    "@client.on_message()\n@client.on_menu()\nasync def f(message: Message) -> None: ...",
    "@client.on_menu(lambda click: click.text)\nasync def f(click: MenuClick) -> None: ...",
    "@client.middleware\nasync def f(event: Message, call_next: CallNext) -> None: ...",
    "@router.middleware\nasync def f(event: Event) -> None: ...",
    "@client.on_error\nasync def f(event: Message, error: BaseException) -> None: ...",
    "@client.on_error\nasync def f(event: Event, error: KeyError) -> None: ...",
    "@client.lifespan\nasync def f(client: aio.Client) -> AsyncIterator[None]: yield",
    "@aio_client.lifespan\nasync def f(client: Client) -> AsyncIterator[None]: yield",
    "@router.lifespan\nasync def f(client: Client) -> None: ...",
]


def cases():
    """Each piece of code, and whether a checker must refuse it."""
    yield from ((code.replace("\n    ", "\n"), False) for code in ACCEPTED)
    yield from ((code, True) for code in REFUSED)
    for owner in ("client", "aio_client", "router"):
        for decorator, gives in DECORATORS.items():
            for takes in ("Event", "object", *EVENTS):
                code = f"@{owner}.{decorator}\nasync def f(event: {takes}) -> None: ..."
                yield code, takes not in (gives, "Event", "object")


def mypy(paths, cache):
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, "-O", "json", *paths]
    env = {**os.environ, "MYPYPATH": str(ROOT)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    found = [json.loads(line) for line in done.stdout.splitlines() if line]
    return [(e["file"], e["line"], e["message"]) for e in found if e["severity"] == "error"]


def pyright(paths, cache):
    program = ROOT / ".tools/pyright/node_modules/.bin/pyright"
    needs(shutil.which("node") and program.exists(), "pyright")
    with open("pyrightconfig.json", "w") as file:
        json.dump({"extraPaths": [str(ROOT)]}, file)
    command = [program, "--outputjson", "--pythonpath", sys.executable, *paths]
    report = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
    assert report["summary"]["filesAnalyzed"] == len(paths)
    found = report["generalDiagnostics"]
    return [(e["file"], e["range"]["start"]["line"] + 1, e["message"]) for e in found]


@pytest.fixture(scope="session")
def cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy")


@pytest.fixture(params=[mypy, pyright])
def check(request, cache_folder):
    return lambda *paths: request.param(paths, cache_folder)


def test_a_handler_must_take_the_event_that_it_will_get(check, tmp_path):
    lines, owners, wrong = HEADER.splitlines(), {}, set()
    for number, (code, is_wrong) in enumerate(cases()):
        for line in re.sub(r"\bf\(", f"f{number}(", code).splitlines():
            lines.append(line)
            owners[len(lines)] = code
        if is_wrong:
            wrong.add(code)
    (tmp_path / "bot.py").write_text("\n".join(lines))
    refused = {owners.get(line, message): message for _, line, message in check("bot.py")}
    assert {code: why for code, why in refused.items() if code not in wrong} == {}
    assert wrong - refused.keys() == set()


def test_the_examples_pass(check, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert not (found := check(*tmp_path.glob("examples/*.py"))), "\n".join(map(str, found))
