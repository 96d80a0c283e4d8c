"""The tutorial, followed in each language: its code is pasted, and its commands are typed."""

import configparser
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import trio
from pages import blocks
from support import CLI, CLICK, MESSAGE, ROOT, free_port, run_cli, spawned, texts
from terminal import at_terminal

PAGES = {"en": "tutorial.rst", "zh": "tutorial.zh.rst"}
APP_ID = "cli_0123456789abcdef"
ECHO = "@client.on_message()\n"


@pytest.fixture(params=PAGES)
def page(request):
    return {name: node.astext() for name, node in blocks(ROOT / "docs" / PAGES[request.param])}


def commands(block):
    """Each command's words, and what the page shows below it."""
    found = re.findall(r"^\$ (.*)\n?((?:(?!\$ ).*\n?)*)", block, re.MULTILINE)
    return [(shlex.split(command), shown.strip()) for command, shown in found]


def command(block):
    """The arguments of a block's first command, which is ours, and its output."""
    (program, *args), shown = commands(block)[0]
    assert program == "lark-trio"
    return args, shown


def assert_shows(shown, output):
    pattern = ".*".join(map(re.escape, shown.split("...")))
    assert re.fullmatch(pattern, output.strip(), re.DOTALL), f"{shown}\n\nis not:\n\n{output}"


def paste(code):
    bot = Path("bot.py").read_text("utf-8")
    assert bot.count(ECHO) == 1
    Path("bot.py~").write_text(bot.replace(ECHO, f"{code}\n\n\n{ECHO}"), "utf-8")
    os.replace("bot.py~", "bot.py")


@pytest.fixture
async def started(page, monkeypatch):
    """The project as step 1 leaves it, as the working directory."""
    args, shown = command(page["tutorial-init"])
    status, output, _ = await run_cli(*args)
    assert status == 0
    assert_shows(shown, output)
    (cd, folder), _ = commands(page["tutorial-init"])[1]
    assert cd == "cd"
    monkeypatch.chdir(folder)


@pytest.fixture
async def finished(page, started):
    paste(page["tutorial-menu"])
    paste(page["tutorial-brew"])


@pytest.fixture
async def app(page, finished, platform, monkeypatch):
    """The page's app, published with the scopes that the page says to paste."""
    page.update({name: text.replace(APP_ID, platform.app_id) for name, text in page.items()})
    filled = page["tutorial-env"].replace("the-secret", platform.app_secret)
    await trio.Path(".env").write_text(re.sub("(?<=LARK_DOMAIN=).*", platform.domain, filled))
    monkeypatch.setenv("LARK_DOMAIN", platform.domain)
    scopes = re.findall(r'"(im:.*?)"', page["tutorial-manifest"])
    platform.publish(*scopes, events=[MESSAGE, CLICK])


async def converse(terminal, transcript):
    """Type each line of the user's, and see the bot's lines follow it with nothing between."""
    turns = re.findall(r"^you> (.*\n)((?:(?!you> ).*\n)*)", transcript + "\n", re.MULTILINE)
    assert turns
    for typed, answer in turns:
        await terminal.type(typed)
        await terminal.expect(rf"(?<=\n){re.escape(typed + answer)}\Z")


def test_no_block_is_left_out(page):
    source = Path(__file__).read_text()
    assert [name for name in page if f'page["{name}"]' not in source] == []


def test_the_install_is_from_the_clone(page):
    """It needs a package index, so it is not run."""
    assert commands(page["tutorial-install"])[-1] == (["pip", "install", ".", "pytest"], "")


async def test_chatting_while_the_bot_grows(page, started):
    assert page["tutorial-starter"] in await trio.Path("bot.py").read_text()
    args, shown = command(page["tutorial-chat"])
    greeting = re.escape(shown.splitlines()[0] + "\n")
    async with at_terminal(*args) as terminal:
        await terminal.expect(greeting)
        await converse(terminal, shown)
        for code, transcript in [
            (page["tutorial-menu"], page["tutorial-menu-chat"]),
            (page["tutorial-brew"], page["tutorial-brew-chat"]),
        ]:
            paste(code)
            await terminal.expect(f"(?s)the bot starts again.*{greeting}")
            await converse(terminal, transcript)
        assert await terminal.status() == 0


async def test_its_tests(page, finished):
    await trio.Path("test_brew.py").write_text(page["tutorial-test"], "utf-8")
    ((words, shown),) = commands(page["tutorial-pytest"])
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = await trio.run_process([sys.executable, "-m", *words], env=env, capture_stdout=True)
    assert_shows(shown, done.stdout.decode())


async def test_manifest_and_doctor(page, app):
    for block in (page["tutorial-manifest"], page["tutorial-doctor"]):
        args, shown = command(block)
        status, output, _ = await run_cli(*args)
        assert status == 0, output
        assert_shows(shown, output)


async def test_the_app_by_qr_code(page, finished, platform, monkeypatch):
    blank = await trio.Path(".env").read_text()
    await trio.Path(".env").write_text(blank.replace(os.environ["LARK_DOMAIN"], platform.domain))
    monkeypatch.setenv("LARK_DOMAIN", platform.domain)
    args, shown = command(page["tutorial-qr"])
    async with at_terminal(*args) as terminal:
        await terminal.expect(r"\[Y/n\]")
        assert_shows(shown, terminal.shown)
        await terminal.type("\n")
        app_id = await platform.create_app((await terminal.expect(r"(http://\S+addons=\S+)\n"))[1])
        assert await terminal.status() == 0
    args, shown = command(page["tutorial-doctor"])
    output = (await run_cli(*args))[1]
    assert_shows(shown.replace(APP_ID, app_id), output)


async def test_run(page, app, platform):
    args, shown = command(page["tutorial-run"])
    async with at_terminal(*args) as terminal:
        await platform.connected(timeout=60)
        await (group := platform.chat(group=True)).say("/brew", mention_bot=True)
        assert f"bot> {(await group.next_message()).text}\n" in page["tutorial-brew-chat"]
        await terminal.type("\x03")
        assert await terminal.status() == 0
    assert_shows(shown, terminal.shown)


async def test_selfcheck(page, app, platform):
    """By a chat's id, as the embedded platform's users have no email address."""
    args, shown = command(page["tutorial-selfcheck"].replace("you@example.com", platform.chat().id))
    status, output, _ = await run_cli(*args, stdin=b"y\n")
    assert status == 0, output
    assert_shows(f"{shown}...The report is in ...", output)


async def test_the_service_is_ready_and_remembers_across_a_restart(page, app, platform):
    unit = configparser.ConfigParser()
    unit.read_string(page["tutorial-unit"])
    port, chat = free_port(), platform.chat()
    program, *args = shlex.split(unit["Service"]["ExecStart"].replace("9100", str(port)))
    assert program == unit["Service"]["WorkingDirectory"] + "/.venv/bin/lark-trio"
    first, _, second = re.findall(r"bot> (.*)", page["tutorial-brew-chat"])
    state = await trio.Path("var", unit["Service"]["StateDirectory"]).absolute()
    options = {"env": {"STATE_DIRECTORY": str(state)}, "stderr": subprocess.DEVNULL}
    for answer in (first, second):
        async with spawned(*CLI, *args, **options) as process:
            await platform.connected(timeout=60)
            await chat.say("/brew")
            assert await texts(chat, 1) == [answer]
            async with httpx.AsyncClient() as http:
                assert (await http.get(f"http://127.0.0.1:{port}/readyz")).status_code == 200
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0
    assert len(list(await state.glob("*.db"))) == 1
