"""One app's trial, in its own environment: messages, a dropped link, more messages, its stop."""

import asyncio
import logging
import sys
import time
from importlib.metadata import version
from pathlib import Path

from lark_trio.testing import Platform

from . import adapters, fence

STOP_WITHIN = 4
#: Several times what a reconnect takes.
WATCH = 3


async def converse(chat, heard, texts) -> None:
    for text in texts:
        ack = await (await chat.say(text)).ack()
        assert ack.code == 200, f"{text!r} was answered {ack.code}"
        got = await asyncio.wait_for(heard.get(), 20)
        assert got == text, f"the app heard {got!r}, not {text!r}"


async def trial(name: str) -> str:
    async with Platform() as platform:
        chat, heard = platform.chat(), asyncio.Queue()
        start, stop = getattr(adapters, name)(platform, heard)
        running = asyncio.create_task(start())

        await platform.connected(timeout=120)
        await converse(chat, heard, ["one", "two", "three"])
        await platform.drop()
        link = await platform.connected()
        await converse(chat, heard, ["four", "five", "six"])
        assert link.headers["user-agent"].startswith("lark-trio/"), "the SDK's client was used"

        began = time.monotonic()
        await asyncio.wait_for(stop(), 30)
        took = time.monotonic() - began
        assert took < STOP_WITHIN, f"the stop took {took:.1f} s"
        code = await link.closed(timeout=1)
        assert code == 1000, f"the link closed with {code}"
        await asyncio.sleep(WATCH)
        assert len(platform.links) == 2, f"it made {len(platform.links)} links, not 2"
        assert heard.empty(), "it heard a message twice"
        await asyncio.wait_for(running, 5)
        print("It called:", *sorted({request.path for request in platform.requests}), sep="\n  ")
    sdk = version("lark-oapi")
    return f"ok on lark-oapi {sdk}: 6 messages, 2 links, stopped in {took:.2f} s, close code {code}"


if __name__ == "__main__":
    fence.put_up()
    logging.basicConfig(level=logging.INFO)
    Path(sys.argv[2]).write_text(asyncio.run(trial(sys.argv[1])))
