"""With no inbox named, an app stores in a file of its own, which its clients share."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
import trio
from replaying import bot, visible
from replicas import only, serving
from support import (
    MESSAGE,
    codes,
    credentials,
    durable_inboxes,
    eventually,
    free_port,
    message_body,
    on_both,
    recorder,
    run_cli,
    spawned,
    texts,
    toast,
)

import lark_trio
from lark_trio import cards

COUNTER = """
import os, trio, lark_trio
client = lark_trio.Client.from_env()
@client.on_message()
async def count(message):
    if message.text == "dead":
        raise lark_trio.DoNotRetry
    n = await message.state.update("n", lambda n: n + 1, 0)
    if message.text == "slow" and not os.path.exists("again"):
        print("in", flush=True)
        await trio.sleep(60)
    await message.reply(f"{message.text} {n}")
if __name__ == "__main__":
    trio.run(client.serve)
"""


def default_client(platform, app_id=None, **options):
    return lark_trio.Client(
        app_id or platform.app_id, platform.app_secret, domain=platform.domain, **options
    )


def state_files():
    return sorted(Path(os.environ["XDG_STATE_HOME"]).glob("lark-trio/*.db"))


async def test_a_script_that_is_killed_in_mid_handler_answers_after_its_restart(platform, tmp_path):
    (tmp_path / "bot.py").write_text(COUNTER)
    chat, env = platform.chat(), credentials(platform)
    async with spawned(sys.executable, "bot.py", env=env, stdout=subprocess.PIPE) as first:
        link = await platform.connected(timeout=30)
        assert await codes(await chat.say("slow"), dead := await chat.say("dead")) == [200] * 2
        await first.stdout.receive_some()
        first.send_signal(signal.SIGKILL)
    await link.closed()
    (tmp_path / "again").touch()
    command = (sys.executable, "-m", "lark_trio", "run", "bot:client")
    async with spawned(*command, env=env, stderr=subprocess.PIPE) as second:
        await platform.connected(timeout=30)
        await chat.say("next")
        assert await texts(chat, 2) == ["slow 1", "next 2"]
        (file,) = state_files()
        assert str(file) in (await second.stderr.receive_some()).decode()
        for given in (env, {}):
            assert dead.message_id in (await run_cli("inbox", "list", env=given))[1]
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)


async def test_where_the_inbox_is(platform, tmp_path, monkeypatch):
    async def files_after_a_write(**options):
        await default_client(platform, **options).state.set("k", 1)
        return {p.name.split("-")[0] for p in tmp_path.rglob("*.db")}, len(state_files())

    await default_client(platform).api.send(platform.chat().id, "a script that only sends")
    assert (state_files(), list(tmp_path.iterdir())) == ([], [])
    assert await files_after_a_write() == (set(), 1)
    assert await files_after_a_write(app_id="cli_other", inbox="sqlite:///lark-trio.db") == (
        {"lark"},
        1,
    )
    assert await default_client(platform, "cli_other").state.get("k") == 1, (
        "./lark-trio.db has its data"
    )
    assert await files_after_a_write(app_id="cli_third") == ({"lark"}, 2)
    await lark_trio.Client(platform.app_id, "s", domain="http://127.0.0.1:9").state.set("k", 2)
    assert (len(state_files()), await default_client(platform).state.get("k")) == (3, 1)
    monkeypatch.setenv("STATE_DIRECTORY", f"{tmp_path}/service{os.pathsep}/other")
    assert await files_after_a_write() == ({"lark", platform.app_id}, 3)
    monkeypatch.setenv("LARK_TRIO_INBOX", "sqlite:///named.db")
    assert "named.db" in (await files_after_a_write())[0]


async def test_a_disk_that_cannot_be_written_is_an_error_before_connecting(
    platform, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "file/folder"))
    with pytest.raises(lark_trio.InboxError, match=r'STATE_DIRECTORY.*LARK_TRIO_INBOX.*"memory"'):
        await default_client(platform).serve()
    assert platform.links == []


async def test_a_handled_message_is_gone_from_the_file(platform, tmp_path):
    client = bot(platform)

    @client.on_message()
    async def handler(message):
        await message.step("keep", anyio.to_thread.run_sync, lambda: message.text)

    async with platform.serve(client):
        await (await platform.chat().say("a secret " * 2700)).handled()
    assert not [file for file in tmp_path.iterdir() if b"a secret" in file.read_bytes()]


async def test_each_of_several_idle_clients_hears_of_anothers_timer(platform, tmp_path):
    inboxes = {f"cli_{n}": f"sqlite:///{tmp_path}/{n}.db" for n in range(3)}
    clients = [platform.client(app_id=app, inbox=inbox) for app, inbox in inboxes.items()]
    seen = [[] for _ in clients]
    for client, timers in zip(clients, seen, strict=True):

        @client.on_timer("t")
        async def note(timer, timers=timers):
            timers.append(timer)

    async def set_timers(*apps):
        for app in apps:
            await platform.client(app_id=app, inbox=inboxes[app]).schedule("t", after=0)

    async with platform.serve(clients[0]), platform.serve(clients[1]), platform.serve(clients[2]):
        await set_timers(*inboxes)
        await eventually(lambda: all(seen))
        clients[0].stop()  # whose thread has looked for them all
        await clients[0].wait_for("stopped")
        await set_timers("cli_1", "cli_2")
        await eventually(lambda: list(map(len, seen)) == [1, 2, 2])


@on_both
async def test_a_second_client_stands_by_and_takes_over(platform, caplog):
    (first, second), release = [bot(platform, grace_period=30) for _ in "12"], anyio.Event()
    seen = recorder(second)

    @first.on("*")
    async def busy(event):
        await release.wait()

    @first.on_timer("t")
    async def timer(timer):
        await timer.api.send(chat.id, f"timer {await first.state.get('k')}")

    async with platform.serve(first), platform.serve(second):
        chat = platform.chat()
        assert (second.status.state, len(platform.links)) == ("standby", 1)
        assert "stands by" in caplog.text
        await second.state.set("k", "shared")
        await second.schedule("t", after=0)
        assert await texts(chat, 1) == ["timer shared"]
        await codes(await platform.push("busy"))
        first.stop()
        await first.wait_for("stopping")
        assert await codes(late := await platform.push("late")) == [200]
        release.set()
        await second.wait_for("connected")
        await eventually(lambda: seen)
    assert [event.id for event in seen] == [late.event_id]


async def test_two_workers_of_a_web_server_keep_one_counter(platform, tmp_path):
    (tmp_path / "web.py").write_text("""
