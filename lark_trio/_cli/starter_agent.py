"""The project that ``lark-trio init --agent`` writes."""

from __future__ import annotations

from .._bot.routing.manifest import declared
from .._wire.envelope import CARD_ACTION, MESSAGE
from .._wire.needs import Needs

BOT = '''\
"""Talk to this bot with `lark-trio chat bot:client`. Serve it with `lark-trio run bot:client`.

It answers with any model behind an OpenAI-compatible endpoint: name that in .env.
"""

import asyncio
import os

from dotenv import load_dotenv
from openai import AsyncOpenAI

import lark_trio
from lark_trio import aio, filters

load_dotenv(".env")
PROMPT = {"role": "system", "content": "You are a helpful colleague. Answer in Markdown."}

client = aio.Client.from_env()
client.require("cardkit:card:write", events=["card.action.trigger"])  # a stream, and its button
client.middleware(lark_trio.throttle(20, per=60, say="One moment, please: that is too many."))
model = AsyncOpenAI(
    base_url=os.getenv("MODEL_URL") or "http://localhost:11434/v1",
    api_key=os.getenv("MODEL_KEY") or "none",
)


async def complete(turns):
    if not (name := os.getenv("MODEL_NAME")):
        raise lark_trio.DoNotRetry("name a model: set MODEL_URL, MODEL_NAME and MODEL_KEY in .env")
    return await model.chat.completions.create(model=name, messages=[PROMPT, *turns], stream=True)


@client.on_message(filters.command("new"), ordered="conversation")
async def forget(message: lark_trio.Message) -> None:
    await message.conversation.log.clear()
    await message.reply("Let's start afresh.")


@client.on_message(filters.direct | filters.mentions_bot, ordered="conversation")
async def talk(message: lark_trio.Message) -> None:
    log = message.conversation.log
    turns = [*await log.last(40), {"role": "user", "content": message.text}]
    async with message.stream(stop_button="Stop", interruptible=True) as out:
        await out.relay(await complete(turns))
    await log.append(turns[-1], {"role": "assistant", "content": out.text or "…"})


if __name__ == "__main__":
    asyncio.run(client.serve())
'''

TEST = '''\
"""Run this with `pytest`. It needs no account, no network and no model."""

import asyncio

import bot
from lark_trio.testing import Platform


async def complete(turns):
    """Stands in for the model."""

    async def chunks():
        yield "You have said: "
        yield ", ".join(turn["content"] for turn in turns if turn["role"] == "user")

    return chunks()


async def talk() -> None:
    async with Platform() as platform, platform.serve(bot.client, raise_errors=True):
        chat = platform.chat()
        for text in ("hello", "again", "/new", "goodbye"):
            await (await chat.say(text)).handled()

    assert [message.text for message in chat.messages] == [
        "You have said: hello",
        "You have said: hello, again",
        "Let's start afresh.",
        "You have said: goodbye",
    ]


def test_the_bot_remembers_a_conversation(monkeypatch) -> None:
    monkeypatch.setattr(bot, "complete", complete)
    asyncio.run(talk())
'''

SETTINGS = (
    "",
    "# An OpenAI-compatible endpoint, such as https://api.openai.com/v1, its model and your key.",
    "MODEL_URL=",
    "MODEL_NAME=",
    "MODEL_KEY=",
)


def needs() -> Needs:
    """The manifest of `BOT`."""
    return declared(["cardkit:card:write"], (), [MESSAGE, CARD_ACTION])
