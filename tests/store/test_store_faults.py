"""A store that loses answers, hears of calls late, fills up, or holds more than the queue does."""

import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing

import psutil
import pytest
import trio
from replicas import Network, make, only, say, serving, until_acked
from support import (
    MESSAGE,
    codes,
    credentials,
    durable_inboxes,
    eventually,
    run_cli,
    spawned,
    texts,
)

import lark_trio
from lark_trio import Limits, cards
from lark_trio._store.sqlite.commits import Commits


@pytest.fixture
async def network(redis_server, nursery):
    return await Network(redis_server).start(nursery)


def listener(client, seen, release=None):
    @client.on_message()
    async def note(message):
        if release is not None:
            await release.wait()
        seen.append(message.text.strip())

    return client


async def leave_behind(platform, inbox, chat, *texts):
    async with platform.serve(listener(make(platform, inbox, grace_period=0), [], trio.Event())):
        assert set(await codes(*[await chat.say(text) for text in texts])) == {200}


# Each call is carried out, and its answer never comes


async def a_little_of_everything(platform, inbox, sabotage):
    """Recovery, a retry, a death, a wait and a timer. Each must run exactly as often as usual."""
    chat, runs = platform.chat(), []
    await leave_behind(platform, inbox, chat, "old")
    client = make(platform, inbox, grace_period=20)
    await client.schedule("t", after=60)

    @client.on_message(ordered="user")
    @client.on_message(lambda message: False, ordered=False)  # so that each must be routed
    async def handler(message):
        runs.append(message.text)
        if message.text == "hopeless":
            raise lark_trio.DoNotRetry
        if message.text == "asks":
            runs.append("got " + (await message.wait_for_message(timeout=30)).text)
        assert message.text != "flaky" or runs.count("flaky") == 2

    @client.on_timer("t")
    async def timer(timer):
        runs.append("timer")

    async with platform.serve(client):
        sabotage()
        for text in ("flaky", "hopeless", "asks", "answer", "last"):
            await until_acked(delivery := await chat.say(text))
            if text == "asks":
                await delivery.handled()
        await eventually(lambda: "last" in runs)
        await platform.advance(61)
        await eventually(lambda: "timer" in runs)
        await platform.advance(2)
    async with platform.serve(client):
        await platform.advance(1)
    assert runs == ["old", "flaky", "flaky", "hopeless", "asks", "got answer", "last", "timer"]
    assert (await run_cli("inbox", "list", "--inbox", inbox))[1].count("\n") == 1


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(r'"additions":\[\[', id="add"),
        pytest.param(r'"waiting",', id="rest"),
        pytest.param(r'"turn",', id="begin"),
        pytest.param(r'"pending",1,', id="fail"),
        pytest.param(r'"dead",', id="die"),
        pytest.param(r'"done",', id="finish"),
        pytest.param(r'\["wait \w+#0",\["oc_', id="wait"),
        pytest.param(r'\["wait \w+#0"\]', id="take an answer"),
        pytest.param(r'\["due",', id="look for timers"),
        pytest.param(r'"change","timer', id="delete a timer"),
        pytest.param(r'"op":"leave"', id="leave"),
        pytest.param("XREAD", id="listen"),
    ],
)
async def test_redis_loses_an_answer(platform, network, call):
    await a_little_of_everything(platform, network.url, lambda: network.lose_answer(call))
    await eventually(lambda: network.hits)


@pytest.mark.parametrize("nth", range(8))
async def test_sqlite_fails_after_a_commit(platform, monkeypatch, nth):
    commits, write = [], Commits._write

    def write_and_fail(self, commit, result):
        before = self.file.db.total_changes
        write(self, commit, result)
        if before != self.file.db.total_changes:
            commits.append(commit)
            if len(commits) % 8 == nth:
                raise sqlite3.OperationalError("disk I/O error")

    await a_little_of_everything(
        platform, "sqlite:///bot.db", lambda: monkeypatch.setattr(Commits, "_write", write_and_fail)
    )
    assert len(commits) >= 8