from contextlib import asynccontextmanager
from fastapi import FastAPI
from lark_trio import aio
client = aio.Client.from_env()
@client.on_message()
async def count(message):
    await message.reply(str(await client.state.update("n", lambda n: n + 1, 0)))
@asynccontextmanager
async def lifespan(app):
    async with client:
        await client.state.update("n", lambda n: n + 10, 0)
        open("started", "a").write(f"{client.status.state} ")
        yield
app = FastAPI(lifespan=lifespan)
""")
    command = (sys.executable, "-m", "uvicorn", "web:app", "--workers", 2, "--port", free_port())
    async with spawned(*command, env=credentials(platform), stderr=subprocess.DEVNULL) as server:
        try:
            started = tmp_path / "started"
            await eventually(lambda: started.exists() and len(started.read_text().split()) == 2, 90)
            assert sorted(started.read_text().split()) == ["connected", "standby"]
            chat = platform.chat()
            await codes(await chat.say("a"), await chat.say("b"))
            assert await texts(chat, 2) == ["21", "22"]
        finally:
            server.terminate()
            await server.wait()


async def test_a_second_webhook_worker_is_refused_with_redis_named(platform):
    async with platform.serve(bot(platform), webhook=True):
        with pytest.raises(lark_trio.InboxError, match="Redis"):
            async with platform.serve(bot(platform), webhook=True):
                pass


async def test_a_timer_fires_while_the_gateway_refuses(platform, nursery):
    client, chat = bot(platform), platform.chat()

    @client.on_message()
    @client.on_timer("t")
    async def handler(event):
        await event.api.send(chat.id, "fired")

    platform.refuse_login(1)
    await client.schedule("t", after=0)
    nursery.start_soon(client.serve)
    assert (await texts(chat, 1), platform.links) == (["fired"], [])


# A client that has only timers


def only_timers(platform, inbox, chat):
    client = bot(platform, inbox)

    @client.on_timer("t")
    async def ask(timer):
        click = await timer.ask(cards.card(cards.button("Go", "go")), to=chat.open_id, timeout=60)
        await click.answer(cards.card("Answered"))

    return client


async def test_it_refuses_what_it_cannot_use(platform):
    async with platform.serve(only_timers(platform, "sqlite:///bot.db", chat := platform.chat())):
        assert await codes(await chat.say("hi"), await platform.push("t")) == [500, 500]


@durable_inboxes
async def test_beside_the_bot_it_uses_up_nothing_and_its_questions_are_answered(platform, inbox):
    chat, real = platform.chat(), bot(platform, inbox)
    seen, timers = recorder(real), only_timers(platform, inbox, chat)
    async with serving(platform, real, timers) as links:
        for n in range(10):
            with only(platform, links[n % 2]):
                assert await codes(await chat.say(str(n))) == [200]
        await eventually(lambda: len(seen) == 10)
        await real.schedule("t", after=0)
        card = await chat.next_message()
        with only(platform, links[0]):
            await chat.click(card, "Go")
        await platform.until(lambda: card.text == "Answered")
    assert sorted(event.text for event in seen) == list("0123456789")


@durable_inboxes
@on_both
async def test_a_click_gets_its_toast_whichever_of_the_two_it_reaches(platform, inbox):
    group, real, timers = platform.chat(group=True), bot(platform, inbox), bot(platform, inbox)
    card, done = cards.card(cards.button("Go", "go")), anyio.Event()

    @timers.on_timer("t")
    async def ask(timer):
        click = await timer.ask(card, to=group.id, by="ou_boss", timeout=60)
        await click.answer(cards.toast("Thanks"))
        await done.wait()

    @real.on_card_action()
    async def count(click):
        return cards.toast("Counted")

    async with serving(platform, real, timers) as (to_bot, to_timers):
        await real.api.send(group.id, card)
        plain = await group.next_message()
        await timers.schedule("t", after=0)
        asked = await group.next_message()
        with only(platform, to_timers):
            assert toast(await group.click(plain, "Go")) == "Counted"
        with only(platform, to_bot):
            assert "somebody else" in toast(await group.click(asked, "Go"))
            assert toast(await group.as_user("Boss").click(asked, "Go")) == "Thanks"
            assert toast(await group.click(asked, "Go")) == "Counted"  # while the asker works
        done.set()


@durable_inboxes
@on_both
async def test_a_click_between_two_waits_counts_at_either_of_the_two(platform, inbox, caplog):
    caplog.set_level("DEBUG", "lark_trio.handlers")
    group, real, timers = platform.chat(group=True), bot(platform, inbox), bot(platform, inbox)
    real.on_message()(anyio.sleep)
    counted = anyio.Event()

    @timers.on_timer("poll")
    async def poll(timer):
        sent = await timer.api.send(group.id, cards.card(cards.button("Vote", "vote")))
        for votes in (1, 2):
            click = await timer.wait_for_click(sent, anyone=True, timeout=60)
            await click.answer(cards.toast(f"Vote {votes}"))
            await counted.wait()

    async def second_vote():
        assert toast(await group.as_user("Bob").click(card, "Vote")) == "Vote 2"

    async with serving(platform, real, timers) as (to_bot, _):
        await timers.schedule("poll", after=0)
        card = await group.next_message()
        await eventually(lambda: ": waits" in caplog.text)
        with only(platform, to_bot):
            assert toast(await group.click(card, "Vote")) == "Vote 1"
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(second_vote)
                await eventually(lambda: sum(real.stats.events.values()) == 2)
                counted.set()
            await eventually(lambda: timers.stats.running == 0)
            assert "no longer open" in toast(await group.click(card, "Vote"))


@durable_inboxes
async def test_a_forwarded_click_goes_ahead_of_its_owners_stored_backlog(platform, inbox):
    chat, limits = platform.chat(), lark_trio.Limits(queue_bytes=100_000)
    real, timers = bot(platform, inbox, grace_period=0), bot(platform, inbox)
    small = bot(platform, inbox, limits, grace_period=0)
    timers.on_timer("t")(anyio.sleep)

    async def hang(message):
        await anyio.sleep_forever()

    async def clicked(click):
        return cards.toast("here")

    for client in (real, small):
        client.on_message()(hang)
        client.on_card_action()(clicked)
    async with platform.serve(real):
        await real.api.send(chat.id, cards.card(cards.button("Go", "go")))
        await codes(*[await chat.say("x" * 20_000) for _ in range(20)])
    async with serving(platform, small, timers) as (_, to_timers):
        with only(platform, to_timers):
            assert toast(await chat.click(await chat.next_message(), "Go")) == "here"
        assert 0 < small.stats.queued < 10


async def test_an_answer_finds_a_wait_that_the_bot_has_not_heard_of_yet(platform):
    chat, real = platform.chat(), bot(platform, "sqlite:///bot.db")
    seen, timers = recorder(real), only_timers(platform, "sqlite:///bot.db", chat)
    async with serving(platform, real) as (link,):
        await (await chat.say("hi")).handled()
        async with platform.serve(timers):
            await timers.schedule("t", after=0)
            card = await chat.next_message()
            with only(platform, link):
                await chat.click(card, "Go")
            await platform.until(lambda: card.text == "Answered" or len(seen) > 1)
    assert (card.text, len(seen)) == ("Answered", 1)


@durable_inboxes
async def test_it_needs_no_link_and_a_later_bot_takes_its_waits(platform, inbox):
    client = only_timers(platform, inbox, chat := platform.chat())
    async with trio.open_nursery() as nursery:
        await nursery.start(lambda task_status: client.serve(link=False, task_status=task_status))
        await client.schedule("t", after=0)
        card = await chat.next_message()
        client.stop()
    assert platform.links == []
    recorder(later := only_timers(platform, inbox, chat))
    async with platform.serve(later):
        await chat.click(card, "Go")
        await platform.until(lambda: visible(chat) == ["Answered"])


async def test_schedules_go_on_under_a_flood_of_timers(platform):
    client, order = bot(platform, limits=lark_trio.Limits(concurrency=2, queue_events=400)), []

    @client.on_timer("t")
    async def slow(timer):
        await trio.sleep(0.05)

    @client.on_schedule("* * * * * *", timezone="UTC")
    async def tick(timer):
        order.append(client.stats.events.get(("timer:t", "handled"), 0))

    async with trio.open_nursery() as nursery:
        for _ in range(3000):
            nursery.start_soon(lambda: client.schedule("t", after=0))
    async with platform.serve(client):
        await eventually(lambda: len(order) == 3)
        client._parts.stop(grace=0)
    assert 0 < order[-1] < 1000


async def test_other_bots_are_heard_for_ten_turns_until_a_person_writes(platform, caplog):
    client, chat = bot(platform), platform.chat(group=True)
    seen = recorder(client)

    async def bots_write(count):
        for _ in range(count):
            body = message_body(f"om_{next(numbers)}", "echo", chat.id, chat_type="group")
            body["sender"] = {"sender_type": "bot", "sender_id": {"open_id": "ou_other_bot"}}
            await (await platform.push(MESSAGE, body)).handled()

    numbers = itertools.count()
    async with platform.serve(client):
        await bots_write(8)
        await platform.restart(client)
        await bots_write(8)
        assert (len(seen), caplog.text.count("not heard")) == (10, 1)
        await (await chat.say("a person")).handled()
        await bots_write(2)
    assert len(seen) == 13
