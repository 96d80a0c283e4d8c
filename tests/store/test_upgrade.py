"""What the first release stored opens whole, whatever happens during the upgrade."""

import hashlib
import json
import socket
import sqlite3
import sys
from contextlib import asynccontextmanager, closing

import pytest
import trio
from replicas import Network
from support import MESSAGE, TESTS, codes, envelope, eventually, message_body, run_cli

import lark_trio
from lark_trio import Timing

PREFIX = "lark-trio:{cli_a}:"


def make(platform, inbox, seen, **timing):
    timing = Timing(dedupe_window=1e10, **timing)
    client = platform.client(inbox=inbox, app_id="cli_a", timing=timing)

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
    assert redis_server.command(f"GET {PREFIX}format") == "$1\r\n1"
    await check_redis_is_whole(platform, redis_server)


@pytest.mark.parametrize(
    "step",
    [
        pytest.param('"op":"retire_format_1"', id="at the start"),
        pytest.param(r'"moves":\[\["1798275272245-1', id="after a page"),
        pytest.param(r'"moves":\[\["(?!1798275272245-1)', id="after two"),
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


@pytest.mark.parametrize("statement", ["TABLE kept_sizes", "COMMIT", "fullfsync"])
async def test_a_sqlite_upgrade_that_is_killed_leaves_one_format_whole(platform, statement):
    before = load_sqlite()
    killed = await trio.run_process([sys.executable, "-c", KILLED, statement], check=False)
    assert killed.returncode == 9
    version, rows = sqlite_contents()
    assert (version, set(before[1]) <= set(rows)) == (2 if statement == "fullfsync" else 1, True)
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
        assert (await run_cli("inbox", "list", "--inbox", "sqlite:///bot.db"))[0] == 0
    assert sqlite_contents() == before
