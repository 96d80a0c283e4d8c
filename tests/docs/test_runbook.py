"""The runbook, followed: its commands are typed into a shell, beside a bot that runs."""

import logging
import re
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
import pytest
import trio
from pages import EXAMPLES, blocks, run
from prometheus_client.parser import text_string_to_metric_families
from support import (
    CLI,
    MESSAGE,
    ROOT,
    RedisServer,
    credentials,
    free_port,
    on_both,
    read_all,
    run_cli,
    spawned,
    texts,
)

from lark_trio.testing import Platform

PAGE = {name: node.astext() for name, node in blocks(ROOT / "docs/runbook.rst")}
BOT = """
import lark_trio
from lark_trio import filters

client = lark_trio.Client.from_env()

@client.on_message(filters.command("leave"))
async def leave(message):
    await message.reply("Which day?")
    day = await message.wait_for_message(timeout=3600)
    await day.reply(f"Off on {day.text}")

@client.on_message(filters.command("me"))
async def me(message):
    await message.as_user("task:task:read")
    await message.reply(f"Asked {await message.state.update('asked', lambda n: n + 1, 0)} times")

@client.on_message()
async def echo(message):
    await message.reply(f"You said: {message.text}")
"""


class Server:
    """A machine with the bot as a service. The page's ids and folders stand for this test's."""

    def __init__(self, platform, folder):
        self.platform, self.port = platform, free_port()
        self.words = {"/var/": f"{folder}/var/", "cli_0123456789abcdef": platform.app_id}
        self.services = AsyncExitStack()
        for name in ("var/lib/bot", "var/backups/bot"):
            (folder / name).mkdir(parents=True)
        (folder / "bot.py").write_text(BOT)
        (folder / ".env").write_text(
            "".join(f"{k}={v}\n" for k, v in credentials(platform).items())
        )

    def commands(self, name):
        """Each command, and what the page shows below it."""
        block = PAGE[name]
        for theirs, ours in self.words.items():
            block = block.replace(theirs, ours)
        return re.findall(r"^\$ (.*)\n?((?:(?!\$ ).*\n?)*)", block, re.MULTILINE)

    async def start(self):
        command = (*CLI, "run", "bot:client", "--health", self.port)
        self.process = await self.services.enter_async_context(spawned(*command))
        await self.platform.connected(timeout=30)

    async def stop(self):
        self.process.terminate()
        assert await self.process.wait() == 0

    async def type(self, command, shown=""):
        if command.startswith("sudo systemctl"):
            return await {"stop bot": self.stop, "start bot": self.start}[command[15:]]()
        line = re.sub("^lark-trio", " ".join(CLI), command)
        done = await trio.run_process(line, shell=True, capture_stdout=True, check=False)
        output = " ".join(done.stdout.decode().split())
        assert done.returncode == 0, output
        pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("...")))
        assert not shown or re.fullmatch(pattern, output), f"{shown}\n\nis not:\n\n{output}"

    async def follow(self, name):
        for command, shown in self.commands(name):
            await self.type(command, shown)

    async def until_listed(self, action):
        with trio.fail_after(30):
            while not (await run_cli("inbox", action))[1]:  # noqa: ASYNC110
                await trio.sleep(0.1)


@pytest.fixture
async def server(platform, tmp_path, monkeypatch):
    server = Server(platform, tmp_path)
    ((export, _),) = server.commands("runbook-setup")
    monkeypatch.setenv(*export.removeprefix("export ").split("="))
    monkeypatch.delenv("LARK_DOMAIN")  # .env has the embedded platform's
    async with server.services:
        yield server


def test_no_block_is_left_out():
    source = Path(__file__).read_text()
    assert [name for name in PAGE if f'"{name}"' not in source] == []


async def test_a_dead_event_is_traced_replayed_and_retried(server, platform):
    await server.start()
    platform.fail("/reply", code=230002)
    sent = await (chat := platform.chat()).say("hello")
    server.words |= {"om_dc13": sent.message_id, "oc_a055": chat.id}
    await server.until_listed("list")
    await server.follow("runbook-trace")
    await server.follow("runbook-show")
    await trio.Path("test_dead.py").write_text(EXAMPLES["runbook-replay"])
    await server.type(f"{sys.executable} -m pytest -q -o trio_mode=true", "... 1 passed ...")
    await server.follow("runbook-retry")
    assert (await chat.next_message(timeout=10)).text == "You said: hello"


async def test_a_wait_is_cancelled(server, platform):
    await server.start()
    server.words["om_77e1"] = (await (chat := platform.chat()).say("/leave")).message_id
    await server.until_listed("waits")
    await server.follow("runbook-cancel")
    await chat.say("Monday")
    assert await texts(chat, 2) == ["Which day?", "You said: Monday"]


