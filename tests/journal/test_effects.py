"""A handler that runs again repeats nothing. Each is one that an ordinary author would write."""

import time

import anyio
import pytest
from replaying import bot, dead, fail_once, route, visible
from support import eventually, every_inbox, on_both, texts

import lark_trio
from lark_trio import ApiError, Image, Limits, Router, cards, filters

PNG = b"\x89PNG"


@every_inbox
@on_both
async def test_no_write_and_no_message_is_repeated(platform, inbox, tmp_path):
    client, chat, rows, results = bot(platform, inbox), platform.chat(), route(platform), []

    @client.on_message()
    async def order(message):
        count = await message.state.update("n", lambda n: n + 1, 0)
        row = await message.api.request("POST", "/rows", json={"n": count})
        sent = await client.api.send(chat.id, f"row {row['id']}")
        await sent.edit(f"row {row['id']}, edited")
        path = await message.attachments[0].save(tmp_path / "files")
        key = await message.api.upload(Image(PNG))
        timer = await message.schedule("t", after=60)
        results.append((count, row, sent, path, key, timer, await message.react("OK")))
        fail_once(message)

    @client.on_timer("t")
    async def remind(timer):
        await timer.reply("timer")

    async with platform.serve(client):
        assert await (await chat.send_file("a.txt", b"data")).handled() == "handled"
        await platform.advance(61)
        await platform.until(lambda: len(chat.messages) == 2)
    assert results[0] == results[1]
    assert (results[0][0], rows, visible(chat)) == (1, [{"n": 1}], ["row 1, edited", "timer"])
    assert len(list((tmp_path / "files").iterdir())) == 1
    assert [r.method for r in platform.requests].count("PUT") == 1


@every_inbox
@on_both
async def test_a_step_runs_once_and_reads_the_same_both_times(platform, inbox):
    client, calls, results = bot(platform, inbox), [], []

    async def look_up(name):
        calls.append(name)
        return name, len(calls)

    @client.on_message()
    async def handler(message):
        results.append((message.attempt, await message.step("look up", look_up, message.text)))
        fail_once(message)

    async with platform.serve(client):
        await (await platform.chat().say("tea")).handled()
    assert results == [(1, ["tea", 1]), (2, ["tea", 1])]


@on_both
async def test_a_step_that_fails_runs_again_and_repeats_nothing_inside(platform):
    client, chat, rows = bot(platform), platform.chat(), route(platform)

    @client.on_message()
    async def handler(message):
        async def pay():
            await message.api.request("POST", "/rows", json={})
            await message.reply("Paying")
            fail_once(message)

        await message.step("pay", pay)
        await message.reply("Paid")

    async with platform.serve(client):
        await (await chat.say("go")).handled()
    assert (len(rows), visible(chat)) == (1, ["Paying", "Paid"])


@pytest.mark.parametrize(("mistake", "said"), [("twice", "name of its own"), ("set", "not JSON")])
async def test_a_mistake_with_a_step_is_final_and_named(platform, mistake, said):
    client, calls = bot(platform), []

    async def work():
        calls.append(1)
        return {1} if mistake == "set" else 1

    @client.on_message()
    async def handler(message):
        await message.step("work", work)
        await message.step("work", work)

    assert said in await dead(platform, client)
    assert calls == [1]


@every_inbox
async def test_a_read_of_state_is_replayed_until_the_last_record(platform, inbox):
    client, chat, seen = bot(platform, inbox), platform.chat(), []

    @client.on_message()
    async def handler(message):
        if not await message.state.get("open"):
            await message.state.set("open", True)
            await message.reply("Opened")
        else:
            await message.reply("It was open")
        seen.append(await client.state.get("fresh"))
        if message.attempt == 1:
            changed.set()
            await written.wait()
        fail_once(message)

    changed, written = anyio.Event(), anyio.Event()
    async with platform.serve(client):
        delivery = await chat.say("go")
        await changed.wait()
        await client.state.set("fresh", 1)
        written.set()
        await delivery.handled()
    assert (visible(chat), seen) == (["Opened"], [None, 1])


@on_both
async def test_calls_are_found_by_what_they_are_in_any_order(platform):
    client, chat, rows = bot(platform), platform.chat(), route(platform)

    @client.on_message()
    async def handler(message):
        async def add(n):
            await anyio.sleep((n if message.attempt == 1 else 3 - n) / 100)
            assert (await message.api.request("POST", "/rows", json={"n": n}))["n"] == n

        async with anyio.create_task_group() as tasks:
            for n in range(3):
                tasks.start_soon(add, n)
        for text in ("same", "same", f"run {message.attempt}"):
            await message.reply(text)
        fail_once(message)

    async with platform.serve(client):
        await (await chat.say("go")).handled()
    assert (len(rows), visible(chat)) == (3, ["same", "same", "run 1", "run 2"])


