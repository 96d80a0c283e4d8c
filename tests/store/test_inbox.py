"""The contract of all three inboxes, then what only durable ones promise."""

import json
import random
import signal
import sqlite3
import ssl
import subprocess
from contextlib import AsyncExitStack, closing, suppress

import anyio
import pytest
import trio
from support import (
    CLI,
    CLICK,
    MESSAGE,
    TESTS,
    codes,
    credentials,
    durable_inboxes,
    eventually,
    every_inbox,
    free_port,
    message_body,
    on_both,
    recorder,
    relay,
    run_cli,
    serve_tcp,
    spawned,
)

import lark_trio
from lark_trio import Limits, Timing

QUICK = {"retry_delay": 0.02, "lease": 1}


def make(platform, inbox, limits=None, app_id=None, **timing):
    return platform.client(
        inbox=inbox, limits=limits, app_id=app_id, timing=Timing(**QUICK | timing)
    )


def hanging(client):
    @client.on_message()
    async def hang(message):
        await anyio.sleep_forever()

    return client


def listener(client):
    """The texts that a new ordered handler gets."""
    texts = []

    @client.on_message()
    async def note(message):
        texts.append(message.text)

    return texts


def sql(inbox, statement):
    with closing(sqlite3.connect(inbox.removeprefix("sqlite:///"))) as db, db:
        return db.execute(statement).fetchall()


@every_inbox
@on_both
async def test_duplicates_run_once_across_restarts_too(platform, inbox):
    client = make(platform, inbox)
    seen = recorder(client)
    for _ in range(2):
        async with platform.serve(client):
            deliveries = [
                await platform.push(MESSAGE, message_body(f"om_{n % 2}")) for n in range(6)
            ]
            assert await codes(*deliveries) == [200] * 6
    assert sorted(event.message_id for event in seen) == ["om_0", "om_1"]
    assert client.stats.events == {(MESSAGE, "handled"): 2, (MESSAGE, "duplicate"): 10}


@every_inbox
@on_both
async def test_a_failed_event_runs_again_until_it_succeeds(platform, inbox):
    client, runs = make(platform, inbox), []

    @client.on("t")
    async def handler(event):
        runs.append(event.id)
        assert len(runs) == 3

    async with platform.serve(client):
        delivery = await platform.push("t")
        assert await delivery.handled() == "handled"
        await codes(await delivery.redeliver())
    assert len(runs) == 3


@every_inbox
@on_both
async def test_chat_order(platform, inbox):
    client, log, rng = make(platform, inbox), [], random.Random(1)

    @client.on_message()
    async def handler(message):
        await anyio.sleep(rng.random() / 500)
        log.append((message.chat_id, int(message.text)))

    async with platform.serve(client):
        chats = [platform.chat() for _ in range(3)]
        await codes(*[await chat.say(str(n)) for n in range(30) for chat in chats])
    for chat in chats:
        assert [n for chat_id, n in log if chat_id == chat.id] == list(range(30))


