"""Relaying a model's events, tasks, images in an answer, its pace, and loading an attachment."""

import json
import re

import anyio
import pytest
import trio
from pages import run
from replaying import bot, fail_once
from support import on_both

from lark_trio import Image, ModelError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
def chat(platform):
    return platform.chat()


@pytest.fixture
def api(platform):
    return platform.client().api


async def each(events):
    for event in events:
        yield event


def reasoning(card):
    return card.content["body"]["elements"][0]["elements"][0]["text"]["content"]


def chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


def anthropic(kind, **part):
    return {"type": f"content_block_{kind}", "content_block" if kind == "start" else kind: part}


SHAPES = {
    "strings": ("", list("\n<think>a < b</think>\n\nOne\n\ntwo <think>")),
    "openai": (
        "🔧 search\n",
        [
            chunk(role="assistant", content=None, reasoning="a < b"),
            chunk(content="One"),
            {"choices": [{"index": 1, "delta": {"content": "secret"}}]},
            chunk(tool_calls=[{"index": 0, "id": "c", "function": {"name": "search"}}]),
            chunk(tool_calls=[{"index": 0, "function": {"arguments": "secret"}}]),
            chunk(content="two <think>"),
            {"choices": [], "usage": {}},
        ],
    ),
    "anthropic": (
        "❌ search\n",
        [
            {"type": "ping"},
            anthropic("delta", type="thinking_delta", thinking="a < b"),
            anthropic("delta", type="text_delta", text="One"),
            {"type": "text", "text": "One"},
            anthropic("start", type="mcp_tool_use", id="c", name="search", input="secret"),
            anthropic("start", type="mcp_tool_result", tool_use_id="c", is_error=True),
            anthropic("delta", type="text_delta", text="two <think>"),
        ],
    ),
    "ag-ui": (
        "✅ search\n",
        [
            {"type": "RUN_STARTED"},
            {"type": "REASONING_MESSAGE_CONTENT", "delta": "a < b"},
            {"type": "TEXT_MESSAGE_START", "role": "user"},
            {"type": "TEXT_MESSAGE_CONTENT", "delta": "secret"},
            {"type": "TEXT_MESSAGE_END"},
            {"type": "TEXT_MESSAGE_CHUNK", "delta": "One"},
            {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "search"},
            {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": "secret"},
            {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "secret"},
            {"type": "TEXT_MESSAGE_CONTENT", "delta": "two <think>"},
        ],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_each_shape(api, chat, shape):
    tasks, events = SHAPES[shape]
    async with api.stream(chat.id) as out:
        await out.relay(each(events))
    (card,) = chat.messages
    assert (out.text, out.message_id) == ("One\n\ntwo <think>", card.id)
    assert (card.text, reasoning(card)) == (f"Reasoning\n{tasks}{out.text}", "a < b")
    assert "secret" not in json.dumps(card.content)


async def test_a_tool_is_done_when_the_model_goes_on(api, chat):
    call = chunk(tool_calls=[{"index": 0, "id": "c", "function": {"name": "search"}}])
    async with api.stream(chat.id) as out:
        for turn in (["One", call], [call], ["<", "t"]):
            await out.relay(each(turn))
    assert chat.messages[0].text == "✅ search\n✅ search\nOne\n\n<t"


@pytest.mark.parametrize(
    ("event", "error"),
    [
        ({"error": {"message": "busy"}}, ModelError),
        ({"error": "busy"}, ModelError),
        ({"error": {"message": "busy"}, "choices": []}, ModelError),
        ({"type": "error", "error": {"message": "busy"}}, ModelError),
        ({"type": "RUN_ERROR", "message": "busy"}, ModelError),
        ({"type": "response.output_text.delta", "delta": "a"}, TypeError),
        (b"bytes", TypeError),
    ],
)
async def test_an_error_or_an_unknown_shape_raises_and_closes(api, chat, event, error):
    events = each(["so far", event, "never"])
    with pytest.raises(error, match="busy" if error is ModelError else "relay takes"):
        async with api.stream(chat.id) as out:
            await out.relay(events)
    assert (out.text, events.ag_frame) == ("so far", None)


@on_both
async def test_a_stop_closes_the_events_even_if_that_has_to_wait(platform, client):
    chat, closed = platform.chat(), []

    class Events:
        async def __aiter__(self):
            yield "so far"
            await anyio.sleep(60)

        async def close(self):
            await anyio.sleep(0.01)
            closed.append(True)

    @client.on_message()
    async def talk(message):
        async with message.stream(stop_button="Stop") as out, out.task("Asking"):
            await out.relay(Events())

    async with platform.serve(client, raise_errors=True):
        asked, card = await chat.say("hi"), await chat.next_message()
        await platform.until(lambda: "so far" in card.text)
        await chat.click(card, "Stop")
        await asked.handled()
    assert (closed, card.text) == ([True], "❌ Asking\nso far")


@on_both
async def test_tasks_run_side_by_side_and_stay(platform, client):
    chat, go = platform.chat(), anyio.Event()

    async def search():
        async with out.task("Searching\nthe wiki"):
            await go.wait()

    async with client.api.stream(chat.id) as out, anyio.create_task_group() as tasks:
        assert out.message_id is None
        tasks.start_soon(search)
        card = await chat.next_message()
        with anyio.move_on_after(5) as scope:
            async with out.task("Reading"):
                await platform.until(lambda: card.text == "⏳ Searching the wiki\n⏳ Reading")
                scope.cancel()
                await anyio.sleep(60)
        await platform.until(lambda: card.text.endswith("❌ Reading"))
        assert out.message_id == card.id
        go.set()
        await out.write("Found")
    assert (card.text, out.text) == ("✅ Searching the wiki\n❌ Reading\nFound", "Found")


async def test_tasks_are_bounded_and_none_is_left_running_in_a_full_card(api, chat):
    async with api.stream(chat.id) as out, out.task("Long"):
        for number in range(500):
            async with out.task(f"{number} {'长' * 500}"):
                pass
        await out.write("word " * 8000)
        await (await chat.next_message()).finished()
    first, *_, last = (card.text for card in chat.messages)
    assert (first.count("✅"), first[0], "⏳" in first) == (19, "…", False)
    assert last.startswith("✅ Long\n")
    assert sum(card.text.count("word") for card in chat.messages) == 8000


@on_both
async def test_an_image_is_uploaded_once_and_a_models_url_is_no_image(platform):
    client, chat, written = bot(platform), platform.chat(), []

    @client.on_message()
    async def talk(message):
        async with message.stream() as out:
            await out.write(Image(PNG))
            await out.write(f"![leak]({platform.domain}/leak)")
        written.append(out.text)
        fail_once(message)

    async with platform.serve(client):
        await (await chat.say("hi")).handled()
    (card,) = chat.messages
    markdown = card.content["body"]["elements"][0]["content"]
    assert (markdown.count("!["), "![image](img_" in markdown) == (1, True)
    assert "img_" not in written[0] + card.content["config"]["summary"]["content"]
    paths = [request.path for request in platform.requests]
    assert (sum(path.endswith("/images") for path in paths), "/leak" in paths) == (1, False)


@pytest.mark.parametrize("busy", [False, True])
async def test_thirty_seconds_take_forty_calls_at_most(clock, platform, api, chat, busy):
    async with api, api.stream(chat.id, placeholder="Thinking") as out:
        began = trio.current_time()
        for number in range(300):
            await out.write(f"{number} ")
            if busy:
                await out.think("hm ")
                async with out.task(str(number)):
                    await out.status(str(number))
            await trio.sleep_until(began + (number + 1) / 10)
            if number == 10 and not busy:
                assert "7 " in chat.messages[0].text
                assert chat.messages[0].content["config"]["streaming_config"]["print_step"]
    assert 20 < len(platform.requests) <= 40
    assert chat.messages[0].text.endswith("298 299 ")


@on_both
async def test_load(platform, client):
    chat, loaded = platform.chat(), []

    @client.on_message()
    async def load(message):
        loaded.append(await message.attachments[0].load(max_bytes=100))

    async with platform.serve(client):
        await (await chat.send_file("", PNG, image=True)).handled()
        await (await chat.send_file("../notes.CSV", b"a,b")).handled()
        assert await (await chat.send_file("large", bytes(101))).handled() == "dead"
    image, file = loaded
    assert (image.data, image.media_type, image.name[-4:]) == (PNG, "image/png", ".png")
    assert (file.name, file.data_url) == ("notes.CSV", "data:text/csv;base64,YSxi")


async def test_the_manuals_example(platform, chat, tmp_path):
    (tmp_path / "chart.png").write_bytes(PNG)
    async with platform.serve(run("streams-tasks", platform.client())["client"]):
        await (await chat.say("hi")).handled()
    assert re.fullmatch(
        r"✅ Drawing the chart\s+!\[.*\s+Sales have doubled.", chat.messages[0].text
    )
