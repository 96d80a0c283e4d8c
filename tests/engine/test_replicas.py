"""Replicas that share one Redis inbox are one bot."""

import itertools
import random
import signal
import subprocess
from collections import defaultdict
from contextlib import suppress

import anyio
import pytest
import trio
from replicas import Network, make, only, say, serving, until_acked
from support import (
    CLI,
    CLICK,
    MESSAGE,
    TESTS,
    codes,
    credentials,
    eventually,
    on_both,
    spawned,
    texts,
    toast,
)

from lark_trio import Limits, cards, filters

CARD = cards.card("Sure?", cards.button("Yes", {"say": "yes"}), cards.button("No", {"say": "no"}))


def bots(platform, server, register, count=2, **options):
    clients = [make(platform, server.url, **options) for _ in range(count)]
    for client in clients:
        register(client)
    return clients


async def click(platform, link, chat, card, label):
    with only(platform, link):
        return await chat.click(card, label)


# Order


@pytest.mark.parametrize("order", ["chat", "thread", "user", "key", "user after a filter"])
@on_both
async def test_a_line_runs_one_at_a_time_in_the_order_of_storing(platform, redis_server, order):
    log = []

    def register(client):
        tests = [lambda message: message.text] if "filter" in order else []
        line = (lambda message: "?") if order == "key" else order.split()[0]

        @client.on_message(*tests, ordered=line)
        async def handler(message):
            log.append(("start", int(message.text)))
            await anyio.sleep(0.5 if message.text == "0" else 0.005)
            log.append(("end", int(message.text)))

        if tests:
            client.on_message()(handler)

    first = platform.chat()
    spans_chats = order not in ("chat", "thread")
    async with serving(platform, *bots(platform, redis_server, register, 3)) as links:
        for n in range(12):
            chat = platform.chat() if spans_chats else first
            assert await say(platform, links[n % 3], chat, str(n)) == 200
        await eventually(lambda: len(log) == 24)
    assert log == [(step, n) for n in range(12) for step in ("start", "end")]


async def test_other_lines_go_on_and_each_replica_works(platform, redis_server):
    release, seen = trio.Event(), []

    def register(client):
        @client.on_message(ordered="user")
        async def handler(message):
            seen.append((message.text, clients.index(client)))
            if message.text == "slow":
                await release.wait()

    clients = bots(platform, redis_server, register)
    async with serving(platform, *clients) as (a, b):
        await say(platform, a, platform.chat("Ann"), "slow")
        await say(platform, b, platform.chat("Ann"), "behind")
        await say(platform, b, platform.chat("Bob"), "other")
        await eventually(lambda: len(seen) == 2)
        assert clients[1].stats.running <= 1, "a line that waits for a replica holds no slot"
        release.set()
        await eventually(lambda: len(seen) == 3)
    assert seen == [("slow", 0), ("other", 1), ("behind", 1)]


async def test_a_shared_line_waits_for_a_retry_and_moves_on_after_a_death(platform, redis_server):
    runs = []

    def register(client):
        @client.on_message(ordered="user")
        async def handler(message):
            runs.append(message.text)
            assert message.text != "bad"

    clients = bots(platform, redis_server, register, limits=Limits(attempts=3), retry_delay=0.1)
    async with serving(platform, *clients) as (a, b):
        await say(platform, a, platform.chat(), "bad")
        await say(platform, b, platform.chat(), "good")
        await eventually(lambda: "good" in runs)
    assert runs == ["bad", "bad", "bad", "good"]


async def test_a_batch_gathers_messages_from_every_replica(platform, redis_server):
    batches = []

    def register(client):
        @client.on_message(batch=1.5)
        async def handler(message):
            batches.append([each.text for each in message.batch])

    async with serving(platform, *bots(platform, redis_server, register)) as links:
        chat = platform.chat()
        for n in range(4):
            await say(platform, links[n % 2], chat, str(n))
        await eventually(lambda: batches)
    assert batches == [list("0123")]


