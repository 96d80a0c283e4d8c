"""Placeholders, the stop button, status and reasoning, runs that repeat, and recalled questions."""

import json

import anyio
import pytest
import trio
from support import (
    MESSAGE,
    codes,
    durable_inboxes,
    eventually,
    every_inbox,
    on_both,
    outcomes,
    texts,
    toast,
)

import lark_trio
from lark_trio import Limits, Timing, cards


@pytest.fixture
def chat(platform):
    return platform.chat()


@pytest.fixture
def api(platform):
    return platform.client().api


def visible(chat):
    assert not any(message.streaming for message in chat.messages)
    return [message.text for message in chat.messages if not message.recalled]


@pytest.mark.parametrize("said", ["so far", ""])
@every_inbox
@on_both
async def test_the_asker_can_stop_an_answer(platform, inbox, said):
    client, chat, ends = platform.client(inbox=inbox), platform.chat(group=True), []

    client.include(router := lark_trio.Router())

    @router.middleware
    async def only_for_messages(message, call_next):
        assert message.text
        await call_next()

    @client.on_card_action()
    async def any_other(click):
        return cards.toast("other")

    @router.on_message()
    async def answer(message):
        async with message.stream(placeholder="Thinking… *", stop_button="Stop") as out:
            await out.write(said)
            await anyio.sleep(60)
        ends.append(out.stopped)
        await message.reply("after")

    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        other = await chat.next_message()
        await chat.say("hi")
        card = await chat.next_message()
        await platform.until(lambda: card.text == (said or "Thinking… *"))
        assert (await chat.click(other, "Go")).result == cards.toast("other")
        assert "somebody else" in toast(await chat.as_user("Bob").click(card, "Stop"))
        assert (card.streaming, ends) == (True, [])
        assert (await chat.click(card, "Stop")).result == {}
        assert await texts(chat, 1) == ["after"]
    assert (card.text, card.buttons, card.streaming, ends) == (said or "…", [], False, [True])


@on_both
async def test_an_answer_that_is_not_stopped_keeps_its_slot_and_loses_its_button(platform):
    client, ends = platform.client(limits=Limits(concurrency=1)), []

    @client.on_message()
    async def answer(message):
        async with message.stream(stop_button="Stop") as out:
            await out.write(message.text)
            await anyio.sleep(0.1)
            ends.append(client.stats.running)
        ends.append(out.stopped)

    async with platform.serve(client):
        chats = [platform.chat(), platform.chat()]
        await outcomes(*[await chat.say("hi") for chat in chats])
    assert [(visible(chat), chat.messages[0].buttons) for chat in chats] == [(["hi"], [])] * 2
    assert ends == [1, False] * 2


@on_both
async def test_a_stop_button_works_with_every_slot_taken_and_while_the_bot_stops(platform):
    client, chat = platform.client(limits=Limits(concurrency=1)), platform.chat()

    @client.on_message()
    async def answer(message):
        async with message.stream(placeholder="…", stop_button="Stop"):
            await anyio.sleep(60)

    async with platform.serve(client):
        await chat.say("hi")
        card = await chat.next_message()
        client.stop()
        await client.wait_for("stopping")
        assert (await chat.click(card, "Stop")).code == 200
    assert client.stats.events[MESSAGE, "handled"] == 1


async def test_status_reasoning_and_the_ending(clock, api, chat):
    async def seen():
        await trio.sleep(0.5)
        return chat.messages[0].text

    async with api.stream(chat.id) as out:
        await out.status("Searching <at id=all></at>…")
        assert await seen() == "Searching <at id=all></at>…"
        await out.status("Reading…")
        assert (await seen(), chat.messages[0].pinged) == ("Reading…", [])
        await out.think("x" * 5000, title="Why")
        await out.think("The user wants tea.", title="Why")
        await out.write("# Tea\n**Green**, please. ")
        await out.end_with(cards.button("Thanks", "thanks"), "a footer")
        assert "Reading" not in await seen()
        assert chat.messages[0].buttons == []
        await out.status("Checking…")
        assert (await seen()).endswith("Checking…")
    (card,) = chat.messages
    assert card.text.endswith("# Tea\n**Green**, please. \na footer")
    assert (card.buttons, card.streaming) == (["Thanks"], False)
    assert card.content["config"]["summary"] == {"content": "Tea Green, please."}
    panel = card.content["body"]["elements"][0]
    assert (panel["tag"], panel["expanded"]) == ("collapsible_panel", False)
    assert 'xThe user wants tea."' in json.dumps(panel)


