"""What each release stored opens whole, whatever happens during the upgrade."""

import hashlib
import json
import socket
import sqlite3
import sys
import time
from contextlib import asynccontextmanager, closing, suppress

import pytest
import trio
from replicas import Network
from support import (
    MESSAGE,
    TESTS,
    codes,
    durable_inboxes,
    envelope,
    eventually,
    message_body,
    run_cli,
)

import lark_trio
from lark_trio import Limits, Timing, filters

PREFIX = "lark-trio:{cli_a}:"


def make(platform, inbox, seen, **timing):
    timing = Timing(dedupe_window=1e10, **timing)
    client = platform.client(inbox=inbox, app_id="cli_a", timing=timing, limits=Limits(attempts=5))

    @client.on_message()
    @client.on("t")
    async def note(event):
        seen.append(getattr(event, "text", event.id))
        assert event.id != "pending"

    return client


@asynccontextmanager
async def started(client):
    async with trio.open_nursery() as nursery:
        await nursery.start(client.serve)
        yield
        client.stop()


def send(server, commands):
    """Returns the server's answers, as they came."""
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        for command in [*commands, ["QUIT"]]:
            words = [word if isinstance(word, bytes) else word.encode() for word in command]
            parts = [b"$%d\r\n%s\r\n" % (len(word), word) for word in words]
            connection.sendall(b"*%d\r\n%s" % (len(words), b"".join(parts)))
        return b"".join(iter(lambda: connection.recv(65536), b"")).decode()


def load_redis(server, more=0):
    """The released data, and so many more messages of its chat."""
    _, *commands = map(
        json.loads, (TESTS / "data/inbox-format-1.redis.jsonl").read_text().splitlines()
    )
    for key in (f"om_{n}" for n in range(3, 3 + more)):
        payload = envelope(key, message_body(key, key), MESSAGE)
        fields = ["state", "pending", "type", MESSAGE, "failures", "0", "starts", "0"]
        commands += [["XADD", f"{PREFIX}events", "*", "key", key, "payload", payload]]
        commands += [["HSET", f"{PREFIX}event:{key}", *fields]]
    assert "\n-" not in send(server, commands)


async def check_redis_is_whole(platform, server, more=0):
    seen = []
    async with started(client := make(platform, server.url, seen, retry_delay=0.001)):
        again = [await platform.push("t", event_id=i, app_id="cli_a") for i in ("done", "dead")]
        new = await platform.push(MESSAGE, message_body("om_new", "om_new"), app_id="cli_a")
        assert await codes(*again, new) == [200] * 3
        await eventually(lambda: "om_new" in seen and ("t", "dead") in client.stats.events)
        await client.state.set("k", 1)
    messages = [f"om_{n}" for n in (*range(3 + more), "new")]
    assert [name for name in seen if name.startswith("om_")] == messages
    # "pending" had failed twice, of the five times allowed.
    assert sorted(set(seen) - set(messages)) == ["pending", "revived"]
    assert (seen.count("pending"), seen.count("revived")) == (3, 1)
    shown = json.loads((await run_cli("inbox", "show", "dead", "--inbox", server.url))[1])
    assert (shown["error"], shown["failures"]) == ("KeyError: 1", 5)
    assert shown["payload"] == json.loads(envelope("dead"))


async def test_redis_format_1_opens_whole(platform, redis_server):
    load_redis(redis_server)
    assert (await run_cli("inbox", "list", "--inbox", redis_server.url))[1].startswith("dead\t")
    await check_redis_is_whole(platform, redis_server)


