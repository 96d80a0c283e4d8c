"""Every Python example in the README and the docs runs here, under its :name:."""

import ast
import asyncio
import dataclasses
import os
import re
import subprocess
import sys
import textwrap
import zipfile

import docutils.core
import docutils.nodes
import docutils.parsers.rst
import lark_channel.channel.channel
import pytest
import trio
from pages import EXAMPLES, IN_LANGUAGE, PAGES, parse, run
from support import CLICK, ROOT, codes, credentials, spawned

import lark_trio
import lark_trio.compat


@pytest.fixture
def bot(platform):
    return lambda name: platform.serve(run(name, platform.client())["client"])


@pytest.fixture
def chat(platform):
    return platform.chat()


async def answer(chat, text):
    await chat.say(text)
    return await chat.next_message()


def test_no_example_is_left_out():
    source = "".join(path.read_text() for path in ROOT.glob("tests/*/test_*.py"))
    assert [name for name in EXAMPLES if f'"{name}"' not in source] == []


@pytest.mark.parametrize(
    ("language", "name"), [("en", "readme-bot"), ("zh", "readme-bot"), ("en", "asyncio-bot")]
)
async def test_whole_programs(platform, chat, language, name):
    program = IN_LANGUAGE[language][name]
    async with spawned(sys.executable, "-c", program, env=credentials(platform)):
        await platform.connected(timeout=30)
        assert (await answer(chat, "hi")).text == "You said: hi"


async def test_client_basics(platform, bot, capsys):
    async with bot("client-basics"):
        await codes(await platform.push("im.chat.member.user.added_v1", {"chat_id": "oc_7"}))
        await codes(await platform.push("other"))
        ack = await (await platform.push("url.preview.get")).ack()
    assert ack.result == {"inline": {"title": "Ticket 7"}}
    assert re.search(r"oc_7\nb'.*other", capsys.readouterr().out)


async def test_client_running(platform, capsys):
    await run("client-running", platform.client())["main"]()
    states = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert states == ["connected", "stopping", "stopped"]


async def test_bots_filters(platform, bot, chat):
    async with bot("bots-filters"):
        assert (await answer(chat, "/roll 2d6")).text == "Rolling 2d6"
        assert (await answer(chat, "see #12")).text == "Ticket 12"
        ack = await (await platform.push(CLICK, {"action": {"value": {"vote": "yes"}}})).ack()
    assert ack.result["toast"]["content"] == "Counted"


async def test_bots_help(bot, chat):
    async with bot("bots-help"):
        shown = (await answer(chat, "/help")).text
    assert textwrap.indent(shown, "   ") in (ROOT / "docs/bots.rst").read_text()


async def test_bots_types(platform, bot, chat):
    async with bot("bots-types"):
        assert (await answer(chat, "hi")).text == "Hello, ou_ann"


async def test_bots_dialogue(bot, chat):
    async with bot("bots-dialogue"):
        await answer(chat, "/order")
        card = await answer(chat, "noodles")
        await chat.click(card, "Confirm")
    assert card.text == "Ordered: noodles"


async def test_bots_asking(platform, chat):
    example, ops = run("bots-asking", platform.client()), platform.chat("Bob", group=True)
    example["OPS_CHAT"] = ops.id
    async with platform.serve(example["client"]):
        await chat.say("/deploy v2")
        card = await ops.next_message()
        assert "toast" in (await ops.as_user("Cy").click(card, "Go")).result
        await ops.click(card, "Go")
        assert (await chat.next_message()).text == "Go ahead."
    assert card.text == "Approved"


async def test_bots_routers(bot, chat):
    async with bot("bots-routers"):
        await codes(await chat.as_user("Bob").say("/announce no"))
        assert (await answer(chat, "/announce lunch")).text == "lunch"


async def test_bots_batches(bot, chat):
    async with bot("bots-batches"):
        await chat.say("look")
        await chat.send_file("a.png", b"\x89PNG", image=True)
        assert (await chat.next_message()).text == "look + [image]"


async def test_bots_hooks(bot, chat, capsys):
    async with bot("bots-hooks") as client:

        @client.on_message()
        async def fail(message):
            raise KeyError

        assert (await answer(chat, "hi")).text == "Sorry, that failed."
    assert "im.message.receive_v1 " in capsys.readouterr().out


async def test_sending_basics(bot, chat):
    async with bot("sending-basics"):
        delivery = await chat.say("report")
        await delivery.ack()
    assert [m.text or m.file[0] for m in chat.messages] == [
        "**Done**",
        "@ou_ann here it is",
        "report.csv",
    ]
    assert chat.reactions_to(delivery) == ["OnIt"]