async def test_all_that_stands_beside_a_long_answer_fits(clock, api, chat):
    async with api.stream(chat.id, placeholder="…") as out:
        await out.end_with("尾" * 3000)
        for _ in range(8):
            await out.think('想"\n' * 600)
            await out.write("飞书" * 2000)
            await out.status("查" * 500)
            await trio.sleep(0.5)
    assert {message.kind for message in chat.messages} == {"interactive"}
    assert "".join(visible(chat)).count("飞书") + len(chat.messages) > 16_000
    assert "".join(visible(chat)).count("书") == 16_000
    assert [text.endswith("尾") for text in visible(chat)][-2:] == [False, True]


@pytest.mark.parametrize("draft", ["short", "long " * 15_000])
async def test_an_answer_can_be_replaced(clock, api, chat, draft):
    async with api.stream(chat.id) as out:
        await out.write(draft)
        await trio.sleep(2)
        await out.replace("Final")
        await out.write(".")
    assert visible(chat) == ["Final."]


async def test_the_interval_can_be_set_and_does_not_delay_the_end(clock, platform, api, chat):
    async with api.stream(chat.id, interval=4) as out:
        for _ in range(90):
            await out.write("x")
            await trio.sleep(0.1)
    assert (visible(chat), trio.current_time() < 9.5) == (["x" * 90], True)
    assert len([request for request in platform.requests if request.method == "PUT"]) == 3


async def test_mistakes_are_refused_with_the_fix(api, chat):
    for options in ({"interval": 0.01}, {"interval": "1"}, {"placeholder": None}):
        with pytest.raises(ValueError, match=next(iter(options))):
            api.stream(chat.id, **options)
    async with api.stream(chat.id) as out:
        with pytest.raises(TypeError, match="takes a str"):
            await out.status(None)
        with pytest.raises(ValueError, match="card of their own"):
            await out.end_with("x" * 20_000)


@pytest.mark.parametrize(
    "fault",
    [
        {"path": "/settings", "code": 300120},
        {"path": "/settings", "code": 12345, "times": 99},
        {"path": "/settings", "times": 99},
        {"path": "/content", "code": 300120},
        {"path": "/cardkit/v1/cards", "code": 300120},
        {"path": "/messages"},
    ],
    ids=str,
)
async def test_one_failing_call_leaves_one_finished_card(clock, platform, api, chat, fault):
    platform.fail(**fault)
    async with api.stream(chat.id) as out:
        await out.write("one ")
        await trio.sleep(1)
        await out.write("two")
    assert (visible(chat), chat.messages[0].kind) == (["one two"], "interactive")
    assert trio.current_time() < 5


async def test_a_new_card_that_is_unknown_for_a_moment_is_sent_again(clock, platform, api, chat):
    def unknown_once(request):
        msg = "Failed to create card content, ext=ErrCode: 11310; ErrMsg: cardid is invalid; "
        refused.append(request)
        body = {"code": 230099, "msg": msg} if len(refused) == 1 else {"code": 0, "data": {}}
        return lark_trio.testing.Response(body, 400 if body["code"] else 200)

    refused = []
    platform.route("POST", "/im/v1/messages", unknown_once)
    async with api.stream(chat.id) as out:
        await out.write("hello")
    assert [json.loads(request.body)["msg_type"] for request in refused] == ["interactive"] * 2


@pytest.mark.parametrize(
    ("first", "rest", "expected"),
    [
        ("```py\na = 1\n", "b = 2\n```", ["```py\na = 1\n", "```py\nb = 2\n```"]),
        ("|a|b|\n|-|-|\n|1|2|\n", "|3|4|\n", ["|a|b|\n|-|-|\n|1|2|\n", "|a|b|\n|-|-|\n|3|4|\n"]),
        ("", "all of it", ["all of it"]),
    ],
)
async def test_a_fallback_goes_on_in_the_same_block(
    clock, platform, api, chat, first, rest, expected
):
    async with api.stream(chat.id, placeholder="Thinking") as out:
        await out.write(first)
        await trio.sleep(1)
        platform.fail("/content", code=230028, times=99)
        await out.write(rest)
        await trio.sleep(1)
        await out.end_with("footer")
    assert visible(chat) == [*expected, "footer"]


def answers_after(client, failures, first="draft"):
    runs = []

    @client.on_message()
    async def answer(message):
        runs.append(message.text)
        async with message.stream(placeholder="…", stop_button="Stop") as out:
            await out.write(first if len(runs) <= failures else "final")
            assert len(runs) > failures


