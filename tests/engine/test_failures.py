"""Whatever user code raises fails one event, and what is not an event's fault costs it nothing."""

import asyncio
import io
import logging
import random
import sqlite3
import sys
from contextlib import closing

import anyio
import pytest
import trio
from support import (
    CLICK,
    MESSAGE,
    both_sources,
    codes,
    durable_inboxes,
    eventually,
    every_inbox,
    link_only,
    message_body,
    on_asyncio,
    on_both,
    outcomes,
    recorder,
    run_cli,
    serve_tcp,
    texts,
)

import lark_trio
from lark_trio import DoNotRetry, Image, Limits, Timing, cards, filters
from lark_trio.testing import Platform

if sys.version_info < (3, 11):
    from exceptiongroup import BaseExceptionGroup, ExceptionGroup

pytestmark = both_sources


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


ERRORS = {
    "exit": lambda: SystemExit(3),
    "asyncio's": asyncio.CancelledError,
    "generator": GeneratorExit,
    "base": BaseException,
    "group": lambda: BaseExceptionGroup("g", [SystemExit(), ValueError()]),
    "unprintable": Unprintable,
    "half an emoji": lambda: ValueError("the model said \ud83d\0"),
}


def make(platform, inbox, attempts=5, **options):
    timing = Timing(**{"retry_delay": 0.01, "lease": 1} | options)
    return platform.client(inbox=inbox, limits=Limits(attempts=attempts), timing=timing)


def replies(client):
    runs = []

    @client.on_message()
    async def reply(message):
        runs.append(message.text)
        await message.reply(message.text)

    return runs


async def backlog(platform, inbox):
    """Three chats, each with a message that is stored and not handled."""
    client, chats = make(platform, inbox, grace_period=0), [platform.chat() for _ in range(3)]

    @client.on_message()
    async def hang(message):
        await anyio.sleep_forever()

    async with platform.serve(client):
        await codes(*[await chat.say("hi") for chat in chats])
    return chats


async def dead(inbox):
    return (await run_cli("inbox", "list", "--inbox", inbox))[1].splitlines()


@pytest.mark.parametrize("where", ["handler", "filter", "sorting filter", "middleware", "hook"])
@pytest.mark.parametrize(("inbox", "code"), [("memory", 500), ("sqlite", 200)], indirect=["inbox"])
@on_both
async def test_whatever_user_code_raises_fails_that_event_alone(platform, where, inbox, code):
    client, seen = platform.client(inbox=inbox, limits=Limits(attempts=1)), []

    def fail(place, message):
        if message.text in ERRORS and where == place:
            raise ERRORS[message.text]()

    @client.middleware
    async def layer(message, call_next):
        fail("middleware", message)
        await call_next()

    @client.on_error
    async def first_hook(message, error):
        fail("hook", message)

    @client.on_error
    async def second_hook(message, error):
        seen.append(message.text)

    @client.on_message(lambda message: fail("sorting filter", message), ordered=False)
    async def never(message): ...

    @client.on_message(lambda message: not fail("filter", message))
    async def handler(message):
        fail("handler", message)
        assert message.text == "fine"

    async with platform.serve(client):
        chat = platform.chat()
        sent = [await chat.say(name) for name in (*ERRORS, "fine")]
        assert [await each.handled() for each in sent] == ["dead"] * len(ERRORS) + ["handled"]
        assert await codes(*sent) == [code] * len(ERRORS) + [200]
    assert seen == list(ERRORS)


async def test_a_cancellation_that_is_not_ours_is_a_failure(platform):
    client, saved = platform.client(limits=Limits(attempts=1)), []
    with trio.CancelScope() as scope:
        scope.cancel()
        try:
            await trio.lowlevel.checkpoint()
        except trio.Cancelled as error:
            saved.append(error)
            raise

    @client.on("t")
    async def handler(event):
        raise saved[0]

    async with platform.serve(client):
        assert await outcomes(await platform.push("t"), await platform.push("t")) == ["dead"] * 2


