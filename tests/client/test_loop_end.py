"""At its end, `asyncio.run` cancels every task at once. To a run, that is a stop like any other."""

import signal
import subprocess
import sys

import pytest
import trio
from support import credentials, read_all, spawned, texts

BOT = """
import asyncio, os, signal, sys, time, lark_trio.aio
from lark_trio import cards
client = lark_trio.aio.Client.from_env()
CARD = cards.card(cards.button("Yes", "yes"))

@client.on_message()
async def approve(message):
    if message.text == "card":
        return await message.reply(CARD)
    await message.ask(CARD, timeout=600)
    await message.reply(f"approved in run {message.attempt}")

@client.on_card_action()
async def work(click):
    await click.answer()
    await click.reply("working")
    print("at work", flush=True)
    work = float(os.environ["WORK"])
    time.sleep(work) if sys.argv[1] == "interrupt a handler" else await asyncio.sleep(work)
    await click.reply(f"worked in run {click.attempt}")

async def return_at_a_signal():
    serving, ended = asyncio.create_task(client.serve()), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, ended.set)
    await ended.wait()

if sys.argv[1].startswith("interrupt"):  # as on Python 3.10, or at a second Ctrl-C
    signal.signal(signal.SIGINT, lambda *args: signal.default_int_handler(*args))
try:
    asyncio.run(return_at_a_signal() if sys.argv[1] == "return" else client.serve())
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("main", ["cancel", "return", "interrupt the loop", "interrupt a handler"])
async def test_waits_and_clicks_go_on_after_it(platform, tmp_path, main):
    (tmp_path / "bot.py").write_text(BOT)
    command, env = (sys.executable, "bot.py", main), credentials(platform)
    clicker, askers = platform.chat(), [platform.chat(f"User{n}") for n in range(20)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    async with spawned(*command, env=env | {"WORK": "600"}, **pipes) as first:
        link = await platform.connected(timeout=30)
        for chat in askers:
            await chat.say("ask")
        asked = [await chat.next_message() for chat in askers]
        await clicker.say("card")
        await clicker.click(await clicker.next_message(), "Yes")
        assert await texts(clicker, 1) == ["working"]
        await first.stdout.receive_some()
        first.send_signal(signal.SIGINT)
        with trio.fail_after(30):
            assert (await first.wait(), await link.closed()) == (0, 1000)
        complaints = await read_all(first.stderr)
    async with spawned(*command, env=env | {"WORK": "0"}):
        await platform.connected(timeout=30)
        for chat, card in zip(askers, asked, strict=True):
            await chat.click(card, "Yes")
            assert await texts(chat, 1) == ["approved in run 1"]
        assert await texts(clicker, 1) == ["worked in run 1"]
    assert "failed" not in complaints