async def test_a_takeover_whose_answer_is_lost(platform, redis_server, network):
    seen, chat = [], platform.chat()
    busy = listener(make(platform, redis_server.url, grace_period=0), [], trio.Event())
    async with serving(platform, listener(make(platform, network.url), seen)):
        async with serving(platform, busy) as (link,):
            for text in "abc":
                await say(platform, link, chat, text)
            network.is_cut = True
        network.lose_answer('"op":"commit"')
        network.is_cut = False
        await eventually(lambda: len(seen) == 3)
    assert (seen, len(network.hits)) == (["a", "b", "c"], 1)


async def test_a_write_of_state_whose_answer_is_lost_raises_and_is_not_repeated(platform, network):
    state = (client := make(platform, network.url)).state
    async with platform.serve(client):
        for op, expected in (("read", 1), ("change", 3)):
            network.lose_answer(f'"{op}","state/')
            with pytest.raises(lark_trio.InboxError, match="check the server"):
                await state.update("n", lambda n: n + 1, 0)
            assert await state.update("n", lambda n: n + 1, 0) == expected


@pytest.mark.parametrize(
    ("side", "call"),
    [("receiver", r'"additions":\[\['), ("waiter", '"accept"'), ("receiver", '"sent"')],
)
async def test_a_forwarded_click_runs_once(platform, redis_server, network, side, call):
    urls = [network.url, redis_server.url][:: 1 if side == "waiter" else -1]
    (waiter, receiver), got = [make(platform, url, grace_period=0) for url in urls], []

    @waiter.on_message()
    async def ask(message):
        click = await message.ask(cards.card(cards.button("Go", "go")), timeout=60)
        await click.answer(cards.card("Seen"))
        got.append(click)

    async with serving(platform, waiter, receiver) as (a, b):
        chat = platform.chat()
        await say(platform, a, chat, "hi")
        card = await chat.next_message()
        network.lose_answer(call)
        with only(platform, b):
            await chat.click(card, "Go")
        await eventually(lambda: got and network.hits)
    assert (len(got), card.text) == (1, "Seen")


@pytest.mark.parametrize("action", ["retry", "purge"])
async def test_an_operators_command_can_be_repeated(platform, network, action):
    client, runs = make(platform, network.url), []

    @client.on("t")
    async def fail_once(event):
        runs.append(event.id)
        if len(runs) == 1:
            raise lark_trio.DoNotRetry

    async with platform.serve(client):
        await codes(await platform.push("t"))
    network.lose_answer(f'"op":"{"revive" if action == "retry" else action}"')
    command = ("inbox", action, "--all", "--inbox", network.url)
    assert [(await run_cli(*command))[0] for _ in range(2)] == [1, 0]
    async with platform.serve(client):
        pass
    assert len(runs) == (2 if action == "retry" else 1)


# A call arrives after its caller has given up


@pytest.mark.parametrize("arrives", ["before the next call", "after it"])
async def test_a_late_write_leaves_no_event_that_nobody_runs(
    platform, redis_server, network, arrives
):
    seen, chat = [], platform.chat()
    clients = [listener(make(platform, url), seen) for url in (network.url, redis_server.url)]
    async with serving(platform, *clients) as (a, b):
        release = network.hold("delayed")
        with only(platform, a):
            delivery = await chat.say("delayed")
        assert await codes(delivery) == [500]
        if arrives == "after it":
            await eventually(lambda: "fence" in redis_server.command("KEYS *"))
        release.set()
        await eventually(lambda: network.hits)
        with only(platform, b):
            assert await codes(await delivery.redeliver()) == [200]
        await eventually(lambda: seen)
    assert seen == ["delayed"]


async def test_a_late_write_of_state_does_not_undo_a_later_one(platform, network):
    async with platform.serve(client := make(platform, network.url)):
        release = network.hold("older")
        with pytest.raises(lark_trio.InboxError):
            await client.state.set("k", "older")
        await client.state.set("k", "newer")
        release.set()
        await eventually(lambda: network.hits)
        assert await client.state.get("k") == "newer"