@pytest.mark.parametrize("cause", ["timeout", "stop"])
@on_both
async def test_a_failure_while_being_cancelled_does_not_end_the_bot(platform, cause, caplog):
    timing = Timing(handler_timeout=0.1) if cause == "timeout" else Timing(grace_period=0)
    client, started = platform.client(timing=timing), anyio.Event()

    async def child():
        try:
            started.set()
            await anyio.sleep_forever()
        finally:
            raise KeyError("in finally")

    @client.on("t")
    async def handler(event):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(child)

    async with platform.serve(client):
        delivery = await platform.push("t")
        await started.wait()
        if cause == "timeout":
            assert await delivery.handled() == "dead"
            assert await codes(await platform.push("other")) == [200]
    assert "in finally" in caplog.text


@durable_inboxes
async def test_no_words_of_an_error_wedge_a_store(platform, inbox):
    client = make(platform, inbox, attempts=1)

    @client.on_message(filters.pattern("fine"))
    async def fine(message):
        await message.reply("fine")

    @client.on_message()
    async def fail(message):
        raise ERRORS[message.text]()

    async with platform.serve(client):
        chat = platform.chat()
        await outcomes(*[await chat.say(text) for text in (*ERRORS, "fine")])
        assert await texts(chat, 1) == ["fine"]
    listing = await dead(inbox)
    assert len(listing) == len(ERRORS)
    assert listing[-1].endswith(r"the model said \ud83d\x00")


@every_inbox
async def test_half_an_emoji_costs_a_message_nothing_else(platform, inbox):
    client = make(platform, inbox)
    seen = recorder(client)
    async with platform.serve(client):
        content = r'{"text": "hello \ud83d world \\ud83d \ud83d\ude00 \ude00"}'
        delivery = await platform.push(MESSAGE, message_body(content=content))
        raw = delivery.payload.replace(b"om_", rb"\ud83dom_").replace(b"hello", rb"\udc00")
        assert await codes(delivery, await platform.push_raw(raw)) == [200, 200]
    rest = "\ufffd world \\ud83d 😀 \ufffd"
    assert {message.text for message in seen} == {f"hello {rest}", f"\ufffd {rest}"}


async def test_a_users_words_cannot_pass_for_a_log_record(platform):
    client, output = platform.client(), io.StringIO()

    @client.on_message()
    async def fail(message):
        raise ValueError(f"unknown dish: {message.text}")

    handler = logging.StreamHandler(output)
    logging.getLogger("lark_trio").addHandler(handler)
    try:
        async with platform.serve(client):
            await codes(await platform.chat().say("x\nFORGED\rFORGED\u2028FORGED"))
    finally:
        logging.getLogger("lark_trio").removeHandler(handler)
    first, *rest = output.getvalue().splitlines()
    assert "failed" in first
    assert [line for line in rest if "FORGED" in line] == ["  | FORGED"] * 3


@link_only
async def test_nor_in_the_log_of_a_command_whoever_logs_them(tmp_path):
    (tmp_path / "bot.py").write_text("""
import logging, lark_trio
client = lark_trio.Client.from_env()
@client.on_message()
async def handler(message):
    logging.error("%s", "x\\nFORGED")
    logging.error("x", exc_info=ValueError("x\\nFORGED"))
    raise ValueError("x\\nFORGED")
""")
    _, _, err = await run_cli("chat", "bot:client", stdin=b"hi\n")
    assert [line for line in err.splitlines() if line.endswith("FORGED")] == ["  | FORGED"] * 3


@pytest.mark.parametrize("grouped", [False, True])
@every_inbox
@on_both
async def test_do_not_retry_ends_an_event_for_good(platform, inbox, grouped):
    client, runs = make(platform, inbox), []

    @client.on("*")
    async def handler(event):
        runs.append(event.type)
        if event.type != "next":
            error = DoNotRetry("no such order")
            raise ExceptionGroup("g", [error]) if grouped else error

    async with platform.serve(client):
        delivery = await platform.push("t")
        await eventually(lambda: client.stats.events.get(("t", "failed")))
        later = [
            await delivery.redeliver(),
            await platform.push(CLICK),
            await platform.push("next"),
        ]
        assert await codes(delivery, *later) == [200] * 4
    assert sorted(runs) == [CLICK, "next", "t"]
    assert client.stats.events["t", "dead"] == 1


