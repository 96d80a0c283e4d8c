"""`lark-trio inbox`, beside a running bot."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import pytest
import trio
from replaying import bot, fail_once
from support import (
    CLI,
    MESSAGE,
    ROOT,
    codes,
    durable_inboxes,
    eventually,
    message_body,
    on_both,
    run_cli,
    texts,
)

import lark_trio
from lark_trio import cards, filters

SECRET = "my salary is 9"


async def text(inbox, *args):
    status, out, err = await run_cli("inbox", *args, "--inbox", inbox)
    assert (status, err) == (0, "")
    assert "salary" not in out
    return out


async def rows(inbox, action, *args):
    return [json.loads(line) for line in (await text(inbox, action, "--json", *args)).splitlines()]


async def written(client):
    """An end rides with the next commit."""
    await client.state.get("anything")


@durable_inboxes
async def test_trace_tells_each_fate(platform, inbox):
    client, ann, bob = bot(platform, inbox), platform.chat(), platform.chat("Bob")
    gated, stuck = lark_trio.Router(), trio.Event()

    @client.on_message(filters.command("flaky"))
    async def flaky(message):
        fail_once(message)

    @client.on_message(filters.command("refused"))
    async def refused(message):
        async with trio.open_nursery() as nursery:  # whose group says nothing of the cause
            nursery.start_soon(message.reply, "no")

    @client.on_message(filters.command("ask"))
    async def ask(message):
        await message.reply("Which day?")
        await message.wait_for_message(timeout=3600)

    @client.on_message(filters.command("slow"))
    async def slow(message):
        await message.state.set("began", True)
        await stuck.wait()

    @gated.middleware
    async def turn_away(event, call_next): ...

    @gated.on_message(filters.command("gated"))
    async def never(message): ...

    client.include(gated)
    async with platform.serve(client):
        sent = []
        for line in ("/flaky", "nothing", "/gated", "/ask", "Monday", "/refused", "/ask"):
            if line == "/refused":
                platform.fail("/reply", code=230002)
            sent.append(await ann.say(f"{line} {SECRET}"))
            await sent[-1].handled()
        ahead, behind = await bob.say("/slow"), await bob.say("/flaky")
        await behind.ack()
        menu = {"operator": {"operator_id": {"open_id": "ou_bob"}}, "event_key": "help"}
        await (clicked := await platform.push("application.bot.menu_v6", menu)).handled()
        await written(client)
        found = await rows(inbox, "trace", "--user", ann.open_id)
        of_bob = await rows(inbox, "trace", "--user", bob.open_id)
        told = await text(inbox, "trace", *(d.message_id for d in (*sent, behind)))
        (newest,) = await rows(inbox, "trace", "--limit", "1", "--user", ann.open_id)
        pending = await text(inbox, "pending")
        stuck.set()
    assert [row["key"] for row in found] == [delivery.message_id for delivery in sent]
    assert [
        (r["outcome"], r["handler"].replace(f"{__name__}.", ""), r["attempts"]) for r in found
    ] == [
        ("handled", "flaky", 2),
        ("unhandled", "", 0),
        ("handled", "the middleware of never", 1),
        ("handled", "ask", 1),
        ("taken", "", 0),
        ("dead", "refused", 1),
        ("waiting", "ask", 1),
    ]
    assert {(r["app"], r["type"], r["chat"]) for r in found} == {(platform.app_id, MESSAGE, ann.id)}
    assert "a passing failure" in found[0]["error"]
    assert found[4]["taken_by"] == sent[3].message_id
    assert found[5]["log_id"] == "log_fault"
    (wait,) = newest["waits"]
    assert (wait["for"], wait["question"], wait["by"]) == ("message", "Which day?", [ann.open_id])
    assert newest["came"] <= wait["since"] < wait["until"]
    assert [(row["key"], row["outcome"], row["ahead"]) for row in of_bob] == [
        (ahead.message_id, "pending", []),
        (behind.message_id, "pending", [ahead.message_id]),
        (clicked.event_id, "unhandled", []),
    ]
    assert of_bob[0]["handler"].endswith(".slow")
    for words in ("no handler took it", "[log id log_fault]", f"and first {ahead.message_id}"):
        assert words in told
    assert [line.split("\t")[0] for line in pending.splitlines()] == [r["key"] for r in of_bob[:2]]


@durable_inboxes
async def test_what_is_not_there_is_explained(platform, inbox):
    async with platform.serve(bot(platform, inbox)):
        pass
    for args, expected, words in (
        (["trace", "om_none"], 1, "the platform has not delivered"),
        (["trace"], 2, "or --user"),
        (["cancel", "om_none"], 1, "inbox waits"),
    ):
        status, _, err = await run_cli("inbox", "--inbox", inbox, *args)
        assert (status, words in err) == (expected, True)


@durable_inboxes
async def test_a_store_apps_event_is_found_without_its_tenant(platform, inbox):
    client = platform.client(inbox=inbox, store_app=True)
    async with platform.serve(client, webhook=True):
        await (await platform.push(MESSAGE, message_body("om_1"), tenant="acme")).handled()
    assert [row["key"] for row in await rows(inbox, "trace", "'om_1'")] == ["acme/om_1"]


@durable_inboxes
async def test_timers_and_state_are_listed_without_their_values(platform, inbox):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_message()
    async def remember(message):
        await message.state.set("note", message.text, ttl=600)
        await message.app_state.set("total", 1)
        await message.conversation.state.set("model", 1)
        await message.schedule("remind", message.text, after=600, key="tea")

    async with platform.serve(client):
        await (await chat.say(SECRET)).handled()
        (timer,) = await rows(inbox, "timers")
        state = await rows(inbox, "state")
        assert (await text(inbox, "state", "to")).split("\t")[0] == "total"
        assert await text(inbox, "timers", "--user", "ou_bob") == ""
    assert [timer[name] for name in ("name", "key", "user")] == ["remind", "tea", chat.open_id]
    assert {r["key"]: (r["map"].split()[0], r["chat"], bool(r["expires"])) for r in state} == {
        "model": ("conversation", "", False),
        "note": ("user", chat.id, True),
        "total": ("app", "", False),
    }
    assert max(row["bytes"] for row in state) == len(SECRET) + 2


@pytest.mark.parametrize("is_live", [True, False])
@durable_inboxes
async def test_cancel_ends_a_wait_and_retry_opens_it_again(platform, inbox, is_live):
    client, chat = bot(platform, inbox), platform.chat()

    @client.on_message(filters.command("ask"))
    async def ask(message):
        await message.reply("Which day?")
        await message.reply((await message.wait_for_message(timeout=3600)).text)

    async with platform.serve(client):
        asked = await chat.say("/ask")
        await asked.handled()
        if not is_live:
            await platform.restart(client)
        assert [row["key"] for row in await rows(inbox, "waits")] == [asked.message_id]
        assert await rows(inbox, "cancel", asked.message_id) == [{"keys": [asked.message_id]}]
        await eventually(lambda: client.stats.running == 0)
        assert await (await chat.say("Monday")).handled() == "unhandled"
        assert await text(inbox, "waits") == ""
        assert "an operator has cancelled" in await text(inbox, "list")
        await text(inbox, "retry", "--all")
        await eventually(lambda: client.stats.running == 1)
        await chat.say("Tuesday")
        assert await texts(chat, 2) == ["Which day?", "Tuesday"]
    assert client.stats.handler_failures.get(f"{__name__}.ask", 0) == 0


@on_both
async def test_a_click_just_after_a_cancel_does_not_go_on(platform, monkeypatch):
    monkeypatch.setattr(
        "lark_trio._store.sqlite.commits.TIDY_INTERVAL", 3600
    )  # so it hears nothing
    monkeypatch.setattr("lark_trio._store.sqlite.thread.LOOK_INTERVAL", 3600)
    client, chat, paid = bot(platform), platform.chat(), []

    @client.on_message()
    async def approve(message):
        paid.append(await message.ask(cards.card("Pay?", cards.button("Yes", "yes")), timeout=60))

    async with platform.serve(client):
        await (await chat.say("go")).handled()
        await anyio.run_process([*CLI, "inbox", "cancel", "--all", "--inbox", "sqlite:///bot.db"])
        assert client.stats.running == 1
        await chat.click(await chat.next_message(), "Yes")
        await eventually(lambda: client.stats.running == 0)
    assert paid == []


@durable_inboxes
async def test_a_purged_event_still_tells_why_it_died(platform, inbox):
    client = bot(platform, inbox)

    @client.on("t")
    async def fail(event):
        raise lark_trio.DoNotRetry("no such order")

    async with platform.serve(client):
        await (sent := await platform.push("t")).handled()
    await text(inbox, "purge", sent.event_id)
    (row,) = await rows(inbox, "trace", sent.event_id)
    assert (row["outcome"], row["error"]) == ("purged", "DoNotRetry: no such order")


async def test_a_backup_beside_a_busy_bot_is_whole(platform):
    client, acked = bot(platform), []

    @client.on("t")
    async def count(event):
        await event.app_state.update("count", lambda n: n + 1, 0)

    async def keep_busy():
        while True:
            acked.extend(await codes(await platform.push("t")))
            await trio.sleep(0.005)

    async with platform.serve(client), trio.open_nursery() as nursery:
        nursery.start_soon(keep_busy)
        await eventually(lambda: len(acked) > 5)
        before = len(acked)
        assert await rows("sqlite:///bot.db", "backup", "copy.db") == [
            {"inbox": "bot.db", "file": "copy.db", "key": None}
        ]
        nursery.cancel_scope.cancel()
    assert [name for name in os.listdir() if not name.startswith("bot.db")] == ["copy.db"]
    assert os.stat("copy.db").st_mode & 0o777 == 0o600
    with closing(sqlite3.connect("copy.db")) as copy:
        ((stored,),) = copy.execute("SELECT count(*) FROM events")
    async with platform.serve(client, inbox="sqlite:///copy.db"):
        pass
    assert await client.state.get("count") == stored >= before


async def test_a_backup_upgrades_nothing_and_replaces_nothing():
    with closing(sqlite3.connect("old.db")) as old:
        old.executescript((ROOT / "tests/data/inbox-format-2.sql").read_text("utf-8"))
    await trio.Path("old.db-key").write_text("a key")
    assert "copy.db-key" in await text("sqlite:///old.db", "backup", "copy.db")
    assert await trio.Path("copy.db-key").read_text() == "a key"
    for name in ("old.db", "copy.db"):
        with closing(sqlite3.connect(name)) as db:
            assert db.execute("PRAGMA user_version").fetchall() == [(2,)]
    for inbox, target, expected, words in (
        ("sqlite:///old.db", "copy.db", 2, "replaces nothing"),
        ("sqlite:///old.db", Path("none/copy.db"), 1, "its folder exists"),
        ("sqlite:///none.db", "new.db", 1, "no inbox at none.db"),
        ("redis://127.0.0.1:9/0", "new.db", 2, "--rdb"),
    ):
        status, _, err = await run_cli("inbox", "backup", target, "--inbox", inbox)
        assert (status, words in err) == (expected, True)
