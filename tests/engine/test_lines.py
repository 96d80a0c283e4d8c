"""Lines finer than a chat, and batches."""

import random

import anyio
import pytest
import trio
from support import (
    MESSAGE,
    both_sources,
    codes,
    durable_inboxes,
    eventually,
    every_inbox,
    link_only,
    on_both,
    outcomes,
    texts,
)

from lark_trio import Limits, Timing, filters

pytestmark = both_sources


def write(chat, text, **fields):
    return chat.send("text", {"text": text}, **fields)


@pytest.mark.parametrize(
    ("ordered", "at_once"),
    [
        (True, {"a1 ann", "b1 ann"}),
        ("chat", {"a1 ann", "b1 ann"}),
        ("thread", {"a1 ann", "a2 ann", "a- bob", "b1 ann"}),
        ("user", {"a1 ann", "a1 bob"}),
        (lambda message: (message.text[1],), {"a1 ann", "a2 ann", "a- bob"}),
        (lambda message: None, {"a1 ann", "b1 ann"}),
    ],
)
@on_both
async def test_what_runs_side_by_side(platform, ordered, at_once):
    client, started, release = platform.client(), [], anyio.Event()

    @client.on_message(ordered=ordered)
    async def handler(message):
        started.append(message.text)
        await release.wait()

    @client.on("last")
    async def last(event): ...

    async with platform.serve(client):
        chats = {name: platform.chat(group=True) for name in "ab"}
        for text in ("a1 ann", "a1 bob", "a2 ann", "a- bob", "a- ann", "b1 ann"):
            topic = {} if text[1] == "-" else {"thread_id": f"omt_{text[:2]}"}
            await write(chats[text[0]].as_user(text[3:]), text, **topic)
        await eventually(lambda: len(started) >= len(at_once))
        await outcomes(await platform.push("last"))
        assert set(started) == at_once
        release.set()
    assert len(started) == 6


@every_inbox
@on_both
async def test_a_line_across_chats_keeps_its_order_however_long_filters_take(platform, inbox):
    client, seen, rng = platform.client(inbox=inbox), [], random.Random(1)

    async def never(message):
        await anyio.sleep(rng.random() / 50)

    @client.on_message(filters.Filter(never), ordered=False)
    async def other(message): ...

    @client.on_message(ordered="user")
    async def handler(message):
        seen.append(int(message.text))

    async with platform.serve(client):
        chats = [platform.chat(group=True) for _ in range(5)]
        await outcomes(*[await rng.choice(chats).say(str(n)) for n in range(40)])
    assert seen == list(range(40))


@on_both
async def test_a_key_function_that_fails_fails_its_event_alone(platform):
    client = platform.client(timing=Timing(retry_delay=0.01))

    @client.on_message(ordered=lambda message: int(message.text))
    async def handler(message): ...

    async with platform.serve(client):
        chat = platform.chat()
        assert await outcomes(await chat.say("x"), await chat.say("1")) == ["dead", "handled"]


@link_only
async def test_a_queued_event_has_no_task(platform):
    client, release = platform.client(limits=Limits(concurrency=3)), trio.Event()

    @client.on_message()
    async def handler(message):
        await release.wait()

    async with platform.serve(client):
        await platform.until(lambda: platform.links[0].pings)
        await trio.testing.wait_all_tasks_blocked()
        idle = trio.lowlevel.current_statistics().tasks_living
        for chat in [platform.chat() for _ in range(200)] * 2:
            await chat.say("hi")
        await eventually(lambda: client.stats.queued == 397)
        assert trio.lowlevel.current_statistics().tasks_living <= idle + 3
        release.set()


async def test_an_unordered_handler_gets_the_very_next_slot(clock, platform):
    client, log = platform.client(limits=Limits(concurrency=1)), []

    async def note(message):
        log.append(message.text)
        await trio.sleep(1)

    client.on_message(filters.command("stop"), ordered=False)(note)
    client.on_message()(note)
    async with platform.serve(client):
        for text in ("1", "2", "3", "/stop"):
            await platform.chat().say(text)
            await trio.sleep(0.1)
    assert log == ["1", "/stop", "2", "3"]


