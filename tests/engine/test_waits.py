"""Waits: what they take, what they leave, and what they hold."""

import asyncio
import time

import anyio
import pytest
import trio
from support import (
    MESSAGE,
    both_sources,
    codes,
    data_frame,
    envelope,
    eventually,
    every_inbox,
    link_only,
    message_body,
    on_asyncio,
    on_both,
    outcomes,
    texts,
)

from lark_trio import Limits, Router, Timing, cards, filters
from lark_trio.testing import Platform

pytestmark = both_sources

GO = cards.card(cards.button("Go", "go"))


def asks(registry, *conditions, ordered=True, **options):
    @registry.on_message(filters.command("ask"), ordered=ordered)
    async def ask(message):
        await message.reply("?")
        answer = await message.wait_for_message(*conditions, timeout=10, **options)
        await answer.reply(f"got {answer.text}")


def echoes(registry, **options):
    @registry.on_message(**options)
    async def echo(message):
        await message.reply(f"echo {message.text}")


@every_inbox
@on_both
async def test_a_waits_filters_leave_other_messages_to_their_handlers(platform, inbox):
    client, tested = platform.client(inbox=inbox), []
    asks(client, lambda message: tested.append(message.text) or True, filters.pattern(r"^\d+$"))
    echoes(client)
    async with platform.serve(client):
        chat = platform.chat()
        sent = [await chat.say(text) for text in ("/ask", "one", "two", "42", "43")]
        said = await texts(chat, 5)
        assert [text for text in said if text != "got 42"] == [
            "?",
            "echo one",
            "echo two",
            "echo 43",
        ]
        assert said.index("got 42") < said.index("echo 43")
        assert await codes(*sent) == [200] * 5
    assert tested == ["one", "two", "42"]
    assert client.stats.events == {(MESSAGE, "handled"): 5}


@every_inbox
@on_both
async def test_what_a_wait_takes_has_passed_the_middleware(platform, inbox):
    client, router, passed = platform.client(inbox=inbox), Router(), []

    @router.middleware
    async def only_ann(event, call_next):
        who = getattr(event, "sender", None) or event.operator
        if who.open_id != "ou_ann":
            return cards.toast("Not you")
        event.checked = True
        passed.append(event.type)
        return await call_next()

    @router.on_message()
    async def talk(message):
        await message.reply("?")
        name = await message.wait_for_message(timeout=10, anyone=True)
        click = await name.ask(GO, timeout=10, anyone=True)
        await click.reply(f"{name.text} {click.operator.open_id} {name.checked} {click.checked}")

    client.include(router)
    async with platform.serve(client):
        ann = platform.chat(group=True)
        bob = ann.as_user("Bob")
        await ann.say("hi")
        await ann.next_message()
        assert await codes(await bob.say("Bob"), await ann.say("Ann")) == [200, 200]
        card = await ann.next_message()
        assert (await bob.click(card, "Go")).result == cards.toast("Not you")
        await ann.click(card, "Go")
        assert await texts(ann, 1) == ["Ann ou_ann True True"]
    assert len(passed) == 3


@on_both
async def test_middleware_can_wait_without_meeting_itself(platform):
    client = platform.client()

    @client.middleware
    async def confirm(event, call_next):
        await event.reply("Sure?")
        await event.wait_for_message(timeout=10)
        await call_next()
        await event.reply(f"Rated {(await event.wait_for_message(timeout=10)).text}")

    echoes(client)
    async with platform.serve(client):
        chat = platform.chat()
        for text in ("hi", "yes", "5"):
            await chat.say(text)
        assert await texts(chat, 3) == ["Sure?", "echo hi", "Rated 5"]


@on_both
async def test_a_waits_filter_that_fails_fails_that_message_alone(platform):
    client, errors = platform.client(timing=Timing(retry_delay=0.01)), []
    asks(client, lambda message: int(message.text))

    @client.on_error
    async def note(event, error):
        errors.append(event.text)

    async with platform.serve(client):
        chat = platform.chat()
        _, *answers = [await chat.say(text) for text in ("/ask", "x", "1")]
        assert [await answer.handled() for answer in answers] == ["dead", "handled"]
        assert (await texts(chat, 2), errors) == (["?", "got 1"], ["x"])


