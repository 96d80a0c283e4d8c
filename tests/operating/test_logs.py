"""What the log says of one event."""

import json
import logging
import subprocess

import anyio
import pytest
import trio
from support import CLI, CLICK, codes, credentials, eventually, on_both, read_all, spawned

import lark_trio
from lark_trio import filters

BOT = """
import logging, lark_trio
client = lark_trio.Client.from_env()

@client.on_message()
async def echo(message):
    odd = {"level": 3, "ratio": float("nan"), "user": {1, 2}}
    logging.getLogger("mine").info("call", extra={"trace_id": "abc", **odd})
    await message.reply(message.text)
"""


def labels(record):
    names = ("app", "event", "chat", "user", "handler")
    return tuple(getattr(record, f"lark_{name}", None) for name in names)


@on_both
async def test_each_record_of_a_run_names_its_event_and_none_has_its_text(platform, client, caplog):
    caplog.set_level(logging.DEBUG)
    log, chat = logging.getLogger("mine"), platform.chat()

    @client.on_message(filters.command("go"))
    async def go(message):
        log.info("in the handler", extra={"user": "mine", "event": "too"})
        await anyio.to_thread.run_sync(log.info, "in a thread")
        await message.reply(f"{message.text}?")
        await message.wait_for_message(timeout=60)
        raise lark_trio.DoNotRetry

    @client.on_error
    async def hook(event, error):
        log.info("in a hook")

    async with platform.serve(client):
        sent = [await chat.say("/go salary")]
        await sent[0].handled()
        sent += [await chat.say("salary") for _ in range(2)]
        assert await sent[2].handled() == "unhandled"
        log.info("outside")
    own = (platform.app_id, sent[0].message_id, chat.id, chat.open_id, f"{__name__}.go")
    mine = [labels(record) for record in caplog.records if record.name == "mine"]
    assert mine == [own, own, own, (None,) * 5]
    assert {labels(r) for r in caplog.records if r.levelno == logging.ERROR} == {own}
    ours = [record for record in caplog.records if record.name.startswith("lark_trio")]
    assert not any("salary" in record.getMessage() for record in ours)
    for delivery, end in zip(sent, ("dead", "handled by", "unhandled"), strict=True):
        lines = [r.getMessage() for r in ours if labels(r)[1] == delivery.message_id]
        assert all(delivery.message_id in line for line in lines)
        assert lines[0].endswith(": stored")
        assert f": {end}" in lines[-1]
    assert sent[0].event_id not in caplog.text


@pytest.mark.parametrize("options", [["--json-logs"], []])
async def test_the_command_prints_labels_and_extras(platform, options):
    await trio.Path("bot.py").write_text(BOT)
    command, chat = (*CLI, "run", "bot.py", *options), platform.chat()
    async with spawned(*command, env=credentials(platform), stderr=subprocess.PIPE) as process:
        await platform.connected(timeout=30)
        key = (await chat.say("hi")).message_id
        await chat.next_message()
        process.terminate()
        (line,) = [line for line in (await read_all(process.stderr)).splitlines() if key in line]
    about = {"app": platform.app_id, "event": key, "chat": chat.id, "user": "ou_ann"}
    about["handler"] = "bot.echo"
    if options:
        expected = {"time": "", "level": "info", "logger": "mine", "message": "call"}
        expected |= {"trace_id": "abc", "extra_level": 3, "ratio": "nan", "user": "{1, 2}"}
        expected |= {f"lark_{name}": value for name, value in about.items()}
        assert json.loads(line) | {"time": ""} == expected
    else:
        assert line.endswith(f"call [{' '.join(f'{k}={v}' for k, v in about.items())}]")


@pytest.mark.parametrize("inbox", ["memory", "sqlite"], indirect=True)
async def test_a_stop_tells_the_truth_about_a_click(platform, inbox, caplog):
    client, runs = platform.client(inbox=inbox, timing=lark_trio.Timing(grace_period=0)), []

    @client.on_card_action()
    async def slow(click):
        runs.append(click.id)
        if len(runs) == 1:
            await trio.sleep_forever()

    async with platform.serve(client):
        click = await platform.push(CLICK, {"action": {"value": {}}})
        await eventually(lambda: runs)
    await codes(click)
    (line,) = [line for line in caplog.messages if click.event_id in line]
    assert ("kept in the inbox" if inbox != "memory" else "lost with this process") in line
    async with platform.serve(client):
        await eventually(lambda: len(runs) == 2)
