"""Envelopes, registration, acks and duplicates."""

import contextvars
import functools
import json
import logging
from datetime import datetime, timedelta, timezone

import pytest
import trio
from support import (
    CLICK,
    MESSAGE,
    both_sources,
    codes,
    data_frame,
    envelope,
    link_only,
    message_body,
    on_both,
    outcomes,
    recorder,
)

import lark_trio
from lark_trio import Limits, Timing

pytestmark = both_sources


@pytest.fixture
def client(platform):
    return platform.client()


@pytest.fixture
def offline():
    return lark_trio.Client("cli_a", "secret", domain="http://127.0.0.1:9")


@pytest.mark.parametrize(("event_type", "schema"), [("a.b_v1", 2), ("p2p_chat", 1), (CLICK, 2)])
@on_both
async def test_an_event_reaches_its_handler(platform, client, event_type, schema):
    seen = recorder(client, event_type)
    async with platform.serve(client):
        delivery = await platform.push(event_type, {"n": "一"}, schema=schema)
        assert await codes(delivery) == [200]
    (event,) = seen
    assert (event.type, event.id, event.raw) == (event_type, delivery.event_id, delivery.payload)
    assert event.data["n"] == "一"
    assert abs(datetime.now(timezone.utc) - event.created_at) < timedelta(seconds=30)


@on_both
async def test_the_first_match_runs_and_the_catch_all_gets_the_rest(platform, client):
    rest = recorder(client, "*")
    big = []

    @client.on("a", lambda event: event.data["n"] > 9)
    async def first(event):
        big.append(event.data["n"])

    small = recorder(client, "a")
    async with platform.serve(client):
        await outcomes(
            *[await platform.push(t, {"n": n}) for t, n in [("a", 10), ("a", 1), ("b", 2)]]
        )
    assert (big, [e.data["n"] for e in small], [e.type for e in rest]) == ([10], [1], ["b"])


def test_mistakes_in_registering_are_refused_with_the_fix(offline):
    async def handler(event): ...

    async def no_argument(): ...

    async def generator(event):
        yield

    for fn in (lambda event: None, generator, no_argument):
        with pytest.raises(TypeError, match="async def"):
            offline.on("a")(fn)
    with pytest.raises(TypeError, match=r'@client.on\("im.message'):
        offline.on(handler)
    with pytest.raises(TypeError, match="parentheses"):
        offline.on_message(handler)
    with pytest.raises(TypeError, match="call it"):
        offline.on_message(lark_trio.filters.command)
    with pytest.raises(TypeError, match="not a filter"):
        offline.on_message("hello")
    for wrong in ("p2.im.message.receive_v1", "im_message_receive_v1", "IM.message.receive_v1 "):
        with pytest.raises(ValueError, match=f"write '{MESSAGE}'"):
            offline.on(wrong)
    for wrong in ("im.*", "", "card.action.trigger_v1"):
        with pytest.raises(ValueError, match="use"):
            offline.on(wrong)
    for kind in (MESSAGE, "*"):
        assert offline.on(kind)(handler) is handler
        with pytest.raises(ValueError, match="can never run"):
            offline.on(kind)(functools.partial(handler))
    with pytest.raises(ValueError, match="can never run"):
        offline.on_message(lark_trio.filters.direct)(handler)


def test_a_near_miss_gets_a_suggestion(offline, caplog):
    offline.on("im.message.recieve_v1")
    assert f"did you mean '{MESSAGE}'" in caplog.text


@on_both
async def test_in_memory_a_failure_is_answered_500_logged_and_retried_here(platform, caplog):
    client, runs = platform.client(inbox="memory", timing=Timing(retry_delay=0.2)), []

    @client.on("a")
    async def fail_once(event):
        runs.append(event.attempt)
        if len(runs) == 1:
            raise KeyError("boom")

    async with platform.serve(client):
        delivery = await platform.push("a")
        assert await codes(delivery) == [500]
        assert await codes(await delivery.redeliver()) == [200]
        assert await delivery.handled() == "handled"
        assert await codes(await delivery.redeliver()) == [200]
    assert runs == [1, 2]
    assert client.stats.events["a", "duplicate"] == 2
    (record,) = [r for r in caplog.records if r.levelno == logging.ERROR]
    assert delivery.event_id in record.getMessage()
    assert record.exc_info[0] is KeyError


@on_both
async def test_an_unhandled_type_is_acked_and_logged_once(platform, client, caplog):
    async with platform.serve(client):
        assert await codes(*[await platform.push(t) for t in "aab"]) == [200] * 3
    assert caplog.text.count("@client.on('a')") == caplog.text.count("@client.on('b')") == 1