async def test_streams_answer(bot, chat, capsys):
    async with bot("streams-answer"):
        card = await (await answer(chat, "hi")).finished()
    assert card.text == "Reasoning\nHello, **world**\nWritten by a model"
    assert card.buttons == ["Helpful"]
    assert capsys.readouterr().out == "False\n"


async def test_sending_files(bot, chat, tmp_path):
    async with bot("sending-files"):
        await chat.send_file("a.txt", b"data")
        assert (await chat.next_message()).text == "Saved as a.txt"
    assert (tmp_path / "downloads/a.txt").read_bytes() == b"data"


def test_testing(tmp_path):
    asyncio.run(run("testing-asyncio")["check_recovery"]())
    (tmp_path / "bot.py").write_text(EXAMPLES["readme-bot"])
    (tmp_path / "test_bot.py").write_text(EXAMPLES["testing-fixture"])
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 passed" in done.stdout


@pytest.mark.parametrize(
    "name", ["testing-errors", "testing-time", "testing-restart", "scopes-test"]
)
async def test_examples_that_are_tests(platform, name):
    (test,) = [value for key, value in run(name).items() if key.startswith("test_")]
    await test(platform)


def test_testing_on_asyncio(tmp_path):
    (tmp_path / "test_bot.py").write_text(EXAMPLES["testing-anyio"])
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 passed" in done.stdout


async def test_migration(platform, chat, monkeypatch):
    options = {"env": credentials(platform), "stdout": subprocess.PIPE}
    async with spawned(sys.executable, "-c", EXAMPLES["migration-oapi"], **options) as process:
        await platform.connected(timeout=90)
        await chat.say("hi")
        assert b'"hi"' in await process.stdout.receive_some()
    monkeypatch.setattr(lark_channel.channel.channel, "WSClient", None)
    run("migration-channel")
    assert lark_channel.channel.channel.WSClient is lark_trio.compat.Client


@pytest.mark.parametrize("name", ["inbox-basics", "deployment-limits"])
async def test_settings(platform, monkeypatch, tmp_path, name):
    for variable, value in credentials(platform).items():
        monkeypatch.setenv(variable, value)
    client = run(name)["client"]
    async with trio.open_nursery() as nursery:
        await nursery.start(client.serve)
        client.stop()
    assert (tmp_path / "bot.db").exists() == (name == "inbox-basics")


def test_every_limit_is_listed_with_its_default():
    page = (ROOT / "docs/limits.rst").read_text()
    for settings in (lark_trio.Limits(), lark_trio.Timing()):
        for name, default in dataclasses.asdict(settings).items():
            assert re.search(rf"^``{name}`` +{default} ", page, re.MULTILINE), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in parse(page).findall(docutils.nodes.reference):
        if "://" not in link["refuri"]:
            path, _, anchor = link["refuri"].partition("#")
            assert (page.parent / path).exists(), path
            assert not anchor or anchor in parse(page.parent / path).ids, anchor


def test_imports_point_down_the_architecture_table():
    lines = (ROOT / "docs/architecture.rst").read_text().split("=" * 55)[1].splitlines()
    rows = {name: n for n, line in enumerate(lines) for name in re.findall(r"``(\w+)``", line[:55])}
    package = ROOT / "lark_trio"
    for path in set(package.rglob("*.py")) - set(package.glob("__*.py")):
        parts = path.relative_to(package).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [a.name for a in node.names]:
                    assert rows[name.split(".")[0]] > rows[parts[0]], f"{path} imports {name}"


def test_no_package_uses_the_private_attributes_of_another():
    trees = {
        path.relative_to(ROOT / "lark_trio").parts: ast.parse(path.read_text())
        for path in ROOT.glob("lark_trio/**/*.py")
    }

    def is_own(node):
        return isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")

    defined = {(parts[0], "_replace") for parts in trees}  # a named tuple's, and public
    for parts, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and is_own(node) and type(node.ctx) is ast.Store:
                defined.add((parts[0], node.attr))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                defined.add((parts[0], node.name))
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                defined.add((parts[0], node.target.id))
    ours = {name for _, name in defined}
    assert [
        f"{'/'.join(parts)}: {ast.unparse(node)}"
        for parts, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr) and not is_own(node)
        if node.attr in ours and (parts[0], node.attr) not in defined
    ] == []


def test_the_wheel_holds_all_that_it_needs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
    scripts = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("lark_trio/**/*.lua")}
    assert scripts
    assert {"lark_trio/py.typed", "pytest_lark_trio.py", *scripts} <= names


def test_the_benchmarks_run():
    command = [sys.executable, "-m", "benchmarks", "--quick", "--only", "waiting", "soak"]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "1,000 waiting handlers, aio" in done.stdout