@pytest.mark.parametrize("order", ["chat", "user"])
async def test_a_takeover_keeps_order_at_any_size_within_the_limits(platform, redis_server, order):
    count, seen, most = 2001 if order == "chat" else 300, [], 0
    busy = make(platform, redis_server.url, grace_period=0)

    @busy.on_message(ordered=order)
    async def hang(message):
        await trio.sleep_forever()

    def register(client):
        @client.on_message(ordered=order)
        async def handler(message):
            nonlocal most
            most = max(most, client.stats.queued)
            seen.append(int(message.text))

    chats = [platform.chat() for _ in range(1 if order == "chat" else 7)]
    small = Limits(queue_events=50, concurrency=2)
    async with serving(platform, *bots(platform, redis_server, register, limits=small)):
        async with serving(platform, busy) as (link,):
            with only(platform, link):
                sent = [await chats[n % len(chats)].say(str(n)) for n in range(count)]
            await platform.until(lambda: len(link.acks) == count, timeout=60)
            assert set(await codes(*sent)) == {200}
        await eventually(lambda: len(seen) == count, timeout=90)
    assert seen == list(range(count))
    assert 10 < most <= 53


async def test_a_busy_replicas_chat_is_refused_by_the_others_too(platform, redis_server):
    release, seen = trio.Event(), []

    def register(client):
        @client.on_message()
        async def handler(message):
            await release.wait()
            seen.append(message.text)

    clients = bots(platform, redis_server, register, limits=Limits(queue_events=8, concurrency=2))
    async with serving(platform, *clients) as (a, b):
        chat = platform.chat()
        answers = [await say(platform, b if n else a, chat, str(n)) for n in range(12)]
        assert answers == [200] * 8 + [500] * 4
        assert await say(platform, b, platform.chat(), "elsewhere") == 200
        release.set()
        await eventually(lambda: len(seen) == 9)
    assert [text for text in seen if text != "elsewhere"] == list("01234567")
    assert clients[1].stats.events[MESSAGE, "relayed"] == 7


async def test_a_stopping_replica_leaves_later_messages_to_the_others(platform, redis_server):
    release, seen = trio.Event(), []

    def register(client):
        @client.on_message()
        async def handler(message):
            await release.wait()
            seen.append((message.text, clients.index(client)))

    clients = bots(platform, redis_server, register, grace_period=30)
    async with serving(platform, *clients) as (a, b):
        chat = platform.chat()
        await say(platform, a, chat, "before")
        clients[0].stop()
        await clients[0].wait_for("stopping")
        await say(platform, b, chat, "after")
        release.set()
        await eventually(lambda: len(seen) == 2, timeout=10)
    assert seen == [("before", 0), ("after", 1)]


# Waits


@pytest.mark.parametrize("order", ["chat", "user", False])
@on_both
async def test_a_wait_gets_a_message_that_reached_another_replica(platform, redis_server, order):
    def register(client):
        @client.on_message(filters.command("hi"), ordered=order)
        async def ask(message):
            await message.reply("Name?")
            name = await message.wait_for_message(timeout=20)
            await name.reply(f"Hello {name.text}")

    async with serving(platform, *bots(platform, redis_server, register)) as (a, b):
        chat = platform.chat()
        await say(platform, a, chat, "/hi")
        assert await texts(chat, 1) == ["Name?"]
        await say(platform, b, chat, "Ann")
        assert await texts(chat, 1) == ["Hello Ann"]


@pytest.mark.parametrize("how", ["ask", "wait_for_click", "a late wait"])
@on_both
async def test_a_clicks_result_goes_out_in_the_ack_of_the_replica_that_got_it(
    platform, redis_server, how, caplog
):
    def register(client):
        @client.on_message()
        async def confirm(message):
            if how == "ask":
                pressed = await message.ask(CARD, timeout=20)
            else:
                card = await message.reply(CARD)
                await anyio.sleep(0.3 if how == "a late wait" else 0)
                pressed = await message.wait_for_click(card, timeout=20)
            await pressed.answer(cards.toast(pressed.value["say"]))
            await pressed.update(cards.card("Done"))
            await pressed.reply("Updated")

        if how == "ask":

            @client.on_card_action()
            async def other_clicks(pressed):
                return cards.toast("not the wait")

    clients = bots(platform, redis_server, register, 3)
    async with serving(platform, *clients) as (a, b, _):
        chat = platform.chat()
        await say(platform, a, chat, "go")
        card = await chat.next_message()
        ack = await click(platform, b, chat, card, "No")
        assert (ack.code, ack.result, ack in b.acks) == (200, cards.toast("no"), True)
        assert (await texts(chat, 1), card.text) == (["Updated"], "Done")
    assert clients[1].stats.events == {(CLICK, "relayed"): 1}
    assert "nothing handles" not in caplog.text


