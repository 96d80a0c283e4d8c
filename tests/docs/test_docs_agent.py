"""The page "An agent", with the real SDKs and a model server of our own."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from model_server import Model
from pages import EXAMPLES, run
from support import credentials, durable_inboxes, eventually, on_asyncio, read_all, spawned

import lark_trio
from lark_trio import Image, Timing
from lark_trio._cli import starter
from lark_trio.testing import Platform

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@asynccontextmanager
async def agent(monkeypatch, source, inbox=None, **names):
    async with Model().serving(monkeypatch) as model, Platform() as platform:
        client = platform.client(timing=Timing(retry_delay=0.01, grace_period=1))
        names |= {"client": client, "filters": lark_trio.filters, "NAME": "m", "__name__": "bot"}
        exec(source, names)
        async with platform.serve(names["client"], inbox=inbox):
            yield platform, model, names["client"]
        for sdk in (names.get("model"), names.get("claude"), names.get("agent")):
            if sdk is not None:
                await (sdk.model.client if hasattr(sdk, "model") else sdk).close()


async def answer(chat, text, **options):
    assert await (await chat.say(text, **options)).handled() == "handled"
    return await chat.next_message()


@pytest.mark.parametrize("source", [EXAMPLES["agent-bot"], starter.AGENT.bot], ids=["page", "init"])
@on_asyncio
async def test_the_bot_remembers_each_conversation_and_hangs_up(monkeypatch, source):
    async with agent(monkeypatch, source) as (platform, model, _):
        group = platform.chat(group=True)
        first = await answer(group, "one", mention_bot=True)
        assert first.text == "Reasoning\nAnswer 1"
        await answer(group.as_user("Bob"), "other", mention_bot=True)
        assert "one" not in model.turns()
        await group.say("forever", mention_bot=True, quote=first)
        endless = await group.next_message()
        await platform.until(lambda: "Answer 3" in endless.text)
        await answer(group, "two", mention_bot=True, quote=endless)
        assert model.turns()[-5:] == ["one", "Answer 1", "forever", "Answer 3", "two"]
        await eventually(lambda: model.hang_ups == 1)
        assert (endless.streaming, endless.buttons) == (False, [])


@on_asyncio
async def test_anthropic_with_a_transcript(monkeypatch):
    async with agent(monkeypatch, EXAMPLES["agent-anthropic"]) as (platform, model, _):
        chat = platform.chat()
        card = await answer(chat, "one")
        assert card.text == "Reasoning\n✅ web_search\nAnswer 1"
        assert "secret" not in json.dumps(card.content)
        await chat.say("forever")
        card = await chat.next_message()
        await platform.until(lambda: "Answer 2" in card.text)
        assert model.turns() == ["Ann: one", "Answer 1", "Ann: forever"]
        await chat.click(card, "Stop")
        await eventually(lambda: model.hang_ups == 1)


@pytest.mark.parametrize("choice", ["Allow", "Deny"])
@durable_inboxes
@on_asyncio
async def test_an_approval_comes_after_a_restart(monkeypatch, inbox, choice):
    paid = []

    async def pay_back(order):
        paid.append(order)
        return "refunded"

    source = EXAMPLES["agent-approval"]
    async with agent(monkeypatch, source, inbox, pay_back=pay_back) as (platform, model, client):
        chat, model.fails_at = platform.chat(), {2}  # after the tool has run
        asked = await chat.say("refund it")
        first, question = await chat.next_message(), await chat.next_message()
        assert (first.text, question.text) == (
            "Reasoning\n🔧 refund\nAnswer 1",
            'refund {"order":"A1"}',
        )
        await platform.restart(client)
        await chat.click(question, choice)
        last = await chat.next_message()
        await platform.until(lambda: last.text.endswith("Answer 3") and not last.streaming)
        await asked.handled()
        assert paid == (["A1"] if choice == "Allow" else [])
        assert ("refunded" in model.turns()) == (choice == "Allow")
        assert len(chat.messages) == 3
        await answer(chat, "thanks")
        turns = model.turns()
        assert (turns[:2], turns[3:]) == (["refund it", "Answer 1"], ["Answer 3", "thanks"])


@on_asyncio
async def test_a_stop_hangs_up_on_pydantic_ai(monkeypatch):
    async with agent(monkeypatch, EXAMPLES["agent-approval"]) as (platform, model, _):
        asked = await (chat := platform.chat()).say("forever")
        card = await chat.next_message()
        await platform.until(lambda: "Answer 1" in card.text)
        await chat.click(card, "Stop")
        assert await asked.handled() == "handled"
        await eventually(lambda: model.hang_ups == 1)
        assert len(model.requests) == 1


ON_TRIO = """
import lark_trio, pydantic_ai, trio

client = lark_trio.Client.from_env()

@client.on_message()
async def talk(message):
    client.stop()
    await pydantic_ai.Agent("test").run(message.text)

trio.run(client.serve)
"""


async def test_pydantic_ai_on_trio_is_told_to_use_aio(platform):
    options = {"env": credentials(platform), "stderr": subprocess.PIPE}
    async with spawned(sys.executable, "-c", ON_TRIO, **options) as process:
        await platform.connected(timeout=50)
        await platform.chat().say("hi")
        assert "make it with lark_trio.aio.Client" in await read_all(process.stderr)


async def test_a_topic_goes_on_without_mentions(platform):
    async with platform.serve(run("agent-topic", platform.client())["client"]):
        group = platform.chat(group=True)
        first = await answer(group, "one", mention_bot=True)
        assert (await answer(group, "two", topic=first)).text == "You said: two"
        assert await (await group.say("elsewhere")).handled() == "unhandled"
        await platform.advance(3601)
        last = await group.next_message()
        assert (last.text, last.thread_id) == ("Mention me if there is more.", first.thread_id)
        assert await (await group.say("three", topic=first)).handled() == "unhandled"


@on_asyncio
async def test_images_and_documents():
    async with Platform() as platform:
        names, got = run("agent-input", client := platform.client()), asyncio.Queue()

        @client.on_message()
        async def talk(message):
            await got.put(await names["content_of"](message))

        async with platform.serve(client):
            chat = platform.chat(group=True)
            link = platform.document("The plan", chat, wiki=True)
            await chat.say([chat.bot, f" see {link} ", Image(PNG)])
            await platform.authorize(chat)
            _, image, document = await asyncio.wait_for(got.get(), 10)
    assert image["image_url"]["url"].startswith("data:image/png;base64,iVBORw0KGg")
    assert document["text"].strip() == "The plan"