async def test_a_server_that_forgets_its_last_writes_blocks_no_line(
    platform, redis_server, tmp_path
):
    seen, release, client = [], trio.Event(), make(platform, redis_server.url)

    @client.on_message(ordered="user")
    async def note(message):
        await release.wait()
        seen.append(message.text)

    async with platform.serve(client):
        await codes(await platform.chat().say("first"))
        shutil.copytree(tmp_path / "appendonlydir", tmp_path / "earlier")
        await codes(await platform.chat().say("second"))
        release.set()
        await eventually(lambda: len(seen) == 2 and "owners" not in redis_server.command("KEYS *"))
        redis_server.kill()
        shutil.copytree(tmp_path / "earlier", tmp_path / "appendonlydir", dirs_exist_ok=True)
        redis_server.start()
        await until_acked(await platform.chat().say("third"))
        await eventually(lambda: "third" in seen)
    assert seen == ["first", "second", "first", "third"]


@pytest.mark.parametrize("order", ["chat", "user"])
async def test_reading_a_partition_again_keeps_its_order(platform, redis_server, order):
    seen, release, client = [], trio.Event(), make(platform, redis_server.url)

    @client.on_message(ordered=order)
    @client.on_message(lambda message: False, ordered=False)
    async def note(message):
        await release.wait()
        seen.append(int(message.text))
        if seen[-1] % 10 == 0:  # as when the server has lost writes
            redis_server.command(f"DEL lark-trio:{{{client.app_id}}}:rounds")

    async with platform.serve(client):
        chat = platform.chat()
        await codes(*[await chat.say(str(n)) for n in range(100)])
        release.set()
        await eventually(lambda: len(seen) >= 100)
    assert seen == list(range(100))


# A full store


async def fill_and_drain(platform, client, caplog):
    seen, release, acked = [], trio.Event(), []

    @client.on_message()
    async def note(message):
        await release.wait()
        await message.state.set("last", message.text.strip())
        seen.append(message.text.strip())

    async with platform.serve(client):
        chat = platform.chat()
        while await codes(last := await chat.say(str(len(acked)).ljust(10_000))) == [200]:
            acked.append(str(len(acked)))
            assert len(acked) < 2000
        assert "is out of space; new events are answered 500" in caplog.text
        release.set()
        await eventually(lambda: len(seen) >= len(acked), timeout=60)
        await until_acked(last)
    assert len(acked) > 50
    assert seen == [*acked, str(len(acked))]
    assert (MESSAGE, "failed") not in client.stats.events


async def test_a_full_redis_drains(platform, redis_server, caplog):
    used = int(redis_server.command("INFO memory").partition("used_memory:")[2].split()[0])
    redis_server.command(f"CONFIG SET maxmemory {used + 4_000_000}")
    await fill_and_drain(platform, make(platform, redis_server.url), caplog)


async def test_a_full_redis_with_no_backlog_takes_no_more_state(platform, redis_server):
    state = make(platform, redis_server.url).state
    await state.set("k", "kept")
    redis_server.command("CONFIG SET maxmemory 1")
    with pytest.raises(lark_trio.InboxError, match="raise its maxmemory"):
        await state.set("new", 1)
    assert (await state.get("k"), await state.delete("k")) == ("kept", True)


async def test_a_full_disk_drains(platform, tmp_path, monkeypatch, caplog):
    """The disk is one of 6 MB by its own account, and the files must never outgrow it."""
    least_free, real = [], shutil.disk_usage(tmp_path)

    def usage(path):
        least_free.append(6_000_000 - sum(file.stat().st_size for file in tmp_path.iterdir()))
        return real._replace(free=least_free[-1])

    monkeypatch.setattr(shutil, "disk_usage", usage)
    await fill_and_drain(platform, make(platform, "sqlite:///bot.db"), caplog)
    usage(tmp_path)
    assert min(least_free) > 0


FULL_BOT = """
import os, resource, trio, lark_trio
resource.setrlimit(resource.RLIMIT_FSIZE, (3 * 2**20, 3 * 2**20))
client = lark_trio.Client.from_env(inbox="sqlite:///bot.db")
@client.on_message()
async def note(message):
    while not os.path.exists("go"):
        await trio.sleep(0.05)
    await message.state.set(message.message_id, "x" * 200)
    print(message.text.strip(), flush=True)
trio.run(client.serve)
"""