@on_both
async def test_a_stop_button_works_from_another_replica(platform, redis_server):
    def register(client):
        @client.on_message()
        async def answer(message):
            async with message.stream(placeholder="…", stop_button="Stop") as out:
                await out.write("so far")
                await message.reply(CARD)
                await anyio.sleep_forever()
            await message.reply(f"stopped: {out.stopped}")

        @client.on_card_action(filters.value(say="yes"))
        async def yes(pressed):
            return cards.toast("handled")

    async with serving(platform, *bots(platform, redis_server, register)) as (a, b):
        chat = platform.chat()
        await say(platform, a, chat, "go")
        await platform.until(lambda: len(chat.messages) == 2)
        stream, card = sorted(chat.messages, key=lambda message: "Yes" in message.buttons)
        # The stream's wait sees these first, and leaves them to the handlers.
        for link in (a, b):
            ack = await click(platform, link, chat, card, "Yes")
            assert ack.result == cards.toast("handled")
            assert (await click(platform, link, chat, card, "No")).result == {}
        assert (await click(platform, b, chat, stream, "Stop")).code == 200
        await platform.until(lambda: len(chat.messages) == 3)
    assert chat.messages[-1].text == "stopped: True"


@pytest.mark.parametrize("chat_is_busy", [False, True])
async def test_a_clicks_handler_gets_its_answer_wherever_the_chat_is(
    platform, redis_server, chat_is_busy
):
    release, seen = trio.Event(), []

    def register(client):
        @client.on_message(filters.command("card"))
        async def send(message):
            await message.reply(CARD)
            if chat_is_busy:
                await release.wait()

        @client.on_message()
        async def rest(message):
            seen.append(message.text)

        @client.on_card_action()
        async def why(pressed):
            await pressed.reply("Why?")
            reason = await pressed.wait_for_message(filters.pattern("because"), timeout=20)
            await reason.reply(f"Noted: {reason.text}")

    async with serving(platform, *bots(platform, redis_server, register)) as (a, b):
        chat = platform.chat()
        await say(platform, a, chat, "/card")
        await click(platform, b, chat, await chat.next_message(), "No")
        assert await texts(chat, 1) == ["Why?"]
        await eventually(lambda: chat.id in redis_server.addresses())
        await say(platform, a, chat, "unrelated")
        await say(platform, a, chat, "because")
        assert await texts(chat, 1) == ["Noted: because"]
        if chat_is_busy:
            assert seen == [], "what the wait left stays in its chat's line"
        release.set()
        await eventually(lambda: seen)
    assert seen == ["unrelated"]


@pytest.mark.parametrize("stopping", ["the waiter", "the receiver"])
async def test_a_click_that_meets_a_stop_is_handled(platform, redis_server, stopping):
    release = trio.Event()

    def register(client):
        @client.on("busy")
        async def busy(event):
            await release.wait()

        @client.on_message()
        async def confirm(message):
            await (await message.ask(CARD, timeout=20)).answer(cards.toast("the wait"))

        @client.on_card_action()
        async def other(pressed):
            return cards.toast("the handler")

    clients = bots(platform, redis_server, register, grace_period=20)
    async with serving(platform, *clients) as links:
        chat, which = platform.chat(), stopping == "the receiver"
        await say(platform, links[0], chat, "go")
        card = await chat.next_message()
        with only(platform, links[which]):
            await codes(await platform.push("busy"))
        clients[which].stop()
        await clients[which].wait_for("stopping")
        for taker in ("the wait", "the handler"):
            assert toast(await click(platform, links[1], chat, card, "Yes")) == taker
        release.set()


async def test_what_reaches_a_stopping_replica_keeps_its_order(platform, redis_server):
    release, seen = trio.Event(), []

    def register(client):
        @client.on("busy")
        async def busy(event):
            await release.wait()

        @client.on_message()
        async def note(message):
            seen.append((message.text, clients.index(client)))

    clients = bots(platform, redis_server, register, grace_period=20)
    async with serving(platform, *clients) as (a, b):
        with only(platform, a):
            await codes(await platform.push("busy"))
        clients[0].stop()
        await clients[0].wait_for("stopping")
        chat = platform.chat()
        assert [await say(platform, a, chat, "lock"), await say(platform, b, chat, "unlock")] == [
            200
        ] * 2
        await eventually(lambda: len(seen) == 2)
        release.set()
    assert seen == [("lock", 1), ("unlock", 1)]


