"""What a bot remembers."""

import datetime
import functools
import math

import anyio
import pytest
import trio
from support import (
    durable_inboxes,
    eventually,
    every_inbox,
    on_both,
    outcomes,
    recorder,
    texts,
)

import lark_trio
from lark_trio import Limits

VALUES = [None, True, 0, -1.5, 10**30, "", "你好\0\n🙂", [], {"a": [1, {"b": None}]}]


@every_inbox
@on_both
async def test_values_read_back_as_they_were(platform, inbox):
    state = (client := platform.client(inbox=inbox)).state
    async with platform.serve(client):
        for n, value in enumerate(VALUES):
            await state.set(n, value)
        assert [await state.get(str(n), "none") for n in range(len(VALUES))] == VALUES
        (await state.get(7)).append("a copy")
        assert await state.get(7) == []
        assert [await state.delete(0), await state.delete(0)] == [True, False]
        assert (await state.get(0), await state.get(0, "none")) == (None, "none")


@every_inbox
@on_both
async def test_each_user_chat_and_app_has_its_own(platform, inbox):
    client = platform.client(inbox=inbox)

    @client.on_message()
    async def count(message):
        maps = message.state, message.chat_state, message.app_state
        await message.reply(str([await each.update("n", lambda n: n + 1, 0) for each in maps]))

    async with platform.serve(client):
        group, direct = platform.chat(group=True), platform.chat()
        said = []
        for chat in (group, group, group.as_user("Bob"), direct):
            await chat.say("hi")
            said += await texts(chat, 1)
        assert said == ["[1, 1, 1]", "[2, 2, 2]", "[1, 3, 3]", "[1, 1, 4]"]
        assert await client.state.get("n") == 4
        assert await platform.client(inbox=inbox, app_id="cli_other").state.get("n") is None


async def test_other_events_have_the_state_that_they_name(platform):
    client = platform.client()
    seen = recorder(client)
    async with platform.serve(client):
        chat = platform.chat()
        ann = {"open_id": chat.open_id}
        await outcomes(await chat.say("hi"))
        added = {"chat_id": chat.id, "operator_id": ann}
        await outcomes(await platform.push("im.chat.member.bot.added_v1", added))
        await outcomes(
            await platform.push("application.bot.menu_v6", {"operator": {"operator_id": ann}})
        )
    message, joined, menu = seen
    await message.state.set("k", 1)
    assert await joined.state.get("k") == 1
    for name in ("state", "chat_state"):
        with pytest.raises(ValueError, match="use app_state"):
            await getattr(menu, name).get("k")


@every_inbox
async def test_a_value_expires_and_an_update_keeps_its_expiry(platform, inbox):
    state = (client := platform.client(inbox=inbox)).state
    async with platform.serve(client):
        await state.set("short", 1, ttl=100)
        await state.set("renewed", 1, ttl=100)
        await state.set("freed", 1, ttl=datetime.timedelta(seconds=100))
        await platform.advance(50)
        assert await state.update("short", lambda n: n + 1) == 2
        await state.update("renewed", lambda n: n + 1, ttl=1000)
        await state.set("freed", 3)
        await platform.advance(51)
        assert [await state.get(key) for key in ("short", "renewed", "freed")] == [None, 2, 3]
        assert await state.delete("short") is False
        assert await state.update("short", lambda n: n + 1, default=10) == 11
        await platform.advance(10**6)
        assert [await state.get(key) for key in ("short", "renewed", "freed")] == [11, None, 3]


@every_inbox
@on_both
async def test_updates_are_atomic(platform, inbox):
    count = 3 if inbox.startswith("redis") else 1
    clients = [platform.client(inbox=inbox) for _ in range(count)]

    async def append(client, n):
        async def slowly(items):
            await anyio.sleep(0.001)
            items.append(n)
            return items

        await client.state.update("list", slowly, default=empty)

    empty = []
    async with anyio.create_task_group() as serving:
        for client in clients:
            serving.start_soon(client.serve)
            await client.wait_for("connected")
        async with anyio.create_task_group() as tasks:
            for n in range(60):
                tasks.start_soon(append, clients[n % count], n)
        assert (sorted(await clients[0].state.get("list")), empty) == (list(range(60)), [])
        with pytest.raises(ZeroDivisionError):
            await clients[0].state.update("list", lambda items: 1 / 0)
        with pytest.raises(TypeError, match="return the new value"):
            await clients[0].state.update("list", lambda items: items.append(1))
        assert len(await clients[0].state.update("list", lambda items: items)) == 60
        for client in clients:
            client.stop()