async def test_a_file_that_may_not_grow_finishes_what_it_holds(platform, tmp_path):
    options = {
        "env": credentials(platform),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    async with spawned(sys.executable, "-c", FULL_BOT, **options) as bot:
        await platform.connected(timeout=30)
        chats, acked, refused = [platform.chat() for _ in range(50)], [], 0
        while not refused:
            sent = {str(len(acked) + n): chat for n, chat in enumerate(chats)}
            sent = {text: await chat.say(text.ljust(2000)) for text, chat in sent.items()}
            acked += [text for text, delivery in sent.items() if await codes(delivery) == [200]]
            refused = 500 in await codes(*sent.values())
        (tmp_path / "go").touch()
        printed = b""
        with trio.fail_after(60):
            while printed.count(b"\n") < len(acked):
                printed += await bot.stdout.receive_some()
    assert len(acked) > 300
    assert sorted(printed.decode().split()) == sorted(acked)


async def test_a_store_that_another_file_has_left_no_room_finishes(platform, tmp_path, monkeypatch):
    """From the moment that the disk is full, no file of the inbox may grow."""
    seen, release, chats = [], trio.Event(), [platform.chat() for _ in range(20)]
    client = listener(make(platform, "sqlite:///bot.db"), seen, release)

    def size():
        return sum(file.stat().st_size for file in tmp_path.iterdir())

    async with platform.serve(client):
        await codes(*[await chats[n % 20].say(str(n).ljust(1000)) for n in range(1100)])
        usage, before = shutil.disk_usage(tmp_path)._replace(free=0), size()
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
        await trio.sleep(0.6)
        release.set()
        await eventually(lambda: len(seen) == 1100)
        await until_acked(await chats[0].say("room again"))
        assert size() <= before + 32768  # the log's index


async def test_calls_share_round_trips_to_a_distant_redis(platform, network):
    client, count = make(platform, network.url, Limits(attempts=1)), 1500
    network.latency = 0.015

    @client.on("t")
    async def note(event):
        await event.app_state.update(event.id, lambda n: n + 1, 0)

    async with platform.serve(client):
        await codes(*[await platform.push("t") for _ in range(count)])
        await eventually(lambda: client.stats.events.get(("t", "handled")) == count, timeout=60)
    assert ("t", "failed") not in client.stats.events


async def test_a_slow_link_to_redis_reads_smaller_pages(
    platform, redis_server, network, monkeypatch
):
    monkeypatch.setattr("lark_trio._store.redis.server.CALL_WAIT", 0.5)
    await leave_behind(platform, redis_server.url, platform.chat(), *["x" * 100_000] * 20)
    network.bytes_per_second, seen = 2_000_000, []
    async with platform.serve(listener(make(platform, network.url), seen)):
        await eventually(lambda: len(seen) == 20, timeout=40)


@durable_inboxes
async def test_a_script_makes_many_calls_at_once_with_few_descriptors(platform, inbox):
    state, process, most = make(platform, inbox).state, psutil.Process(), []

    async def put(n):
        await state.set(n, n)
        most.append(process.num_fds())

    before = process.num_fds()
    async with trio.open_nursery() as nursery:
        for n in range(1000):
            nursery.start_soon(put, n)
    assert (await state.get(999), max(most) < before + 20) == (999, True)


def test_ctrl_c_in_a_shared_commit_tells_the_other_callers(tmp_path, monkeypatch):
    """Whoever opens the store commits for all, and Trio interrupts the main task in any shield."""
    inbox, make_commit, errors = f"sqlite:///{tmp_path}/inbox.db", Commits.make, []
    state = lark_trio.Client("cli_a", "secret", domain="http://127.0.0.1:1", inbox=inbox).state

    def interrupting(self, commit):
        if len(commit.calls) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.5)  # the commit is under way until Trio has seen the signal
        return make_commit(self, commit)

    async def other():
        await trio.lowlevel.checkpoint()
        with pytest.raises(lark_trio.InboxError) as caught:
            await state.set("b", 2)
        errors.append(str(caught.value))

    async def main():
        with trio.fail_after(20):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(other)
                with pytest.raises(KeyboardInterrupt):
                    await state.set("a", 1)
        return await state.get("a"), await state.get("b")

    monkeypatch.setattr(Commits, "make", interrupting)
    assert trio.run(main) == (1, 2)
    assert errors == ["a commit to the inbox was interrupted, and may have been made"]