async def test_another_body_is_sent_with_a_warning_that_names_step(platform, caplog):
    client, rows = bot(platform), route(platform)

    @client.on_message()
    async def handler(message):
        await message.api.request("POST", "/rows", json={"n": message.attempt})
        fail_once(message)

    async with platform.serve(client):
        await (await platform.chat().say("go")).handled()
    assert (rows, "in a `step`" in caplog.text) == ([{"n": 1}, {"n": 2}], True)


async def test_an_edit_that_differs_does_not_have_the_last_word(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def handler(message):
        note = await message.reply("Working")
        await note.edit(f"Try {message.attempt}")
        await note.edit("Done")
        await message.state.set("k", f"try {message.attempt}")
        await message.state.set("k", "done")
        fail_once(message)
        await message.reply(await message.state.get("k"))

    async with platform.serve(client):
        await (await chat.say("go")).handled()
    assert visible(chat) == ["Done", "done"]


# Clean-up


@every_inbox
@on_both
async def test_what_a_clean_up_undid_is_done_again(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_message()
    async def book(message):
        note, typing = await message.reply("Working"), await message.react("Typing")
        await client.state.update("seats", lambda n: n - 1, 10)
        try:
            fail_once(message)
            await note.edit("Nearly")
            await message.reply("Booked")
        except Exception:
            await client.state.update("seats", lambda n: n + 1)
            raise
        finally:
            await note.recall()
            await message.api.unreact(message.message_id, typing)

    async with platform.serve(client):
        assert await (await chat.say("go")).handled() == "handled"
    assert (visible(chat), await client.state.get("seats")) == (["Booked"], 9)


async def test_an_error_that_the_handler_has_dealt_with_undoes_nothing(platform):
    client, rows = bot(platform), route(platform)

    @client.on_message()
    async def handler(message):
        try:
            await message.api.request("GET", "/no/such")
        except ApiError:
            await message.api.request("POST", "/rows", json={})
        fail_once(message)

    async with platform.serve(client):
        assert await (await platform.chat().say("go")).handled() == "handled"
    assert len(rows) == 1


@pytest.mark.parametrize("what", ["POST /rows", "the step 'refund'"])
@on_both
async def test_a_request_or_a_step_in_a_clean_up_makes_the_failure_final(platform, what):
    client, rows = bot(platform), route(platform)

    @client.on_message()
    async def handler(message):
        try:
            fail_once(message)
        finally:
            if "step" in what:
                await message.step("refund", anyio.sleep, 0)
            else:
                await message.api.request("POST", "/rows", json={})

    assert f"{what} was made while an exception unwound" in await dead(platform, client)
    assert len(rows) == ("step" not in what)


# Doubt


@pytest.mark.parametrize(
    "safe", [{"idempotent": True}, {"params": {"client_token": "t"}}, {"path": "/rows/search"}]
)
async def test_a_request_whose_answer_is_lost_is_repeated_where_that_is_safe(platform, safe):
    client, options = bot(platform), {"path": "/rows", **safe}
    rows = route(platform, options["path"])
    platform.fail("/rows", after=True)

    @client.on_message()
    async def handler(message):
        await message.api.request("POST", json={}, **options)

    async with platform.serve(client):
        assert await (await platform.chat().say("go")).handled() == "handled"
    assert len(rows) == 2


@every_inbox
@on_both
async def test_otherwise_the_event_is_dead_and_names_it(platform, inbox):
    client, rows = bot(platform, inbox), route(platform)
    platform.fail("/rows", after=True)

    @client.on_message()
    async def handler(message):
        await message.api.request("POST", "/rows", json={"try": message.attempt})

    assert "nobody knows whether POST /rows was carried out" in await dead(platform, client)
    assert len(rows) == 1


async def test_a_refusal_leaves_no_doubt(platform):
    client, rows = bot(platform), route(platform)
    platform.fail("/rows", code=7777777)

    @client.on_message()
    async def handler(message):
        await message.api.request("POST", "/rows", json={})

    async with platform.serve(client):
        assert await (await platform.chat().say("go")).handled() == "handled"
    assert len(rows) == 1


# The run


@every_inbox
async def test_a_journal_has_a_bound(platform, inbox):
    client = bot(platform, inbox, Limits(journal_bytes=5000))

    @client.on_message()
    async def handler(message):
        for n in range(100):
            await message.state.update("n", lambda _, n=n: n)

    assert "Limits.journal_bytes" in await dead(platform, client)


@on_both
async def test_calls_in_a_task_that_outlives_the_run_are_plain(platform):
    client, chat, ended = bot(platform), platform.chat(), anyio.Event()

    async def later(message):
        await ended.wait()
        for _ in range(2):
            await message.reply(str(await message.state.update("n", lambda n: n + 1, 0)))

    @client.on_message()
    async def handler(message):
        tasks.start_soon(later, message)

    async with platform.serve(client), anyio.create_task_group() as tasks:
        await (await chat.say("go")).handled()
        ended.set()
    assert visible(chat) == ["1", "2"]


@on_both
async def test_a_timer_answers_a_fetched_message_once(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def handler(message):
        await message.schedule("t", message.message_id, after=0)

    @client.on_timer("t")
    async def later(timer):
        message = await timer.api.message(timer.data)
        await message.reply("reply")
        async with message.stream() as out:
            await out.write("stream")
        assert timer.attempt == 3

    async with platform.serve(client):
        await chat.say("go")
        await eventually(lambda: ("timer:t", "handled") in client.stats.events)
    assert visible(chat) == ["reply", "stream"]


# Streams


@on_both
async def test_a_stream_that_broke_off_says_so_until_it_is_mended(platform):
    client, chat = bot(platform, retry_delay=600), platform.chat()

    @client.on_message()
    async def handler(message):
        async with message.stream() as out:
            await out.write("It is safe to delete the table")
            fail_once(message)
            await out.write(" only after a backup")

    async with platform.serve(client):
        delivery = await chat.say("?")
        await eventually(lambda: client.stats.queued and "broke off" in "".join(visible(chat)))
        await platform.advance(601)
        await delivery.handled()
    assert visible(chat) == ["It is safe to delete the table only after a backup"]


@on_both
async def test_advance_counts_for_a_retry_that_is_just_being_set(platform):
    client, is_failing = bot(platform, retry_delay=600), []

    class SlowToTell(Exception):
        def __str__(self):
            is_failing.append(True)
            time.sleep(0.05)  # on the engine's thread, which for `aio` is not the test's
            return "a passing failure"

    @client.on_message()
    async def handler(message):
        if message.attempt == 1:
            raise SlowToTell

    async with platform.serve(client):
        delivery = await platform.chat().say("?")
        await eventually(lambda: is_failing)
        await platform.advance(601)
        assert await delivery.handled() == "handled"


async def test_a_finished_stream_that_differs_arrives_too(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def handler(message):
        async with message.stream() as out:
            await out.write("first" if message.attempt != 2 else "second")
        assert message.attempt == 3

    async with platform.serve(client):
        await (await chat.say("?")).handled()
    assert visible(chat) == ["first", "second"]


@pytest.mark.parametrize("fetched", [False, True])
@on_both
async def test_what_a_user_has_stopped_stays_stopped(platform, fetched):
    client, chat, tools = bot(platform), platform.chat(), []

    @client.on_message()
    async def handler(message):
        question = await message.api.message(message.message_id) if fetched else message
        async with question.stream(stop_button="Stop") as out:
            await out.write("so far")
            await anyio.sleep(60 if message.attempt == 1 else 0.05)
            tools.append("ran")
        fail_once(message)
        await message.reply(f"stopped: {out.stopped}")

    async with platform.serve(client):
        delivery = await chat.say("?")
        await chat.click(await chat.next_message(), "Stop")
        await delivery.handled()
    assert (visible(chat), tools) == (["so far", "stopped: True"], [])


@on_both
async def test_a_reply_inside_a_streams_block_comes_below_it(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    async def handler(message):
        async with message.stream() as out:
            await message.reply("below")
            await out.write("answer")

    async with platform.serve(client):
        await (await chat.say("?")).handled()
    assert visible(chat) == ["answer", "below"]


# Clicks


@every_inbox
async def test_a_card_that_a_slow_handler_returns_is_shown(platform, inbox):
    client, chat = bot(platform, inbox, ack_deadline=0.2), platform.chat()

    @client.on_card_action()
    async def slow(click):
        await anyio.sleep(0.4)
        return cards.card("Done")

    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        card = await chat.next_message()
        assert (await chat.click(card, "Go")).result == {}
        await platform.until(lambda: card.text == "Done")


@on_both
async def test_an_edit_of_the_clicked_card_goes_after_the_answer(platform):
    client, chat = bot(platform), platform.chat()

    @client.on_card_action()
    async def edit(click):
        await click.api.edit(click.message_id, cards.card("Edited"))

    def note_acks(request):
        """By the client's count, as the platform may read its two sockets in either order."""
        acked.append(client.stats.ack_latency.count)
        return {}

    acked = []
    platform.route("PATCH", "/im/v1/messages/{id}", note_acks)
    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        await chat.click(await chat.next_message(), "Go")
    assert acked == [1]


@every_inbox
@on_both
async def test_a_clicks_handler_goes_on_after_a_restart(platform, inbox):
    client, chat, runs = bot(platform, inbox, grace_period=0), platform.chat(), []

    @client.on_card_action()
    async def submit(click):
        await click.answer(cards.toast("Got it"))
        runs.append(click.value)
        await anyio.sleep(60 if len(runs) == 1 else 0)
        await click.reply("Saved")

    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        assert (await chat.click(await chat.next_message(), "Go")).result == cards.toast("Got it")
        await eventually(lambda: runs)
        await platform.restart(client)
        assert (await texts(chat, 1), runs) == (["Saved"], ["go", "go"])


# What follows from an event


@pytest.mark.parametrize("gate", [filters.direct, filters.sender("ou_ann")])
async def test_a_router_lets_in_what_follows_from_an_event_that_it_let_in(platform, gate):
    client, router, chat = bot(platform), Router(gate), platform.chat()
    client.include(router)

    @router.on_message()
    async def handler(message):
        await message.reply(cards.card(cards.button("Go", "go")))
        await message.schedule("t", "event's", after=60)

    @router.on_timer("t")
    async def timer(timer):
        await timer.api.send(chat.id, timer.data)

    @router.on_card_action()
    async def clicked(click):
        return cards.toast("in")

    async with platform.serve(client):
        await (await chat.say("go")).handled()
        await client.schedule("t", "stranger's", after=30)
        card = await chat.next_message()
        assert (await chat.click(card, "Go")).result == cards.toast("in")
        assert (await chat.as_user("Bob").click(card, "Go")).result == {}
        await platform.advance(61)
        assert await texts(chat, 1) == ["event's"]
    assert len(chat.messages) == 2


@every_inbox
async def test_an_events_timer_key_belongs_to_its_chat_and_user(platform, inbox):
    client, chats = bot(platform, inbox), [platform.chat(name) for name in ("Ann", "Bo")]

    @client.on_message()
    async def handler(message):
        await message.schedule("t", after=60, key="tea")

    @client.on_timer("t")
    async def remind(timer):
        await timer.reply("Tea")

    async with platform.serve(client):
        for chat in chats * 2:
            await (await chat.say("go")).handled()
        assert not await client.unschedule("t", key="tea")
        await platform.advance(61)
        await platform.until(lambda: all(chat.messages for chat in chats))
    assert [visible(chat) for chat in chats] == [["Tea"]] * 2


async def test_a_timer_replies_in_the_topic_that_it_was_set_in(platform):
    client, chat = bot(platform), platform.chat(group=True)

    @client.on_message()
    async def handler(message):
        await message.schedule("t", after=0)

    @client.on_timer("t")
    async def remind(timer):
        await timer.reply("Tea", in_thread=True)

    async with platform.serve(client):
        root = await chat.send("text", {"text": "root"}, deliver=False)
        await chat.send("text", {"text": "go"}, thread_id="omt_1", root_id=root.message_id)
        reply = await chat.next_message()
    assert (reply.reply_to, reply.in_thread) == (root.message_id, True)


async def test_the_catch_all_takes_no_timer(platform):
    client, seen = bot(platform), []

    @client.on("*")
    async def anything(event):
        seen.append(event.type)

    async with platform.serve(client):
        await client.schedule("newer", after=0, key="k")
        await platform.advance(5)
    assert (seen, await client.unschedule("newer", key="k")) == ([], True)


def test_many_handlers_in_included_routers_are_checked_as_they_come():
    client, routers = lark_trio.Client("a", "s", inbox="memory"), [Router() for _ in range(20)]
    for router in routers:
        client.include(router)

    async def handler(message): ...

    client.on_message()(handler)
    for n in range(2000):
        routers[n % 20].on_message(filters.command(f"c{n}"))(handler)
    with pytest.raises(ValueError, match="can never run"):
        routers[3].on_message()(handler)
