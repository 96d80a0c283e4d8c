"""Timers and schedules."""

import math
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
import trio
from replicas import make, serving
from support import (
    codes,
    durable_inboxes,
    eventually,
    every_inbox,
    on_both,
    outcomes,
    run_cli,
    texts,
)

import lark_trio
from lark_trio import Limits, filters

SHANGHAI = ZoneInfo("Asia/Shanghai")
DAY = 86400


def timers(client, name="t"):
    seen = []

    @client.on_timer(name)
    async def note(timer):
        seen.append(timer)

    return seen


def ticks(client, cron="0 9 * * *", seen=None):
    seen = [] if seen is None else seen

    @client.on_schedule(cron, timezone="Asia/Shanghai")
    async def note(timer):
        seen.append(timer.due.astimezone(SHANGHAI))

    return seen


async def settled(*clients):
    await eventually(lambda: not any(c.stats.queued or c.stats.running for c in clients))


async def go_to(platform, weekday, hour):
    """Put the clock forward to that hour in Shanghai, and return it."""
    now = datetime.now(SHANGHAI)
    days = 7 + (weekday - now.weekday()) % 7
    then = (now + timedelta(days=days)).replace(hour=hour, minute=0, second=0, microsecond=0)
    await platform.advance(then - now)
    return then


@every_inbox
@on_both
async def test_a_timer_runs_when_due_unless_replaced_or_cancelled(platform, inbox):
    client = make(platform, inbox)
    seen = timers(client)
    async with platform.serve(client):
        at = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(hours=3)
        assert await client.schedule("t", {"n": 1}, after=3600, key=7) == "7"
        await client.schedule("t", [2], at=at, key="7")
        cancelled = await client.schedule("t", "no", after=timedelta(hours=1))
        await client.schedule("t", after=7000)
        assert [await client.unschedule("t", key=cancelled) for _ in range(2)] == [True, False]
        await platform.advance(2 * 3600)
        await settled(client)
        assert [timer.data for timer in seen] == [{}]
        for _ in range(2):
            await platform.advance(3600)
        assert await client.unschedule("t", key=7) is False
    assert [(t.name, t.key, t.data, t.due) for t in seen[1:]] == [("t", "7", [2], at)]
    assert client.stats.events == {("timer:t", "handled"): 2}
    assert client.status.last_event is None


@every_inbox
@on_both
async def test_a_timer_needs_no_help_to_fall_due(platform, inbox):
    client = make(platform, inbox)
    seen = timers(client)
    async with platform.serve(client):
        await client.schedule("t", after=3600)
        await client.schedule("t", "soon", after=0.05)
        await client.schedule("t", "past", at=datetime(2001, 1, 1, tzinfo=SHANGHAI))
        await eventually(lambda: len(seen) == 2)
    assert sorted(timer.data for timer in seen) == ["past", "soon"]


async def test_the_mock_clock_reaches_a_timer(platform, clock):
    client, fired = platform.client(), trio.Event()

    @client.on_timer("t")
    async def note(timer):
        fired.set()

    async with platform.serve(client):
        began = trio.current_time()
        await client.schedule("t", after=200)
        await fired.wait()
        assert 199.9 < trio.current_time() - began < 201


@every_inbox
@on_both
async def test_a_routers_handler_sets_a_timer_that_has_its_chat_and_state(platform, inbox):
    router, client, passed = lark_trio.Router(), make(platform, inbox), []

    @router.middleware
    async def note(event, call_next):
        passed.append(type(event))
        return await call_next()

    @router.on_message()
    async def later(message):
        await message.state.set("what", message.text)
        await message.schedule("remind", after=60)
        assert len(passed) > 1, "the first run fails, and the second replaces its timer"

    @router.on_timer("remind")
    async def remind(timer):
        await timer.reply(await timer.state.get("what"))

    client.include(router)
    async with platform.serve(client):
        chat = platform.chat()
        if await codes(delivery := await chat.say("tea")) == [500]:
            await outcomes(await delivery.redeliver())
        await settled(client)
        await platform.advance(61)
        assert await texts(chat, 1) == ["tea"]
    assert passed == [lark_trio.Message, lark_trio.Message, lark_trio.Timer]