@pytest.mark.parametrize("ordered", [True, "thread"])
@pytest.mark.parametrize("home", [{"thread_id": "omt_1"}, {}])
@on_both
async def test_a_wait_stays_in_its_topic(platform, ordered, home):
    client = platform.client()
    asks(client, ordered=ordered)
    echoes(client, ordered=ordered)
    async with platform.serve(client):
        chat = platform.chat(group=True)
        for text, topic in [("/ask", home), ("away", {"thread_id": "omt_2"}), ("here", home)]:
            await chat.send("text", {"text": text}, **topic)
        assert sorted(await texts(chat, 3)) == ["?", "echo away", "got here"]


@pytest.mark.parametrize("root", ["the user's", "the bot's"])
@on_both
async def test_a_topic_that_grows_from_the_dialogue_belongs_to_it(platform, root):
    client = platform.client()
    asks(client)
    async with platform.serve(client):
        chat = platform.chat(group=True)
        asked, question = await chat.say("/ask"), await chat.next_message()
        root_id = question.id if root == "the bot's" else asked.message_id
        await chat.send("text", {"text": "a"}, thread_id="omt_1", root_id=root_id)
        assert await texts(chat, 1) == ["got a"]


@link_only
@on_both
async def test_thousands_of_waiting_runs_starve_nobody(platform):
    count = 10_000 if trio.lowlevel.in_trio_run() else 2000  # there the platform itself is slow
    client, waiting = platform.client(timing=Timing(grace_period=0)), []

    @client.on_message(filters.command("ask"))
    async def ask(message):
        waiting.append(message.chat_id)
        await message.wait_for_message(timeout=600)
        waiting.remove(message.chat_id)

    echoes(client)
    async with platform.serve(client):
        link = await platform.connected()
        for n in range(count):
            payload = envelope(f"e{n}", message_body(f"om_{n}", "/ask", f"oc_{n}"), MESSAGE)
            await link.send(data_frame(payload, f"m{n}"))
        await eventually(lambda: len(waiting) == count, timeout=120)
        chat = platform.chat()
        await chat.say("hi")
        await platform.push(MESSAGE, message_body("om_answer", "a", "oc_7"))
        assert await texts(chat, 1) == ["echo hi"]
        await eventually(lambda: "oc_7" not in waiting)


@on_both
async def test_a_dialogue_needs_a_slot_again_to_go_on(platform):
    client, inside, most = platform.client(limits=Limits(concurrency=2)), set(), []

    @client.on_message()
    async def talk(message):
        await message.reply("?")
        with anyio.move_on_after(10 if message.text == "answered" else 0.2):
            await message.wait_for_message(timeout=10)
        inside.add(message)
        most.append(len(inside))
        await anyio.sleep(0.05)
        inside.remove(message)

    async with platform.serve(client):
        chats = [platform.chat() for _ in range(12)]
        for n, chat in enumerate(chats):
            await chat.say("answered" if n < 6 else "cancelled")
        for chat in chats:
            await chat.next_message()
        for chat in chats[:6]:
            await chat.say("a")
        await eventually(lambda: len(most) == 12)
    assert max(most) == 2


async def test_a_wait_takes_no_room_and_its_answer_gets_into_a_full_queue(clock, platform):
    client, release = platform.client(limits=Limits(concurrency=1, queue_events=2)), trio.Event()
    asks(client)

    @client.on("block")
    async def block(event):
        await release.wait()

    async with platform.serve(client):
        chats = [platform.chat() for _ in range(5)]
        assert [await (await chat.say("/ask")).handled() for chat in chats] == ["waiting"] * 5
        assert (await codes(*[await platform.push("block") for _ in range(4)]))[3] == 500
        answer = await chats[0].say("a")
        await trio.sleep(1)
        release.set()
        assert (await codes(answer), await texts(chats[0], 2)) == ([200], ["?", "got a"])


@pytest.mark.parametrize("work", [2, 60])
async def test_a_click_that_overtakes_its_wait_is_kept_for_it(clock, platform, work):
    client = platform.client()

    @client.on_message()
    async def slow(message):
        card = await message.reply(GO)
        await trio.sleep(work)
        click = await message.wait_for_click(card, timeout=0)
        await message.reply(f"in time: {await click.answer(cards.toast('ok'))}")

    async with platform.serve(client):
        chat = platform.chat()
        await chat.say("hi")
        ack = await chat.click(await chat.next_message(), "Go")
        assert ack.result == (cards.toast("ok") if work == 2 else {})
        assert (await chat.next_message(timeout=99)).text == f"in time: {work == 2}"
    assert client.stats.queued == 0