@durable_inboxes
@on_both
async def test_state_outlives_the_client_and_needs_no_serve(platform, inbox):
    await platform.client(inbox=inbox).state.set("before", 1)
    client, seen = platform.client(inbox=inbox), []

    @client.lifespan
    async def hook(client):
        seen.append(await client.state.get("before"))
        yield
        await client.state.set("after", 3)

    async with platform.serve(client):
        await platform.client(inbox=inbox).state.set("beside", 2)
        seen.append(await client.state.get("beside"))
    assert [*seen, await platform.client(inbox=inbox).state.get("after")] == [1, 2, 3]


@every_inbox
async def test_a_full_shelf_refuses_and_loses_nothing(platform, inbox):
    state = (client := platform.client(inbox=inbox, limits=Limits(state_bytes=50_000))).state
    async with platform.serve(client):
        await state.set("big", "x" * 20_000)
        for n in range(450):  # more than one call sweeps away
            await state.set(n, "x" * 30, ttl=60)
        for refused in (state.set("new", "x" * 20_000), state.set("big", "x" * 40_000)):
            with pytest.raises(lark_trio.InboxError, match=r"Limits.state_bytes \(50,000\)"):
                await refused
        with pytest.raises(lark_trio.InboxError, match="state_bytes"):
            await client.schedule("t", "x" * 20_000, after=5)
        assert (len(await state.get("big")), await state.get(0)) == (20_000, "x" * 30)
        await platform.advance(61)
        await state.set("new", "x" * 29_000)
        for _ in range(3):
            await state.set("big", "y" * 20_000)
        await state.delete("big")
        await state.set("other", "x" * 20_000)


def nested(depth):
    return [nested(depth - 1)] if depth else []


circular = []
circular += [circular, circular]


@pytest.mark.parametrize(
    ("key", "value", "ttl", "said"),
    [
        ("k", "x" * 65_535, None, "more than 65,536 bytes"),
        pytest.param(
            "k",
            functools.reduce(lambda v, _: [v, v], range(40), 0),
            None,
            "more than",
            id="shared parts",
        ),
        pytest.param("k", 1, 10**400, "too large", id="huge ttl"),
        ("k", {1: "a"}, None, "keys are str"),
        ("k", [math.nan], None, "no nan"),
        ("k", {"a": datetime.date(2026, 1, 1)}, None, "date is not JSON"),
        ("k", b"x", None, "bytes is not JSON"),
        ("k", {1, 2}, None, "set is not JSON"),
        ("k", nested(70), None, "nested"),
        ("k", circular, None, "holds itself"),
        (None, 1, None, "str or an int"),
        ("k" * 1025, 1, None, "1024 characters"),
        ("k", 1, 0, "above 0"),
        ("k", 1, "60", "number of seconds"),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_what_cannot_be_stored_is_refused(platform, key, value, ttl, said):
    state = platform.client().state
    await state.set("k", "x" * 65_534)
    with pytest.raises((TypeError, ValueError), match=said):
        await state.set(key, value, ttl)
    with pytest.raises((TypeError, ValueError), match=said):
        await state.update(key, lambda old: value, ttl=ttl)
    assert await state.get("k") == "x" * 65_534


async def test_a_call_under_way_survives_the_end_of_the_serve(platform, redis_server):
    client, counts = platform.client(inbox=redis_server.url), []

    async def count():
        while len(counts) < 50:
            counts.append(await client.state.update("n", lambda n: n + 1, 0))

    async with trio.open_nursery() as nursery, platform.serve(client):
        nursery.start_soon(count)
        await eventually(lambda: counts)
    assert counts == list(range(1, 51))


async def test_a_client_that_moves_to_another_platform_starts_afresh(lark_platform):
    platform = lark_platform
    client = lark_trio.Client("cli_a", "secret", domain=platform.domain)
    await client.state.set("set up", 1)
    async with platform.serve(client):
        assert await client.state.get("set up") == 1
    async with lark_trio.testing.Platform() as other, other.serve(client):
        assert await client.state.get("set up") is None