@every_inbox
@on_both
async def test_a_failing_timer_is_retried_and_then_dead(platform, inbox, caplog):
    client, runs, errors = make(platform, inbox, Limits(attempts=3)), [], []

    @client.on_timer("t")
    async def fail(timer):
        runs.append(timer.data)
        if timer.data == "hopeless":
            raise lark_trio.DoNotRetry
        assert timer.data == "twice" and runs.count("twice") == 2  # noqa: PT018

    @client.on_error
    async def note(event, error):
        errors.append(event.data)

    async with platform.serve(client):
        for data in ("always", "twice", "hopeless"):
            await client.schedule("t", data, after=0)
        await eventually(lambda: len(runs) == 6)
        await settled(client)
    assert sorted(errors) == ["always", "hopeless"]
    assert client.stats.events["timer:t", "dead"] == 2
    if inbox != "memory" and trio.lowlevel.in_trio_run():
        assert (await run_cli("inbox", "list", "--inbox", inbox))[1].count("\ttimer:t\t") == 2


@every_inbox
async def test_many_timers_pass_through_a_small_queue(platform, inbox):
    client = make(platform, inbox, Limits(queue_events=150, concurrency=10))
    seen = timers(client)
    async with platform.serve(client):
        for n in range(450):
            await client.schedule("t", n, after=100)
        await platform.advance(101)
        await eventually(lambda: len(seen) >= 450, timeout=60)
    assert sorted(timer.data for timer in seen) == list(range(450))


@durable_inboxes
@on_both
async def test_a_timer_survives_a_restart(platform, inbox):
    async with platform.serve(first := make(platform, inbox)):
        await first.schedule("t", "kept", after=3600)
    await make(platform, inbox).schedule("t", "from a script", after=60)
    await platform.advance(DAY)
    seen = timers(second := make(platform, inbox))
    async with platform.serve(second):
        await eventually(lambda: len(seen) == 2)
    assert sorted(timer.data for timer in seen) == ["from a script", "kept"]


async def test_timers_and_ticks_run_on_one_replica(platform, redis_server):
    clients, ticked = [make(platform, redis_server.url) for _ in range(3)], []
    seen = [timers(client) for client in clients]
    for client in clients:
        ticks(client, "* * * * * *", ticked)
    async with serving(platform, *clients):
        for n in range(100):
            await clients[n % 3].schedule("t", n, after=0.5)
        await eventually(lambda: sum(map(len, seen)) >= 100 and len(ticked) >= 2)
        await settled(*clients)
    assert sorted(timer.data for each in seen for timer in each) == list(range(100))
    assert len(ticked) == len(set(ticked))


@durable_inboxes
async def test_a_timer_that_nothing_handles_waits_for_a_handler(platform, inbox, caplog):
    async with platform.serve(old := make(platform, inbox)):
        await old.schedule("t", after=0)
        await platform.advance(4)
    assert "add @client.on_timer('t')" in caplog.text
    seen = timers(new := make(platform, inbox))
    async with platform.serve(new):
        await platform.advance(11)
    assert len(seen) == 1


async def test_a_routers_filter_that_drops_a_timer_is_reported(platform, caplog):
    client, router = platform.client(), lark_trio.Router(filters.group)
    seen = timers(router)
    client.include(router)
    async with platform.serve(client):
        await client.schedule("t", after=1)
        await platform.advance(2)
    assert (seen, "A router's filters count" in caplog.text) == ([], True)


async def test_state_and_timers_stay_in_their_tenant(platform):
    client, seen = platform.client(store_app=True), []

    @client.on("t")
    async def set_both(event):
        await event.app_state.update("n", lambda n: n + 1, 0)
        await event.schedule("t", after=60, key="same")

    @client.on_timer("t")
    async def note(timer):
        seen.append((timer.tenant_key, await timer.app_state.get("n")))

    async with platform.serve(client, webhook=True):
        for tenant in ("t1", "t2", "t2"):
            await outcomes(await platform.push("t", tenant=tenant))
        await platform.advance(61)
    assert (sorted(seen), await client.state.get("n")) == ([("t1", 1), ("t2", 2)], None)


# Schedules