@every_inbox
@on_both
async def test_a_callback_is_answered_by_its_handler_and_never_retried(platform, inbox):
    client = make(platform, inbox)

    @client.on(CLICK)
    async def handler(event):
        return {"n": 1 // event.data["n"]}

    async with platform.serve(client):
        acks = [await (await platform.push(CLICK, {"n": n})).ack() for n in (0, 1)]
    assert [(ack.code, ack.result) for ack in acks] == [(500, None), (200, {"n": 1})]
    assert client.stats.handler_time.count == 2


@every_inbox
@on_both
async def test_finished_ids_are_pruned_after_the_window(platform, inbox):
    client = make(platform, inbox, dedupe_window=0.2)
    seen = recorder(client)
    async with platform.serve(client):
        with anyio.fail_after(10):
            while len(seen) < 2:
                await codes(await platform.push("t", event_id="same"))
                await anyio.sleep(0.05)
    assert client.stats.events["t", "duplicate"] >= 1


@every_inbox
async def test_several_apps_share_a_store_but_no_ids(platform, inbox):
    clients = [make(platform, inbox, app_id=f"cli_{n}") for n in range(3)]
    seen = [recorder(client) for client in clients]
    async with trio.open_nursery() as nursery:
        for client in clients:
            nursery.start_soon(client.serve)
        for client in clients:
            assert await codes(await platform.push("t", event_id="same", app_id=client.app_id)) == [
                200
            ]
            client.stop()
    assert [len(events) for events in seen] == [1, 1, 1]


@durable_inboxes
@on_both
async def test_an_event_is_acked_once_stored_and_survives_many_stops(platform, inbox):
    chat = platform.chat()
    for n in range(6):
        async with platform.serve(hanging(make(platform, inbox, grace_period=0))):
            ack = await (await chat.say(str(n))).ack()
            assert ack.code == 200
            assert ack.seconds < 2
    client = make(platform, inbox)
    seen = listener(client)
    async with platform.serve(client):
        await eventually(lambda: len(seen) == 6)
    assert seen == list("012345")


@durable_inboxes
async def test_retries_back_off_keep_order_and_end_in_the_dead_list(platform, inbox):
    client, runs, broken = make(platform, inbox, Limits(attempts=3), retry_delay=0.1), [], True

    @client.on_message()
    async def handler(message):
        runs.append((message.text, trio.current_time()))
        if broken and message.text.startswith("bad"):
            raise KeyError("\x1b[2Jboom")

    async def command(*args):
        status, out, err = await run_cli("inbox", *args, "--inbox", inbox)
        return out if status == 0 else err

    async with platform.serve(client):
        chat = platform.chat()
        bad, worse, _ = [await chat.say(text) for text in ("bad", "bad 2", "good")]
        await eventually(lambda: len(runs) == 7)
        assert [text for text, _ in runs] == ["bad"] * 3 + ["bad 2"] * 3 + ["good"]
        assert runs[1][1] - runs[0][1] >= 0.1
        assert runs[2][1] - runs[1][1] >= 0.2
        assert await codes(await bad.redeliver()) == [200]

        listing = await command("list")
        assert [line.split("\t")[0] for line in listing.splitlines()] == [
            bad.message_id,
            worse.message_id,
        ]
        shown = json.loads(await command("show", bad.message_id))
        assert (shown["payload"], shown["failures"]) == (json.loads(bad.payload), 3)
        assert "boom" in shown["error"]
        assert "keys or --all" in await command("purge")
        assert "no dead event" in await command("retry", "om_other")
        broken = False
        assert "1 event(s)" in await command("retry", bad.message_id)
        await eventually(lambda: len(runs) == 8)
        assert "1 event(s)" in await command("purge", "--all")
        assert await command("list") == ""
    assert runs[7][0] == "bad"
    assert client.stats.events[MESSAGE, "dead"] == 2


@pytest.mark.parametrize("interruption", ["restart", "failure"])
@every_inbox
@on_both
async def test_an_interrupted_dialogue_is_replayed(platform, inbox, interruption):
    client, chat, runs = make(platform, inbox, grace_period=0), platform.chat(), []

    @client.on_message()
    async def ask(message):
        await message.reply("Name?")
        name = await message.wait_for_message(timeout=30)
        await name.reply("Thanks")
        runs.append(name.text)
        if len(runs) == 1:
            assert interruption == "restart"
            await anyio.sleep_forever()
        await name.reply(f"Hello {name.text}")

    async with platform.serve(client):
        await codes(await chat.say("hi"), await chat.say("Ann"))
        await eventually(lambda: runs)
    async with platform.serve(client):
        await platform.until(lambda: len(chat.messages) == 3)
    assert [message.text for message in chat.messages] == ["Name?", "Thanks", "Hello Ann"]


def replica(platform, inbox, **env):
    command = (*CLI, "run", TESTS / "bots/durable.py", "--inbox", inbox)
    return spawned(*command, env=credentials(platform) | env, stderr=subprocess.DEVNULL)


def handled(folder):
    return (folder / "handled.txt").read_text().split()


@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
async def test_after_kill_9_everything_runs_at_once_and_concurrently(platform, inbox):
    async with replica(platform, inbox, WORK="600"):
        link = await platform.connected(timeout=30)
        assert set(await codes(*[await platform.chat().say(str(n)) for n in range(100)])) == {200}
    await link.closed()
    client = hanging(make(platform, inbox, grace_period=0, lease=600))
    async with platform.serve(client):
        await eventually(lambda: client.stats.running == 100, timeout=5)


@durable_inboxes
async def test_an_event_that_kills_the_process_dies_alone(platform, inbox, tmp_path):
    chats, deaths = [platform.chat() for _ in range(4)], 0
    async with platform.serve(hanging(make(platform, inbox, grace_period=0))):
        texts = ["a", "poison", "b", "c"]
        await codes(*[await chat.say(text) for chat, text in zip(chats, texts, strict=True)])
        await codes(await chats[1].say("behind"))
    while deaths < 9:
        async with replica(platform, inbox, WORK="0.3", LEASE="0.5") as bot:
            await eventually(
                lambda bot=bot: (
                    bot.returncode
                    or ((tmp_path / "handled.txt").exists() and len(handled(tmp_path)) == 4)
                ),
                timeout=60,
            )
            if not bot.returncode:
                bot.send_signal(signal.SIGTERM)
                await bot.wait()
                break
            deaths += 1
    assert (deaths, sorted(handled(tmp_path))) == (3, ["a", "b", "behind", "c"])
    (dead,) = (await run_cli("inbox", "list", "--inbox", inbox))[1].splitlines()
    assert "the process died in each of its last 3 runs" in dead


@durable_inboxes
async def test_replicas_killed_at_random_under_load_lose_nothing(platform, inbox, tmp_path):
    rng, sent, kills = random.Random(7), {}, 0
    chats = [platform.chat() for _ in range(40)]
    count = 3 if inbox.startswith("redis") else 1
    settings = {"WORK": "0.05", "LEASE": "1"}

    async def load():
        while True:
            await platform.connected(timeout=60)
            for _ in range(5):
                text = str(len(sent))
                sent[text] = None
                with suppress(TimeoutError):
                    sent[text] = await rng.choice(chats).say(text)
            await trio.sleep(0.02)

    async def live_and_die():
        nonlocal kills
        while kills < 6 * count:
            links = len(platform.links)
            async with replica(platform, inbox, **settings):
                await platform.until(lambda links=links: len(platform.links) > links, timeout=60)
                await trio.sleep(rng.uniform(0.1, 1))
            kills += 1

    async with trio.open_nursery() as loading:
        loading.start_soon(load)
        async with trio.open_nursery() as replicas:
            for _ in range(count):
                replicas.start_soon(live_and_die)
        loading.cancel_scope.cancel()
    acked = set()
    for text, delivery in sent.items():
        if delivery and delivery._ack and delivery._ack.code == 200:
            acked.add(text)
    assert len(acked - set(handled(tmp_path))) > 0, "no kill caught work in progress"
    async with replica(platform, inbox, **settings):
        with trio.fail_after(60):
            while not acked <= set(handled(tmp_path)):
                # By chance, the kills can strike one event until it is taken for their cause.
                if dead := (await run_cli("inbox", "list", "--inbox", inbox))[1].splitlines():
                    assert all("the process died in each" in line for line in dead)
                    await run_cli("inbox", "retry", "--all", "--inbox", inbox)
    assert len(acked) > 100
    assert len(handled(tmp_path)) < 1.2 * len(set(handled(tmp_path)))


# When the store fails


@pytest.mark.parametrize("fault", ["locked", "full", "killed", "frozen", "out of memory"])
async def test_a_failing_store_means_500_and_work_resumes(
    platform, request, tmp_path, fault, caplog
):
    server = None if fault in ("locked", "full") else request.getfixturevalue("redis_server")
    inbox = server.url if server else f"sqlite:///{tmp_path}/bot.db"
    client = make(platform, inbox, ack_deadline=0.5)
    seen = recorder(client)
    async with platform.serve(client), AsyncExitStack() as mend:
        assert await codes(await platform.push("t", event_id="before")) == [200]
        await eventually(lambda: seen)
        if fault == "locked":
            other = mend.enter_context(closing(sqlite3.connect(tmp_path / "bot.db")))
            other.execute("BEGIN IMMEDIATE")
        elif fault == "full":
            sql(
                inbox,
                "CREATE TRIGGER full BEFORE INSERT ON payloads "
                "BEGIN SELECT RAISE(FAIL, 'full'); END",
            )
            mend.callback(sql, inbox, "DROP TRIGGER full")
        elif fault == "killed":
            server.kill()
            mend.callback(server.start)
        elif fault == "frozen":
            server.process.send_signal(signal.SIGSTOP)
            mend.callback(server.process.send_signal, signal.SIGCONT)
        else:
            server.command("CONFIG SET maxmemory 1")
            mend.callback(server.command, "CONFIG SET maxmemory 0")
        delivery = await platform.push("t", event_id="during")
        assert await codes(delivery) == [500]
        await eventually(lambda: "answered 500 until it is back" in caplog.text)
        await mend.aclose()
        with trio.fail_after(20):
            while (await delivery.ack()).code == 500:
                delivery = await delivery.redeliver()
        await eventually(lambda: len(seen) == 2)
    assert ([event.id for event in seen], len(platform.links)) == (["before", "during"], 1)


@pytest.mark.parametrize("kind", ["text", "database", "wal database", "newer", "folder"])
@on_both
async def test_a_file_that_is_not_ours_is_refused_and_untouched(platform, tmp_path, kind):
    path, inbox = tmp_path / "bot.db", f"sqlite:///{tmp_path}/bot.db"
    if kind == "text":
        path.write_text("my notes\n" * 100)
    elif kind == "folder":
        inbox = f"sqlite:///{tmp_path}/missing/bot.db"
    elif kind == "newer":
        async with platform.serve(make(platform, inbox)):
            pass
        sql(inbox, "PRAGMA user_version = 4")
    else:
        sql(inbox, f"PRAGMA journal_mode = {'WAL' if 'wal' in kind else 'DELETE'}")
        sql(inbox, "CREATE TABLE events (name)")
    before = {p.name: p.read_bytes() for p in tmp_path.iterdir()}
    said = {"newer": "format 4.*upgrade", "folder": "STATE_DIRECTORY"}.get(kind, "left untouched")
    with pytest.raises(lark_trio.InboxError, match=said):
        await make(platform, inbox).serve()
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == before


# Replicas


async def test_replicas_share_ids_and_a_slow_one_keeps_its_own(platform, redis_server):
    slow = hanging(make(platform, redis_server.url, grace_period=0, lease=2))
    other = make(platform, redis_server.url, lease=2)
    seen = recorder(other)
    async with trio.open_nursery() as nursery:
        await nursery.start(slow.serve)
        delivery = await platform.chat().say("mine")
        await delivery.ack()
        async with platform.serve(other):
            assert await codes(*[await delivery.redeliver() for _ in range(20)]) == [200] * 20
            await trio.sleep(3)
            assert (seen, slow.stats.running) == ([], 1)
            slow.stop()
            await eventually(lambda: seen)
    assert [event.text for event in seen] == ["mine"]


async def test_an_outage_of_the_server_costs_no_attempt(platform, redis_server):
    client, runs = make(platform, redis_server.url, Limits(attempts=1)), []

    @client.on_message()
    async def handler(message):
        runs.append(message.attempt)
        await message.state.update("n", lambda n: n + 1, 0)
        await trio.sleep(60 if len(runs) == 1 else 0)
        await message.reply(str(await message.state.get("n")))

    async with platform.serve(client):
        chat = platform.chat()
        await chat.say("hi")
        await eventually(lambda: "values" in redis_server.command("KEYS *"))
        redis_server.kill()
        await eventually(lambda: not client.stats.running)
        redis_server.start()
        assert ((await chat.next_message()).text, runs) == ("1", [1, 1])


async def test_a_redis_cluster_is_refused_by_name(platform, redis_server):
    redis_server.kill()
    redis_server.command_line += ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    redis_server.start()
    for slots in (None, "CLUSTER ADDSLOTSRANGE 0 16383"):
        if slots:
            redis_server.command(slots)
            await eventually(lambda: "state:ok" in redis_server.command("CLUSTER INFO"))
        for url in (redis_server.url, redis_server.url[:-1] + "1"):
            with pytest.raises(lark_trio.InboxError, match="Redis Cluster"):
                await make(platform, url).serve()


async def test_events_in_hand_still_run_when_redis_loses_its_data(platform, redis_server):
    client, flushed, done = make(platform, redis_server.url), trio.Event(), []

    @client.on_message()
    async def handler(message):
        await flushed.wait()
        done.append(message.text)

    async with platform.serve(client):
        chat = platform.chat()
        await codes(*[await chat.say(text) for text in "abc"])
        redis_server.command("FLUSHALL")
        flushed.set()
    assert done == ["a", "b", "c"]


async def test_a_replica_that_was_taken_over_lets_go(platform, redis_server, tmp_path):
    chat = platform.chat()
    other = make(platform, redis_server.url)
    seen = listener(other)
    async with replica(platform, redis_server.url, WORK="2", LEASE="0.5") as frozen:
        await platform.connected(timeout=30)
        await codes(*[await chat.say(text) for text in "abc"])
        frozen.send_signal(signal.SIGSTOP)
        async with platform.serve(other):
            await eventually(lambda: len(seen) == 3)
        frozen.send_signal(signal.SIGCONT)
        frozen.send_signal(signal.SIGTERM)
        assert await frozen.wait() == 0
    assert seen == ["a", "b", "c"]
    assert handled(tmp_path) in ([], ["a"])


async def test_redis_errors_are_clear_and_hold_no_password(platform, redis_server):
    redis_server.command(f"SET lark-trio:{{{platform.app_id}}}:format 4")
    with pytest.raises(lark_trio.InboxError, match=r"format 4.*upgrade"):
        await make(platform, redis_server.url).serve()
    redis_server.command("CONFIG SET requirepass right@")
    for url in (redis_server.url, "redis://127.0.0.1:9/0"):
        with pytest.raises(lark_trio.InboxError, match="check the server") as caught:
            await make(platform, url.replace("//", "//:hunter2@")).serve()
        assert "hunter2" not in str(caught.value)
    client = make(platform, redis_server.url.replace("//", "//:right%40@"), app_id="cli_b")
    async with trio.open_nursery() as nursery:
        await nursery.start(client.serve)
        client.stop()


@pytest.mark.parametrize(
    ("name", "options", "accepted"),
    [
        ("localhost", "", True),
        ("other.example", "", False),
        ("other.example", "&ssl_cert_reqs=required", False),
        ("other.example", "&ssl_check_hostname=false", True),
    ],
)
async def test_rediss_checks_the_host_name(
    platform, redis_server, nursery, ca, tmp_path, name, options, accepted
):
    tls, reached = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    ca.issue_cert(name).configure_cert(tls)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    redis_server.command("CONFIG SET requirepass hunter2")

    async def terminate_tls(stream):
        await stream.do_handshake()
        reached.append(stream)
        await relay(stream, redis_server.port)

    port = await serve_tcp(nursery, terminate_tls, tls)
    client = make(platform, f"rediss://:hunter2@localhost:{port}?ssl_ca_certs=ca.pem{options}")
    if accepted:
        await nursery.start(client.serve)
    else:
        with pytest.raises(lark_trio.InboxError, match="certificate"):
            await client.serve()
    assert bool(reached) == accepted