# More than the queue holds


@pytest.mark.parametrize("limit", [{"queue_events": 20}, {"queue_bytes": 10_000}])
@durable_inboxes
async def test_recovery_reads_in_pages_and_keeps_order(platform, inbox, limit):
    chat, seen, most = platform.chat(), [], Counter()
    await leave_behind(platform, inbox, chat, *map(str, range(300)))
    client = make(platform, inbox, Limits(concurrency=2, **limit))

    @client.on_message()
    async def note(message):
        most["queued"] = max(most["queued"], client.stats.queued)
        seen.append(message.text)

    async with platform.serve(client):
        for n in range(300, 305):
            await until_acked(await chat.say(str(n)))
        await eventually(lambda: len(seen) == 305, timeout=60)
    assert seen == list(map(str, range(305)))
    assert 10 < most["queued"] < 25


@durable_inboxes
async def test_a_replayed_dialogue_finds_its_answer_past_the_page(platform, inbox):
    chat = platform.chat(group=True)
    async with platform.serve(listener(make(platform, inbox, grace_period=0), [], trio.Event())):
        await codes(await chat.say("ask"))
        await codes(*[await chat.as_user("Bob").say("noise") for _ in range(24)])
        await codes(await chat.say("answer"))
    client = make(platform, inbox, Limits(queue_events=20, concurrency=1))

    @client.on_message()
    async def ask(message):
        if message.text == "ask":
            await message.reply((await message.wait_for_message(timeout=15)).text)

    async with platform.serve(client):
        assert await texts(chat, 1) == ["answer"]


async def test_sqlite_goes_on_after_its_newest_rows_are_pruned(platform):
    seen, chat = [], platform.chat()
    async with platform.serve(
        listener(make(platform, "sqlite:///bot.db", dedupe_window=0.01), seen)
    ):
        db = sqlite3.connect("bot.db")
        for text in "ab":
            await codes(await chat.say(text))
            await eventually(lambda: not db.execute("SELECT * FROM events").fetchall())
        db.close()
    assert seen == ["a", "b"]


async def test_sqlite_deletes_events_and_log_items_each_at_their_own_age(platform):
    client = listener(make(platform, "sqlite:///bot.db", dedupe_window=1000, log_age=100), [])

    async def holds(events, items):
        with trio.fail_after(10):
            while db.execute(counts).fetchall() != [(events, items)]:
                await client.conversation("oc_1").log.last(1)  # any commit will do

    counts = "SELECT count(*), (SELECT count(*) FROM logs) FROM events WHERE state = 'done'"
    async with platform.serve(client):
        with closing(sqlite3.connect("bot.db")) as db:
            await platform.chat().say("a")
            await client.conversation("oc_1").log.append("item")
            await holds(1, 1)
            await platform.advance(101)
            await holds(1, 0)
            await platform.advance(900)
            await holds(0, 0)


# An old server


@pytest.mark.parametrize("version", ["6", "5"])
async def test_an_old_redis_is_refused_clearly(platform, network, version):
    """Redis 6 has no REDIS_VERSION_NUM in scripts, and Redis 5 has no HELLO."""
    old, new = (b"_VERSION_NUM", b"_VERSION_NIL") if version == "6" else (b"HELLO", b"OLLEH")
    network.rewrite = lambda request: request.replace(old, new)
    if version == "5":
        network.rewrite_answer = lambda answer: answer.replace(new, old)
    with pytest.raises(lark_trio.InboxError, match=r"too old: use Redis 7\.0 or later"):
        await make(platform, network.url).serve()