@every_inbox
@on_both
async def test_a_schedule_ticks_in_its_time_zone(platform, inbox):
    friday = await go_to(platform, 4, hour=8)
    seen = ticks(client := make(platform, inbox), "0 9 * * 1-5")
    async with platform.serve(client):
        await platform.advance(0)
        for _ in range(15):
            await platform.advance(6 * 3600)
            await settled(client)
    assert seen == [friday + timedelta(days=days, hours=1) for days in (0, 3)]


@durable_inboxes
async def test_ticks_missed_while_down_run_once(platform, inbox):
    monday, seen = await go_to(platform, 0, hour=10), []
    for days_down in (0, 5, 0):
        await platform.advance(days_down * DAY)
        ticks(client := make(platform, inbox), seen=seen)
        async with platform.serve(client):
            await platform.advance(1)
    assert seen == [monday + timedelta(hours=23)]


async def test_one_handler_can_have_several_schedules(platform):
    await go_to(platform, 0, hour=8)
    client, router, seen = platform.client(), lark_trio.Router(), []

    @router.on_schedule("0 9 * * *", timezone=SHANGHAI, name="morning")
    @router.on_schedule("　０ 18  * * MON ", timezone=" Asia/Shanghai")
    @router.on_schedule("@daily", timezone=timezone(timedelta(hours=8)))
    async def note(timer):
        seen.append((timer.due.astimezone(SHANGHAI).hour, timer.name))
        with pytest.raises(ValueError, match=r"timer.api.send"):
            await timer.reply("to whom?")

    client.include(router)
    async with platform.serve(client):
        await platform.advance(0)
        await platform.advance(20 * 3600)
    assert sorted(seen)[1:] == [(9, "morning"), (18, "test_timers.note 0 18 * * MON Asia/Shanghai")]
    assert sorted(client.stats.events.values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("cron", "zone", "said"),
    [
        ("0 9 * *", "UTC", "no cron expression"),
        ("0 25 * * *", "UTC", "Bad hour"),
        ("0 0 9 ? * MON", "UTC", "no cron expression"),
        ("0 9 30 2 *", "UTC", "no cron expression"),
        ("0 9 * * *", "asia/shanghai", "write 'Asia/Shanghai'"),
        ("0 9 * * *", "New York", "write 'America/New_York'"),
        ("0 9 * * *", "Asia/Beijing", 'such as "Asia/Shanghai"'),
        ("0 9 * * *", "../x", "no time zone"),
        ("0 9 * * *", 8, "str or a tzinfo"),
    ],
)
def test_a_bad_schedule_is_refused_at_once(cron, zone, said):
    with pytest.raises((TypeError, ValueError), match=said):
        lark_trio.Router().on_schedule(cron, timezone=zone)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "one of after= and at="),
        ({"after": 1, "at": datetime.now(SHANGHAI)}, "one of after= and at="),
        ({"at": datetime(2030, 1, 1)}, "any time zone"),
        ({"at": 1900000000}, "use after="),
        ({"after": "1h"}, "seconds or a timedelta"),
        ({"after": math.nan}, "not nan"),
        ({"after": math.inf}, "100 years"),
        ({"after": 1, "data": {"at": datetime.now()}}, "not JSON"),
        ({"after": 1, "data": "x" * 70_000}, "65,536"),
        ({"after": 1, "name": "a\nb"}, "one line"),
    ],
)
async def test_a_bad_timer_is_refused(platform, options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        await platform.client().schedule(**{"name": "t"} | options)


@pytest.mark.parametrize("data", [None, "tea", {"chat_id": "oc_other"}])
async def test_a_chat_filter_goes_by_the_chat_that_set_the_timer(platform, data):
    client, chat = platform.client(), platform.chat()
    here, elsewhere = (lark_trio.Router(filters.chat(id)) for id in (chat.id, "oc_other"))
    strays, seen = timers(elsewhere), timers(here)
    client.include(elsewhere)
    client.include(here)

    @client.on_message()
    async def later(message):
        await message.schedule("t", data, after=60)

    async with platform.serve(client, raise_errors=True):
        await outcomes(await chat.say("hi"))
        await client.schedule("t", data, after=60)
        await platform.advance(60)
        await settled(client)
    assert ([timer.chat_id for timer in seen], strays) == ([chat.id], [])