@pytest.mark.parametrize(
    "step",
    [
        pytest.param('"op":"retire"', id="at the start"),
        pytest.param(r'"moves":\[\["[^"]*","1798275272245-1', id="after a page"),
        pytest.param(r'"moves":\[\["[^"]*","(?!1798275272245-1)', id="after two"),
    ],
)
async def test_a_redis_upgrade_that_is_cut_off_goes_on(platform, redis_server, nursery, step):
    load_redis(redis_server, more=500)
    network = await Network(redis_server).start(nursery)
    network.lose_answer(step)
    with pytest.raises(lark_trio.InboxError):
        await make(platform, network.url, []).serve()
    assert redis_server.command(f"XLEN {PREFIX}events-1") not in (":0", "")
    await check_redis_is_whole(platform, redis_server, more=500)


async def test_replicas_may_upgrade_together(platform, redis_server):
    load_redis(redis_server, more=1000)
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(make(platform, redis_server.url, []).state.get, "k")
    await check_redis_is_whole(platform, redis_server, more=1000)


async def test_redis_is_not_upgraded_under_an_old_replica(platform, redis_server):
    async def renew():
        while True:
            redis_server.command(f"SET {PREFIX}replica:old 1 PX 1500")
            await trio.sleep(0.1)

    load_redis(redis_server)
    async with trio.open_nursery() as old:
        old.start_soon(renew)
        with pytest.raises(lark_trio.InboxError, match=r"older lark-trio.*stop all of those"):
            await make(platform, redis_server.url, []).serve()
        assert redis_server.command(f"GET {PREFIX}format") == "$1\r\n1"
        old.cancel_scope.cancel()  # as if it was killed: its lease is waited out
    await check_redis_is_whole(platform, redis_server)
    # What an old replica that was only cut off does first with a new event:
    assert "WRONGTYPE" in redis_server.command(f"XADD {PREFIX}events * key k payload p")


def load_sqlite():
    with closing(sqlite3.connect("bot.db")) as db:
        db.executescript((TESTS / "data/inbox-format-1.sql").read_text())
    return sqlite_contents()


