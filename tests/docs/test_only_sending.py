"""The examples of "Only sending". Those of its translation are the same."""

import os
import shlex
import sys

import pytest
import trio
from pages import blocks, run
from support import CLI, ROOT, credentials


@pytest.fixture
def ann(platform, monkeypatch):
    chat = platform.chat()
    hook = {"LARK_WEBHOOK_URL": platform.custom_bot(chat, secret="s"), "LARK_WEBHOOK_SECRET": "s"}
    for name, value in (credentials(platform) | hook).items():
        monkeypatch.setenv(name, value)
    return chat


@pytest.mark.parametrize(
    ("name", "sender", "text"),
    [
        ("readme-script", "api", "The backup has failed."),
        ("only-sending-script", "api", "The backup has failed."),
        ("only-sending-custom-bot", "bot", "**Deployed** version 41"),
    ],
)
async def test_scripts(ann, name, sender, text):
    await trio.to_thread.run_sync(lambda: run(name)[sender].close())
    assert [message.text for message in ann.messages] == [text]


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are a POSIX shell's")
async def test_commands(ann, tmp_path):
    (tmp_path / "staff.csv").write_text("Name,Email\nAnn,ann@example.com\n")
    (tmp_path / "holidays.pdf").write_bytes(b"%PDF")
    commands = dict(blocks(ROOT / "docs/only-sending.rst"))["only-sending-command"]
    for line in commands.astext().splitlines():
        command = line.removeprefix("$ ").replace("lark-trio", shlex.join(CLI))
        await trio.run_process(command, shell=True, env=os.environ)
    assert len(ann.messages) == 4
    assert ann.messages[-1].file == ("holidays.pdf", b"%PDF")


async def test_jobs(platform, ann):
    async def alerts():
        for status in ("firing", "resolved", "firing"):
            yield {"id": "Disk", "status": status}
        await platform.until(lambda: ann.messages and "resolved" in ann.messages[0].text)

    await run("only-sending-jobs", platform.client())["take"](alerts())
    assert ["resolved" in message.text for message in ann.messages] == [True]


async def test_broadcast(platform, ann, capsys):
    announce = run("only-sending-broadcast", platform.client())["announce"]
    await announce(["ann@example.com", "gone@example.com"])
    assert len(ann.messages) == 1
    assert capsys.readouterr().out.startswith("gone@example.com POST /im/v1/messages failed")


async def test_everyday(platform, ann):
    client = platform.client()
    await run("only-sending-everyday", client)["open_war_room"](["ann@example.com"])
    group = platform.chat_in(*await client.api.chats())
    (message,) = group.messages
    assert (platform.pinned(group), platform.buzzed(message)) == ([message.id], [ann.open_id])