async def test_slow_and_queued_events_are_acked_at_the_deadline_and_go_on(clock, platform, source):
    client, done = platform.client(limits=Limits(concurrency=1)), []

    @client.on("a")
    async def slow(event):
        await trio.sleep(60)
        done.append(event.id)

    async with platform.serve(client):
        deliveries = [await platform.push("a"), await platform.push("a")]
        for delivery in deliveries:
            ack = await delivery.ack()
            assert (ack.code, done) == (200, [])
            assert 2.5 <= ack.seconds < 2.6
        await trio.sleep(120)
        assert done == [delivery.event_id for delivery in deliveries]
        if source == "link":
            assert len(platform.links[0].acks) == 2


@pytest.mark.parametrize("card_frame", [False, True])
async def test_callback_results(clock, platform, client, card_frame, source):
    after_answer = []

    @client.on(CLICK)
    async def click(event):
        case = event.data["case"]
        if case == "early":
            after_answer.append(await event.answer({"toast": "早"}))
            await trio.sleep(1)
            after_answer.append(await event.answer({"toast": "again"}))
        if case == "slow":
            await trio.sleep(5)
        return {"toast": {"toast": "hi"}, "none": None, "bad": {"x": object()}}.get(case, {"a": 1})

    async with platform.serve(client):
        acks = {}
        for case in ("toast", "none", "early", "slow", "bad"):
            delivery = await platform.push(CLICK, {"case": case}, card_frame=card_frame)
            acks[case] = await delivery.ack()
    assert {case: (ack.code, ack.result) for case, ack in acks.items()} == {
        "toast": (200, {"toast": "hi"}),
        "none": (200, {}),
        "early": (200, {"toast": "早"}),
        "slow": (200, {}),
        "bad": (500, None),
    }
    assert acks["early"].seconds < 0.5
    assert after_answer == [True, False]
    if source == "link":
        assert len(platform.links[0].acks) == 5


@link_only
@on_both
async def test_a_card_frame_with_no_envelope_is_a_card_action(platform, client):
    seen = recorder(client, CLICK)
    payload = {"open_id": "ou_a", "open_message_id": "om_1", "action": {"value": {"a": 1}}}
    async with platform.serve(client):
        link = await platform.connected()
        await link.send(data_frame(json.dumps(payload).encode(), kind="card"))
        assert (await platform.until(lambda: link.acks))[0].result == {}
    assert (seen[0].value, seen[0].operator.open_id, seen[0].message_id) == (
        {"a": 1},
        "ou_a",
        "om_1",
    )


@on_both
async def test_the_same_message_under_a_new_event_id_runs_once(platform, client):
    seen = recorder(client)
    async with platform.serve(client):
        for message_id in ("om_1", "om_1", "om_2"):
            sent = await platform.push(MESSAGE, message_body(message_id))
            assert await codes(sent) == [200]
            await sent.handled()
    assert [event.message_id for event in seen] == ["om_1", "om_2"]


@on_both
async def test_events_with_no_id_are_never_taken_for_duplicates(platform, client):
    seen = recorder(client)
    async with platform.serve(client):
        await codes(await platform.push_raw(envelope("")), await platform.push_raw(envelope("")))
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("seconds", "fails", "expected"),
    [(2, False, [200, 200]), (2, True, [500, 500]), (3, True, [200, 500]), (9, True, [200, 200])],
)
async def test_a_copy_shares_the_outcome_within_its_own_deadline(
    clock, platform, client, seconds, fails, expected
):
    runs = []

    @client.on("a")
    async def handler(event):
        runs.append(event.id)
        await trio.sleep(seconds)
        assert not fails or len(runs) > 1

    async with platform.serve(client):
        first = await platform.push("a")
        await trio.sleep(1)
        copy = await first.redeliver()
        assert await codes(first, copy) == expected
        assert (await copy.ack()).seconds == pytest.approx(min(seconds - 1, 2.5), abs=0.1)
        assert len(runs) == 1


@link_only
async def test_the_table_of_ids_is_bounded_in_count_and_in_time(clock, platform):
    client = platform.client(limits=Limits(dedupe_ids=2), timing=Timing(dedupe_window=100))
    seen = recorder(client)
    async with platform.serve(client):
        for event_id in "abacba":
            await codes(await platform.push("t", event_id=event_id))
        assert [event.id for event in seen] == list("abca")
        for wait in (99, 2):
            await trio.sleep(wait)
            await codes(await platform.push("t", event_id="a"))
        assert [event.id for event in seen] == list("abcaa")
    assert (Limits().dedupe_ids, Timing().dedupe_window) == (100_000, 8 * 3600)


async def test_one_handlers_context_variables_do_not_reach_the_next(platform):
    client, found = platform.client(limits=Limits(concurrency=1)), []
    user = contextvars.ContextVar("user")
    user.set("the app's")

    @client.on("a")
    async def handler(event):
        found.append(user.get())
        user.set(event.id)

    async with platform.serve(client):
        await outcomes(*[await platform.push("a") for _ in range(5)])
    assert found == ["the app's"] * 5