@pytest.mark.parametrize("kind", ["type", "command"])
async def test_what_only_the_new_version_handles_goes_to_it(platform, redis_server, kind):
    (old, new), seen = bots(platform, redis_server, lambda client: None), []
    for client in (old, new):

        @client.on_message(filters.command("old"))
        async def both_have(message): ...

    @new.on("t")
    @new.on_message(filters.command("new"))
    async def only_new_has(event):
        seen.append(event.id)

    async with serving(platform, old, new) as (a, _):
        with only(platform, a):
            sent = await (platform.push("t") if kind == "type" else platform.chat().say("/new"))
            await codes(await platform.chat().say("nobody handles this"))
        await eventually(lambda: seen and "owners" not in redis_server.command("KEYS *"))
    assert seen == [sent.event_id]


async def test_a_replica_that_is_cut_off_cancels_its_runs_first(platform, redis_server, nursery):
    network, log = await Network(redis_server).start(nursery), []
    clients = [make(platform, url, lease=1) for url in (network.url, redis_server.url)]
    for client in clients:

        @client.on_message()
        async def work(message, client=client):
            log.append(("begin", clients.index(client), message.attempt))
            try:
                await trio.sleep(0 if clients.index(client) else 60)
            finally:
                log.append(("end", clients.index(client), message.attempt))

    async with serving(platform, *clients) as (a, _):
        await say(platform, a, platform.chat(), "go")
        await eventually(lambda: log)
        network.is_cut = True
        await eventually(lambda: len(log) == 4)
        network.is_cut = False
    assert log == [("begin", 0, 1), ("end", 0, 1), ("begin", 1, 1), ("end", 1, 1)]


async def test_a_wait_moves_with_its_chat_and_leaves_nothing_behind(
    platform, redis_server, nursery
):
    network = await Network(redis_server).start(nursery)
    clients = [make(platform, url, lease=1) for url in (network.url, redis_server.url)]
    for client in clients:

        @client.on_message()
        async def talk(message):
            click = await message.ask(CARD, timeout=60)
            await click.answer(cards.card("Name?"))
            await message.reply(
                f"{message.text} {(await message.wait_for_message(timeout=60)).text}"
            )

    async with serving(platform, *clients) as (a, b):
        chat = platform.chat()
        await say(platform, a, chat, "one")
        card = await chat.next_message()
        await eventually(lambda: card.id in redis_server.addresses())
        network.is_cut = True
        assert (await click(platform, b, chat, card, "Yes")).code == 200
        await platform.until(lambda: card.text == "Name?")
        await say(platform, b, chat, "Ann")
        assert await texts(chat, 1) == ["one Ann"]
        network.is_cut = False
        with only(platform, a):
            await until_acked(await chat.say("two"))
        assert (await chat.next_message()).text.startswith("Sure?")


async def test_waits_on_two_replicas_take_one_click_once(platform, redis_server):
    got, sent = [], []

    def register(client):
        @client.on_message()
        async def wait(message):
            got.append(await message.wait_for_click(sent[0], timeout=60, anyone=True))

    clients = bots(platform, redis_server, register)
    async with serving(platform, *clients) as links:
        chat = platform.chat()
        sent.append(await clients[0].api.send(chat.id, CARD))
        for link in links:
            with only(platform, link):
                assert await (await platform.chat().say("go")).handled() == "waiting"
        card = await chat.next_message()
        for count in (1, 2):
            await eventually(lambda: card.id in redis_server.addresses())
            await click(platform, links[0], chat, card, "Yes")
            await eventually(lambda count=count: len(got) >= count)
            assert len({pressed.id for pressed in got}) == len(got) == count


async def test_a_card_in_another_chat_is_answered_through_any_replica(platform, redis_server):
    def register(client):
        @client.on_message(filters.command("ask"))
        async def ask(message):
            pressed = await message.ask(CARD, to="ou_bob", timeout=60)
            await pressed.answer(cards.toast("Why?"))
            why = await pressed.wait_for_message(filters.pattern("because"), timeout=60)
            await message.reply(why.text)

        @client.on_message()
        async def echo(message):
            await message.reply(message.text)

    async with serving(platform, *bots(platform, redis_server, register)) as (a, b):
        ann, bob = platform.chat("Ann"), platform.chat("Bob")
        await say(platform, a, ann, "/ask")
        assert toast(await click(platform, b, bob, await bob.next_message(), "Yes")) == "Why?"
        await eventually(lambda: f"{bob.id}" in redis_server.addresses())
        for text in ("hello", "because"):
            await say(platform, b, bob, text)
        assert (await texts(bob, 1), await texts(ann, 1)) == (["hello"], ["because"])