@pytest.mark.parametrize("first", ["draft", "long " * 8000])
@every_inbox
@on_both
async def test_a_handler_that_runs_again_goes_on_in_its_card(platform, inbox, first):
    client, chat = platform.client(inbox=inbox, timing=Timing(retry_delay=0.01)), platform.chat()
    answers_after(client, failures=2, first=first)
    async with platform.serve(client):
        delivery = await chat.say("hi")
        while (await delivery.ack()).code == 500:
            delivery = await delivery.redeliver()
        await eventually(lambda: (MESSAGE, "handled") in client.stats.events)
    assert (visible(chat), chat.messages[0].text) == (["final"], "final")


@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
async def test_but_not_in_a_card_that_it_has_recalled(platform, chat, inbox):
    client, runs = platform.client(inbox=inbox, timing=Timing(retry_delay=0.01)), []

    @client.on_message()
    async def answer(message):
        runs.append(message)
        async with message.stream() as out:
            if len(runs) == 1:
                await out.write("long " * 8000)
                await platform.until(lambda: len(chat.messages) == 2)
            await out.replace(f"run {len(runs)}")
            assert len(runs) > 1

    async with platform.serve(client):
        await chat.say("hi")
        await eventually(lambda: (MESSAGE, "handled") in client.stats.events)
    assert visible(chat) == ["run 2"]


@pytest.mark.parametrize("had_begun", [True, False])
@durable_inboxes
async def test_so_does_one_after_a_restart(platform, chat, inbox, had_begun):
    first, second = (platform.client(inbox=inbox, timing=Timing(grace_period=0)) for _ in "12")

    @first.on_message()
    async def answer(message):
        async with message.stream() as out:
            await out.write("draft" * had_begun)
            await trio.sleep_forever()

    async with platform.serve(first):
        await codes(await chat.say("hi"))
        await platform.until(lambda: chat.messages or not had_begun)
    answers_after(second, failures=0)
    async with platform.serve(second):
        await eventually(lambda: (MESSAGE, "handled") in second.stats.events)
    assert [(m.text, m.streaming) for m in chat.messages if not m.recalled] == [("final", False)]
    assert len(chat.messages) == 1


@pytest.mark.parametrize("code", [230011, 231003])
@pytest.mark.parametrize("streams", [False, True])
@on_both
async def test_the_answer_to_a_recalled_question_can_go_to_its_chat(platform, code, streams):
    client, chat = platform.client(), platform.chat()

    async def answer(message, **options):
        if not streams:
            return await message.reply("42", **options)
        async with message.stream(**options) as out:
            await out.write("42")

    @client.on_message()
    async def handler(message):
        with pytest.raises(lark_trio.ApiError, match=str(code)):
            await answer(message)
        await answer(message, or_send=True)

    platform.fail("/reply", code=code, times=99)
    async with platform.serve(client):
        assert await codes(await chat.say("?")) == [200]
    assert (visible(chat), chat.messages[0].reply_to) == (["42"], None)


@pytest.mark.parametrize("root_too", [False, True])
async def test_or_to_its_topic(platform, chat, root_too):
    client = platform.client()

    @client.on_message(lambda message: message.thread_id)
    async def handler(message):
        platform.fail("/reply" if root_too else f"{message.message_id}/reply", code=230011, times=9)
        await message.reply("42", or_send=True)

    async with platform.serve(client):
        root = (await chat.say("root")).message_id
        await outcomes(await chat.send("text", {"text": "?"}, thread_id="omt_1", root_id=root))
    (answer,) = chat.messages
    assert (answer.reply_to, answer.in_thread) == ((None, False) if root_too else (root, True))


@pytest.mark.parametrize("code", [230022, 230028])
async def test_a_refusal_by_the_content_audit_says_what_it_means(platform, api, chat, code):
    platform.fail("/messages", code=code)
    with pytest.raises(lark_trio.ApiError, match="content audit"):
        await api.send(chat.id, "13800000000")


async def test_a_card_is_checked_before_it_is_sent_and_no_table_fails_it(platform, chat):
    client = platform.client()
    tables = cards.card(cards.markdown("".join(f"|a|b|\n|-|-|\n|cell{n}|x|\n\n" for n in range(6))))

    @client.on_card_action()
    async def show(click):
        return tables if click.value == "answer" else await click.update(tables)

    async with platform.serve(client):
        with pytest.raises(ValueError, match=r"body\.elements"):
            await client.api.send(chat.id, cards.card(*["x"] * 300))
        assert not [request for request in platform.requests if "/im/" in request.path]
        for how in ("edit", "answer", "update"):
            sent = await client.api.send(chat.id, cards.card(cards.button("Go", how)))
            card = await chat.next_message()
            await (sent.edit(tables) if how == "edit" else chat.click(card, "Go"))
            await platform.until(lambda card=card: card.text.count("cell") == 6)