# Batches


def batcher(client, *conditions, pause=0.6):
    runs = []

    @client.on_message(*conditions, batch=pause)
    async def handler(message):
        assert message.batch[-1] is message
        runs.append([each.text for each in message.batch])

    return runs


async def test_a_senders_quick_messages_make_one_run(clock, platform):
    client, others = platform.client(), []

    @client.on_message(filters.command("help"))
    async def other(message):
        others.append([each.text for each in message.batch])

    runs = batcher(client)
    async with platform.serve(client):
        ann = platform.chat(group=True)
        bob, sent = ann.as_user("Bob"), []
        script = [(ann, "a", 0.2), (bob, "x", 0.3), (ann, "b", 0.7), (ann, "c", 0.1)]
        for who, text, pause in [*script, (ann, "/help", 0.1), (ann, "d", 1)]:
            sent.append(await who.say(text))
            await trio.sleep(pause)
        assert await codes(*sent) == [200] * 6
        assert (await sent[0].ack()).seconds == pytest.approx(1.1, abs=0.05)
    assert (runs, others) == ([["a", "b"], ["x"], ["c"], ["d"]], [["/help"]])
    assert client.stats.events == {(MESSAGE, "handled"): 6}


@pytest.mark.parametrize(("count", "pause", "sizes"), [(120, 0, [50, 50, 20]), (20, 0.45, [14, 6])])
async def test_a_batch_is_bounded_in_size_and_in_time(clock, platform, count, pause, sizes):
    client, chat = platform.client(), platform.chat()
    runs = batcher(client)
    async with platform.serve(client):
        for n in range(count):
            await chat.say(str(n))
            await trio.sleep(pause)
        await trio.sleep(1)
    assert [len(run) for run in runs] == sizes
    assert [text for run in runs for text in run] == [str(n) for n in range(count)]


async def test_a_stop_does_not_wait_for_a_batch_to_close(clock, platform):
    client = platform.client()
    runs = batcher(client, pause=100)
    async with platform.serve(client):
        await codes(await platform.chat().say("a"))
    assert (runs, trio.current_time() < 3) == ([["a"]], True)


@every_inbox
@on_both
async def test_a_failed_batch_comes_again_whole(platform, inbox):
    client, runs = platform.client(inbox=inbox, timing=Timing(retry_delay=0.01)), []

    @client.on_message(filters.pattern("."), batch=0.5)
    async def handler(message):
        runs.append([each.text for each in message.batch])
        assert len(runs) > 1
        await message.reply(message.match[0])

    async with platform.serve(client):
        chat = platform.chat()
        sent = [await chat.say("look"), await chat.send_file("a.png", b"\x89PNG", image=True)]
        if inbox == "memory":
            assert await codes(*sent) == [500, 500]
        assert await texts(chat, 1) == ["["]
        assert [await delivery.handled() for delivery in sent] == ["handled"] * 2
    assert runs == [["look", "[image]"]] * 2


@durable_inboxes
async def test_a_restart_loses_no_batch_and_joins_no_messages_that_were_apart(platform, inbox):
    first, second = (platform.client(inbox=inbox, timing=Timing(grace_period=0)) for _ in "12")

    @first.on_message()
    async def hang(message):
        await trio.sleep_forever()

    async with platform.serve(first):
        chat = platform.chat()
        times = {"a": 1760000000000, "b": 1760000000300, "c": 1760000060000}
        await codes(*[await write(chat, text, create_time=str(at)) for text, at in times.items()])
    runs = batcher(second)
    async with platform.serve(second):
        await eventually(lambda: len(runs) == 2)
    assert runs == [["a", "b"], ["c"]]