async def test_an_idle_inbox_keeps_only_finished_ids(platform, redis_server):
    def register(client):
        @client.on_message(filters.pattern("."), ordered="user")
        async def confirm(message):
            await message.wait_for_message(timeout=20)

    clients = bots(platform, redis_server, register)
    async with serving(platform, *clients) as links:
        chats = [platform.chat() for _ in range(2)]
        for n in range(4):
            await say(platform, links[n % 2], chats[n // 2], "hi")
        await eventually(lambda: "owners" not in redis_server.command("KEYS *"))
    kinds = {key.split(":")[2] for key in redis_server.command("KEYS *").split() if ":" in key}
    assert kinds - {"fence"} == {"format", "seq", "clock", "event"}


# Everything at once


@pytest.mark.timeout(400)
async def test_three_replicas_under_kills_restarts_and_a_slow_network(
    platform, redis_server, nursery, tmp_path
):
    rng, acked, kills = random.Random(7), defaultdict(int), 0
    network = await Network(redis_server).start(nursery)
    network.delay = 0.08
    chats = {name: [platform.chat(name) for _ in range(3)] for name in ("Ann", "Bob", "Cy", "Di")}
    lines = {f"chat{n}": ("chat", [chats[name][0]]) for n, name in enumerate(chats)}
    lines |= {name: ("user", chats[name]) for name in ("Ann", "Bob")}
    lines |= {f"key{n}": ("key", [each[n] for each in chats.values()]) for n in range(2)}

    def replica():
        command = (*CLI, "run", TESTS / "bots/in_order.py", "--inbox", network.url)
        return spawned(*command, env=credentials(platform), stderr=subprocess.DEVNULL)

    def runs():
        return [row.split() for row in (tmp_path / "runs.txt").read_text().splitlines()]

    async def load(line):
        """The next is sent only when the last is stored, so the order of storing is known."""
        kind, among = lines[line]
        while kills < 9:
            await platform.connected(timeout=120)
            delivery = await rng.choice(among).say(f"/{kind} {line} {acked[line]}")
            while True:
                with suppress(TimeoutError):
                    if (await delivery.ack(timeout=1)).code == 200:
                        break
                await trio.sleep(0.1)
                await platform.connected(timeout=120)
                delivery = await delivery.redeliver()
            acked[line] += 1
            await trio.sleep(rng.uniform(0.05, 0.45))

    async def live_and_die():
        nonlocal kills
        while True:
            links = len(platform.links)
            async with replica() as process:
                await eventually(
                    lambda n=links, p=process: len(platform.links) > n or p.returncode, timeout=120
                )
                await trio.sleep(rng.uniform(1, 6))
                while kills >= 9 and not process.returncode:  # noqa: ASYNC110
                    await trio.sleep(0.1)
                if not process.returncode:  # it exits if Redis is down as it starts
                    process.send_signal(signal.SIGKILL)
                    kills += 1

    async with trio.open_nursery() as replicas:
        for _ in range(3):
            replicas.start_soon(live_and_die)
        async with trio.open_nursery() as loading:
            for line in lines:
                loading.start_soon(load, line)
            for after in (2, 5):
                await eventually(lambda after=after: kills >= after, timeout=120)
                redis_server.kill()
                await trio.sleep(0.5)
                redis_server.start()
        network.delay = 0
        expected = {(line, str(n)) for line in lines for n in range(acked[line])}
        await eventually(
            lambda: expected == {(line, n) for step, line, n, _ in runs() if step == "end"},
            timeout=120,
        )
        replicas.cancel_scope.cancel()

    cut_short = 0
    for line in lines:
        steps = [(step, int(n), pid) for step, name, n, pid in runs() if name == line]
        numbers = [n for _, n, _ in steps]
        # An end rides with a later commit, so a kill can bring back the last few of a line.
        assert list(dict.fromkeys(numbers)) == sorted(set(numbers)), line
        for before, (step, *run) in itertools.pairwise(steps):
            assert step == "start" or before == ("start", *run), f"two runs at once in {line}"
            cut_short += step == before[0] == "start"
    assert len(expected) > 50
    assert len({pid for *_, pid in runs()}) > 3
    print(len(expected), "events;", cut_short, "runs were cut short")