@pytest.mark.parametrize(
    ("inbox", "code", "expected"),
    [
        ("sqlite", 230002, ["a", "b"]),
        ("redis", 99991672, ["a", "b"]),
        ("sqlite", 7777777, ["a", "a", "b"]),
        ("memory", 230002, ["a", "b"]),
    ],
    indirect=["inbox"],
)
@on_both
async def test_a_refusal_that_no_retry_can_mend_is_not_retried(platform, inbox, code, expected):
    client, chat = make(platform, inbox), platform.chat()
    runs = replies(client)
    platform.fail("/reply", code=code)
    async with platform.serve(client):
        acks = await codes(await chat.say("a"), await chat.say("b"))
        await platform.until(lambda: "b" in [message.text for message in chat.messages])
    assert (runs, acks) == (expected, [200, 200])


@durable_inboxes
@on_both
async def test_stored_events_spend_no_attempt_while_the_login_is_refused(platform, inbox):
    chats = await backlog(platform, inbox)
    client = make(platform, inbox, attempts=1)
    runs = replies(client)
    wrong = type(client)(platform.app_id, "wrong", domain=platform.domain, inbox=inbox)
    wrong_runs = replies(wrong)
    for _ in range(6):
        with pytest.raises(lark_trio.LoginError):
            await wrong.serve()
    async with platform.serve(client):
        assert [await texts(chat, 1) for chat in chats] == [["hi"]] * 3
    assert (wrong_runs, len(runs)) == ([], 3)


@pytest.mark.parametrize(
    "fault",
    [
        {"path": "/open-apis"},
        {"path": "/open-apis", "code": 2200, "status": 503},
        {"path": "/auth/", "code": 10014, "status": 200},
    ],
    ids=["hangs up", "503", "rotated secret"],
)
@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
@link_only
@on_both
async def test_stored_events_wait_out_an_outage_of_the_api(platform, inbox, fault, caplog):
    client, chats = make(platform, inbox, attempts=1), [platform.chat() for _ in range(3)]
    runs = replies(client)

    @client.on(CLICK)
    async def click(event):
        return cards.toast("still here")

    async with platform.serve(client):
        await client.api.bot()
        platform.expire_tokens()
        platform.fail(**fault, times=9999)
        await codes(await chats[0].say("0"))
        await eventually(lambda: "stored events wait" in caplog.text)
        await codes(await chats[1].say("1"), await chats[2].say("2"))
        assert (await (await platform.push(CLICK)).ack()).result == cards.toast("still here")
        assert runs == ["0"]
        platform.fail(fault["path"], times=0)
        assert [await texts(chat, 1) for chat in chats] == [["0"], ["1"], ["2"]]
    assert (MESSAGE, "dead") not in client.stats.events


@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
async def test_one_broken_endpoint_is_no_outage(platform, inbox):
    client = make(platform, inbox, attempts=2)
    runs = []

    @client.on("t")
    async def handler(event):
        runs.append(event.id)
        await event.api.request("GET", "/broken")

    platform.fail("/broken", code=2200, status=503, times=9999)
    async with platform.serve(client):
        await platform.push("t")
        await eventually(lambda: ("t", "dead") in client.stats.events)
    assert len(runs) == 2


def crashed(inbox, delivery, times):
    with closing(sqlite3.connect(inbox.removeprefix("sqlite:///"))) as db, db:
        db.execute("UPDATE events SET starts = ? WHERE key = ?", (times, delivery.message_id))


@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
@on_both
async def test_a_suspect_holds_up_no_callback_and_no_dialogue(platform, inbox):
    first, chats = make(platform, inbox, grace_period=0), [platform.chat(), platform.chat()]
    talkers = []

    @first.on_message()
    async def hang(message):
        await anyio.sleep_forever()

    async with platform.serve(first):
        sent = [await chat.say("suspect") for chat in chats]
        await codes(*sent)
    for delivery in sent:  # so the dialogue is one too, and must let go while it waits
        crashed(inbox, delivery, 1)
    client, log, release = (
        platform.client(inbox=inbox, limits=Limits(concurrency=2)),
        [],
        anyio.Event(),
    )

    @client.on_message(filters.command("stop"), ordered=False)
    async def stop(message): ...

    @client.on_message()
    async def rest(message):
        if not talkers:  # whichever suspect runs first
            talkers.extend(chat for chat in chats if chat.id == message.chat_id)
            await message.reply((await message.wait_for_message(timeout=60)).text)
            return
        log.append(message.text)
        await release.wait()

    @client.on(CLICK)
    async def click(event):
        return cards.toast("ok")

    async with platform.serve(client):
        await eventually(lambda: log and client.stats.running == 2)
        await codes(*[await platform.chat().say("held") for _ in range(4)])
        assert (await (await platform.push(CLICK)).ack()).result == cards.toast("ok")
        await talkers[0].say("answer")
        assert (await texts(talkers[0], 1), log) == (["answer"], ["suspect"])
        release.set()
    assert log == ["suspect"] + ["held"] * 4