async def test_a_backup_brings_back_state_grants_and_questions(server, platform):
    await server.start()
    ann, bob = platform.chat(), platform.chat("Bob")
    await ann.say("/me")
    await platform.authorize(ann)
    await platform.until(lambda: ann.messages[-1].text == "Asked 1 times", timeout=30)
    await bob.say("/leave")
    await server.until_listed("waits")
    await server.follow("runbook-backup")
    await ann.say("/me")
    await platform.until(lambda: ann.messages[-1].text == "Asked 2 times")
    await trio.Path("var/lib/bot/inbox.db-key").unlink()
    await server.follow("runbook-restore")
    before = len(ann.messages)
    await ann.say("/me")
    await platform.until(lambda: len(ann.messages) > before)
    assert ann.messages[-1].text == "Asked 2 times"
    await bob.say("Friday")
    assert await texts(bob, 2) == ["Which day?", "Off on Friday"]


async def test_a_redis_snapshot_brings_back_state(server, platform, redis_server, tmp_path):
    await platform.client(inbox=redis_server.url).state.set("kept", 1)
    program = redis_server.command_line[0]
    server.words["redis://localhost:6379/0"] = redis_server.url
    ((command, _),) = server.commands("runbook-redis")
    tool = shutil.which(Path(program).name.replace("server", "cli"), path=Path(program).parent)
    await trio.run_process([tool, *command.split()[1:]], env=redis_server._env)
    restored = RedisServer(program, tmp_path / "var/backups/bot")
    restored.command_line += ["--appendonly", "no"]
    await trio.to_thread.run_sync(restored.start)
    try:
        assert restored.command("CONFIG SET appendonly yes") == "+OK"
        assert await platform.client(inbox=restored.url).state.get("kept") == 1
    finally:
        restored.kill()


async def test_an_upgrade(server, platform):
    platform.publish(*(f"im:message{s}" for s in ("", ".p2p_msg", ".group_msg")), events=[MESSAGE])
    await server.start()
    await (chat := platform.chat()).say("/leave")
    await server.until_listed("waits")
    await server.follow("runbook-upgrade")
    await chat.say("Friday")
    assert await texts(chat, 2) == ["Which day?", "Off on Friday"]


async def test_staging_is_another_app(server, platform):
    await server.start()
    async with Platform() as staging:
        staging.publish("im:message", "im:message.p2p_msg", events=[MESSAGE])
        settings = credentials(staging) | {"LARK_TRIO_INBOX": "sqlite:///staging.db"}
        await trio.Path("staging.env").write_text(
            "".join(f"{k}={v}\n" for k, v in settings.items())
        )
        (doctor, _), (serve, _) = server.commands("runbook-staging")
        await server.type(doctor)
        async with spawned(*CLI, *serve.split()[1:]):
            await staging.connected(timeout=30)
            for chat in (staging.chat(), platform.chat()):
                await chat.say("hi")
                assert await texts(chat, 1) == ["You said: hi"]
    assert await trio.Path("staging.db").exists()


async def test_the_alerts_name_metrics_and_labels_that_there_are(server, platform):
    await server.start()
    platform.fail("/reply", code=230002)
    await platform.chat().say("hello")
    await server.until_listed("list")
    async with httpx.AsyncClient() as http:
        text = (await http.get(f"http://127.0.0.1:{server.port}/metrics")).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    pattern = r"by \((.*?)\) \((?:rate\()?(lark_\w+)(?:\{(\w+)=\"(\w+)\"\})?"
    used = re.findall(pattern, PAGE["runbook-alerts"])
    assert len(used) == PAGE["runbook-alerts"].count("lark_")
    for grouping, name, label, value in used:
        (first, *_) = series = [sample for sample in samples if sample.name == name]
        assert {*grouping.split(", "), label} - {""} <= set(first.labels), name
        if value == "dead":
            assert [s.value for s in series if s.labels[label] == value] == [1]


# Logs, metrics and traces


async def test_a_log_format(platform, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    run("observing-logs")
    client = platform.client()

    @client.on_message()
    async def note(message):
        logging.getLogger("mine").warning("inside")

    async with platform.serve(client):
        await (sent := await platform.chat().say("hi")).handled()
    logging.getLogger("mine").warning("outside")
    assert capsys.readouterr().err.splitlines() == [f"{sent.message_id} inside", "- outside"]


@on_both
async def test_health_in_a_web_app(platform, client):
    transport = httpx.ASGITransport(run("observing-health", client)["app"])
    async with platform.serve(client), httpx.AsyncClient(transport=transport) as http:
        assert (await http.get("http://bot/ops/readyz")).status_code == 200
        assert "lark_inbox_events" in (await http.get("http://bot/ops/metrics")).text


async def test_traces(server, platform):
    await trio.Path("bot.py").write_text(EXAMPLES["observing-traces"] + BOT)
    async with spawned(*CLI, "run", "bot:client", stdout=subprocess.PIPE) as process:
        await platform.connected(timeout=30)
        sent = await (chat := platform.chat()).say("hi")
        await chat.next_message()
        process.terminate()
        printed = await read_all(process.stdout)
    assert f'"messaging.message.id": "{sent.message_id}"' in printed