async def test_a_click_that_nobody_takes_is_let_go(clock, platform):
    client = platform.client()
    asks(client)
    async with platform.serve(client):
        chat = platform.chat()
        await client.api.send(chat.id, GO)
        card = await chat.next_message()
        await codes(await chat.say("/ask"))
        ack = await chat.click(card, "Go")
        assert (ack.result, ack.seconds < 0.1, client.stats.queued) == ({}, True, 0)
        await codes(await chat.say("a"))
        await trio.sleep(1)
        assert client.stats.queued == 0


@on_both
async def test_ask_gets_a_click_that_beats_the_answer_to_its_own_request(platform):
    client = platform.client()

    @client.on_card_action()
    async def any_other(click):
        return cards.toast("other")

    @client.on_message()
    async def talk(message):
        with pytest.raises(TypeError, match="takes a card"):
            await message.ask("Sure?", timeout=1)
        platform.fail("/reply", after=True)  # so the id comes only with the retry
        click = await message.ask(GO, timeout=10)
        await click.answer(cards.toast(click.value))
        with pytest.raises(TimeoutError):
            await click.ask(cards.card("Again?"), timeout=0.01)
        await message.reply("end")

    async with platform.serve(client):
        chat = platform.chat()
        await chat.say("hi")
        card = await chat.next_message()
        assert (await chat.click(card, "Go")).result == cards.toast("go")
        assert await texts(chat, 2) == ["Again?", "end"]
        assert (await chat.click(card, "Go")).result == cards.toast("other")


@every_inbox
@on_both
async def test_a_stopping_client_takes_answers_and_clicks_and_nothing_else(platform, inbox):
    client, release = platform.client(inbox=inbox, timing=Timing(grace_period=600)), anyio.Event()

    @client.on("busy")
    async def busy(event):
        await release.wait()

    @client.on_message()
    async def talk(message):
        await message.reply("?")
        name = await message.wait_for_message(timeout=600)
        card = await name.reply(GO)
        await anyio.sleep(0.3)  # the click comes first
        await (await name.wait_for_click(card, timeout=600)).answer(cards.toast(name.text))

    async with platform.serve(client):
        chat = platform.chat(group=True)
        await platform.push("busy")
        await (await chat.say("hi")).handled()
        await chat.next_message()
        client.stop()
        await client.wait_for("stopping")
        others = await platform.chat().say("new"), await chat.as_user("Bob").say("me too")
        assert await codes(*others, await chat.say("Ann")) == [500, 500, 200]
        assert (await chat.click(await chat.next_message(), "Go")).result == cards.toast("Ann")
        release.set()


@on_both
async def test_a_wait_can_outlive_its_handler_but_not_begin_after_the_stop(platform):
    client, kept = platform.client(), []

    @client.on_message()
    async def keep(message):
        kept.append(message)

    async def answer_soon():
        await anyio.sleep(0.1)
        assert await codes(await chat.say("later")) == [200]

    async with platform.serve(client), anyio.create_task_group() as tasks:
        chat = platform.chat()
        await outcomes(await chat.say("hi"))
        tasks.start_soon(answer_soon)
        assert (await kept[0].wait_for_message(timeout=10)).text == "later"
    assert len(kept) == 1
    with pytest.raises(RuntimeError, match="has stopped"):
        await kept[0].wait_for_message(timeout=10)


@every_inbox
@on_asyncio
async def test_a_wait_that_is_cancelled_too_late_for_the_engine_takes_no_message(inbox):
    async with Platform() as platform:
        client, chat = platform.client(inbox=inbox), platform.chat()

        @client.on_message(filters.command("ask"))
        async def ask(message):
            def cancel_once_it_is_taken():
                time.sleep(0.3)
                waiting.cancel()

            def fits(answer):
                asyncio.get_running_loop().call_soon(cancel_once_it_is_taken)
                return True

            waiting = asyncio.ensure_future(message.wait_for_message(fits, timeout=10))
            await asyncio.wait([waiting])
            await message.reply(f"cancelled: {waiting.cancelled()}")

        echoes(client)
        async with platform.serve(client):
            await outcomes(await chat.say("/ask"), await chat.say("a"))
            assert await texts(chat, 2) == ["cancelled: True", "echo a"]