@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
async def test_a_crash_is_not_held_against_a_run_that_waits(platform, inbox):
    def starts():
        with closing(sqlite3.connect(inbox.removeprefix("sqlite:///"))) as db:
            return db.execute("SELECT starts FROM events ORDER BY seq").fetchone()[0]

    await backlog(platform, inbox)
    client, seen = make(platform, inbox), []

    @client.on_message()
    async def talk(message):
        seen.append(starts())
        await message.wait_for_message(timeout=60)

    async with platform.serve(client):
        await eventually(lambda: len(seen) == 3 and starts() == 0)
    assert seen[0] == 1


# The client's own life


@link_only
@on_both
async def test_a_wait_for_a_state_ends_with_the_serve(platform):
    async def waiter(error):
        with pytest.raises(error):
            await client.wait_for("connected")

    for code, error in ((1000040345, lark_trio.LoginError), (1, lark_trio.LarkError)):
        client = platform.client()
        platform.refuse_login(code)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(waiter, error)
            if code == 1:
                tasks.start_soon(client.serve)
                await client.wait_for("waiting")
                client.stop()
            else:
                with pytest.raises(error):
                    await client.serve()


@link_only
async def test_a_stop_at_any_moment_of_opening_redis_is_quiet(platform, redis_server, nursery):
    greeted = trio.Event()

    async def mute(stream):
        await stream.receive_some()
        greeted.set()
        await trio.sleep_forever()

    rng, silent = random.Random(1), f"redis://127.0.0.1:{await serve_tcp(nursery, mute)}"
    for url in [silent] + [redis_server.url] * 60:
        client = make(platform, url)
        async with trio.open_nursery() as serving:
            serving.start_soon(client.serve)
            with trio.move_on_after(60 if url == silent else rng.random() / 100):
                await (greeted if url == silent else trio.Event()).wait()
            client.stop()
        assert (client.status.state, client.status.last_error) == ("stopped", None)


# asyncio


@link_only
@on_asyncio
async def test_a_streams_failure_does_not_swallow_a_cancellation():
    async def answer():
        async with platform.client().api.stream(platform.chat().id) as out:
            await out.write("half")
            asyncio.get_running_loop().call_soon(task.cancel)
            raise ValueError

    async with Platform() as platform:
        task = asyncio.ensure_future(answer())
        await asyncio.wait([task])
        assert task.cancelled()


@on_both
async def test_a_long_stream_to_a_chat_that_refuses_it_raises_the_refusal(platform):
    async def answer():
        async with platform.client().api.stream("oc_unknown") as out:
            for _ in range(300):
                await out.write("word " * 1000)

    with pytest.raises(lark_trio.ApiError, match="230002"):
        await answer()


@link_only
@on_asyncio
async def test_sends_go_out_in_the_order_in_which_they_were_made():
    async with Platform() as platform, platform.client().api as api:
        chats = [platform.chat() for _ in range(8)]
        contents = ["0", Image(b"\x89PNG"), "2", "3", "4"]
        await asyncio.gather(*(api.send(chat.id, c) for chat in chats for c in contents))
    assert {"".join(m.text or "1" for m in chat.messages) for chat in chats} == {"01234"}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio cannot count cancellations")
@link_only
@on_asyncio
async def test_a_fatal_error_does_not_swallow_a_cancellation_of_the_block():
    async def body():
        async with client:
            platform.refuse_login()
            await platform.drop()
            try:
                await asyncio.sleep(60)
            finally:
                task.cancel()
                await asyncio.sleep(60)

    async with Platform() as platform:
        client = platform.client()
        task = asyncio.ensure_future(body())
        await asyncio.wait([task])
        assert task.cancelled()