def sqlite_contents():
    with closing(sqlite3.connect("bot.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], list(db.iterdump())


KILLED = """
import os, sqlite3, sys, trio, lark_trio
connect = sqlite3.connect
def connect_and_die(*args, **options):
    db = connect(*args, **options)
    db.set_trace_callback(lambda statement: sys.argv[1] in statement and os._exit(9))
    return db
sqlite3.connect = connect_and_die
trio.run(lark_trio.Client("cli_a", "s", domain="127.0.0.1:9", inbox="sqlite:///bot.db").serve)
"""


@pytest.mark.parametrize("statement", ["TABLE kept_sizes", "TABLE waits", "COMMIT", "fullfsync"])
async def test_a_sqlite_upgrade_that_is_killed_leaves_one_format_whole(platform, statement):
    before = load_sqlite()
    killed = await trio.run_process([sys.executable, "-c", KILLED, statement], check=False)
    assert killed.returncode == 9
    after = sqlite_contents()
    assert after[0] == 3 if statement == "fullfsync" else after == before
    async with started(client := make(platform, "sqlite:///bot.db", seen := [])):
        await client.state.set("k", 1)
    assert seen == ["pending"]


async def test_sqlite_is_not_upgraded_under_an_old_bot(platform):
    before = load_sqlite()
    name = "bot.db-lock-" + hashlib.sha256(b"cli_other").hexdigest()[:12]
    with closing(sqlite3.connect(name, isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        with pytest.raises(lark_trio.InboxError, match=r"older lark-trio.*stop every bot"):
            await make(platform, "sqlite:///bot.db", []).serve()
        assert (
            "older lark-trio" in (await run_cli("inbox", "list", "--inbox", "sqlite:///bot.db"))[2]
        )
    assert sqlite_contents() == before


# Format 2


def load_format_2(inbox, request):
    if inbox.startswith("sqlite"):
        with closing(sqlite3.connect("bot.db")) as db:
            return db.executescript((TESTS / "data/inbox-format-2.sql").read_text())
    lines = (TESTS / "data/inbox-format-2.redis.jsonl").read_text().splitlines()[1:]
    commands = [
        [
            bytes.fromhex(word["hex"]) if isinstance(word, dict) else word
            for word in json.loads(line)
        ]
        for line in lines
    ]
    assert "\n-" not in send(request.getfixturevalue("redis_server"), commands)


async def check_format_2_is_whole(platform, inbox):
    timing, seen = Timing(dedupe_window=1e10, lease=1), []
    client = platform.client(inbox=inbox, app_id="cli_a", app_secret="secret", timing=timing)
    platform._service.logins.secrets["cli_a"] = "secret"

    @client.on_message(filters.command("user"), ordered="user")
    @client.on_message(filters.pattern("^om_"))
    @client.on("t")
    async def note(event):
        seen.append((getattr(event, "message_id", event.id), event.attempt))

    @client.on_message()
    async def look(message):
        state = await message.state.get("name"), await message.chat_state.get("n")
        seen.append((*state, await message.unschedule("remind", key="tea")))

    async with started(client):
        again = [await platform.push("t", event_id=i, app_id="cli_a") for i in ("done", "dead")]
        await codes(*again)
        await eventually(lambda: len(seen) == 8)
        await (await platform.push(MESSAGE, message_body("om_new"), app_id="cli_a")).handled()
    assert seen.pop() == ("Ann", [1, 2], True)
    assert sorted(seen) == [*((f"om_{n}", 1) for n in range(6)), ("pending", 2), ("revived", 1)]
    for line in (["om_0", "om_2"], ["om_1", "om_3"], ["om_4", "om_5"]):
        assert [name for name, _ in seen if name in line] == line
    assert (await client.state.get("k"), await client.unschedule("remind", key="app")) == (
        {"a": 1},
        True,
    )
    as_ann = await client.api.as_user("ou_ann", "calendar:calendar:readonly")
    with suppress(lark_trio.LarkError):  # this platform has never heard of the token
        await as_ann.request("GET", "/authen/v1/user_info")
    assert "Bearer u-stored" in [call.headers.get("authorization") for call in platform.requests]
    shown = json.loads((await run_cli("inbox", "show", "dead", "--inbox", inbox))[1])
    assert (shown["error"], shown["failures"]) == ("DoNotRetry: no", 1)


@durable_inboxes
async def test_format_2_opens_whole(platform, inbox, request):
    load_format_2(inbox, request)
    await check_format_2_is_whole(platform, inbox)


@pytest.mark.parametrize(
    "step", ['"retire"', r'"moves":\[\[', r'"renames":\[\]', r'"renames":\[\[']
)
async def test_so_does_redis_when_its_upgrade_is_cut_off(
    platform, redis_server, request, nursery, step
):
    load_format_2(redis_server.url, request)
    network = await Network(redis_server).start(nursery)
    network.lose_answer(step)
    with pytest.raises(lark_trio.InboxError):
        await make(platform, network.url, [], lease=1).serve()
    await check_format_2_is_whole(platform, redis_server.url)


async def test_and_sqlite_when_it_is_killed(platform, request):
    load_format_2("sqlite", request)
    killed = await trio.run_process([sys.executable, "-c", KILLED, "UPDATE kept SET"], check=False)
    assert (killed.returncode, sqlite_contents()[0]) == (9, 2)
    await check_format_2_is_whole(platform, "sqlite:///bot.db")


async def test_redis_is_not_upgraded_under_a_replica_of_format_2(platform, redis_server, request):
    async def renew():
        while True:
            redis_server.command(f"ZADD {PREFIX}replicas 1 old")
            redis_server.command(f"HSET {PREFIX}clock last {int(time.time() * 1000)}")
            await trio.sleep(0.1)

    load_format_2(redis_server.url, request)
    async with trio.open_nursery() as old:
        old.start_soon(renew)
        with pytest.raises(lark_trio.InboxError, match=r"older lark-trio.*stop all of those"):
            await make(platform, redis_server.url, []).serve()
        old.cancel_scope.cancel()
    await check_format_2_is_whole(platform, redis_server.url)
