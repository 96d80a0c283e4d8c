import gc
import tracemalloc

import anyio
import pytest
import trio
from support import MESSAGE, codes, data_frame, envelope, message_body, on_both, outcomes, recorder

from lark_trio import Limits, Timing


@pytest.mark.parametrize(
    ("inbox", "count"), [("memory", 20_000), ("sqlite", 2000), ("redis", 2000)], indirect=["inbox"]
)
async def test_a_burst_in_one_chat_sheds_none(platform, inbox, count):
    client, handled = platform.client(inbox=inbox, timing=Timing(grace_period=60)), []

    @client.on_message()
    async def handler(message):
        handled.append(int(message.text))

    async with platform.serve(client):
        link = await platform.connected()
        for n in range(count):
            payload = envelope(f"e{n}", message_body(f"om_{n}", str(n)), MESSAGE)
            await link.send(data_frame(payload, f"m{n}"))
        await platform.until(lambda: len(link.acks) == count, timeout=60)
    assert {ack.code for ack in link.acks} == {200}
    assert handled == list(range(count))


@pytest.mark.parametrize("inbox", ["sqlite"], indirect=True)
async def test_a_burst_is_acknowledged_before_it_is_handled(mock_clock, platform, inbox):
    client, handled = platform.client(inbox=inbox), trio.Semaphore(0)

    @client.on("tick")
    async def handler(event):
        handled.release()

    async with platform.serve(client):
        deliveries = [await platform.push("tick") for _ in range(1000)]
        assert set(await codes(*deliveries)) == {200}
        assert handled.value < 500  # the clock stands still, so the burst has not ended
        mock_clock.rate = 1
        await platform.until(lambda: handled.value == 1000)


@on_both
async def test_hundreds_of_handlers_wait_at_once_and_delay_nothing(platform):
    client, release = platform.client(), anyio.Event()
    quick = recorder(client, "quick")

    @client.on("slow")
    async def slow(event):
        await release.wait()

    async with platform.serve(client):
        for _ in range(900):
            await platform.push("slow")
        await outcomes(await platform.push("quick"))
        assert (len(quick), client.stats.running, client.stats.queued) == (1, 900, 0)
        release.set()


@pytest.mark.parametrize(
    ("limits", "accepted"),
    [(Limits(concurrency=2, queue_events=3), 5), (Limits(concurrency=2, queue_bytes=4500), 4)],
)
async def test_overload_is_answered_500_and_the_redelivery_runs(clock, platform, limits, accepted):
    client, release, done = platform.client(limits=limits), trio.Event(), []

    @client.on("a")
    async def handler(event):
        await release.wait()
        done.append(event.id)

    async with platform.serve(client):
        deliveries = [await platform.push("a", {"pad": "x" * 900}) for _ in range(8)]
        assert await codes(*deliveries) == [200] * accepted + [500] * (8 - accepted)
        assert client.stats.running == 2
        release.set()
        await trio.sleep(1)
        for delivery in deliveries[accepted:]:
            assert await codes(await delivery.redeliver()) == [200]
    assert sorted(done) == [delivery.event_id for delivery in deliveries]


async def test_memory_stays_flat_under_overload(platform):
    client = platform.client(
        limits=Limits(concurrency=1, queue_events=10), timing=Timing(grace_period=0)
    )

    @client.on("t")
    async def hang(event):
        await trio.sleep_forever()

    async def flood(start):
        for n in range(start, start + 1500):
            await link.send(data_frame(envelope(f"e{n}", {"pad": "x" * 5000})))
        await codes(await platform.push("other"))
        link.acks.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async with platform.serve(client):
        link = await platform.connected()
        tracemalloc.start()
        try:
            before, after = await flood(0), await flood(2000)
        finally:
            tracemalloc.stop()
    assert after - before < 200_000  # of the 7.5 MB that came
    assert client.stats.events["t", "refused"] == 3000 - 11


async def test_a_hung_handler_is_cancelled_and_not_run_again(clock, platform, caplog):
    client, errors, runs = platform.client(timing=Timing(handler_timeout=60)), [], []

    @client.on("a")
    async def hang(event):
        runs.append(trio.current_time())
        await trio.sleep(1000 if len(runs) == 1 else 0)

    @client.on_error
    async def note(event, error):
        errors.append((type(error), trio.current_time() - runs[0]))

    async with platform.serve(client):
        delivery = await platform.push("a")
        await trio.sleep(61)
        assert errors == [(TimeoutError, pytest.approx(60, abs=0.1))]
        assert await delivery.handled() == "dead"
    assert len(runs) == 1
    assert "Timing.handler_timeout (60 s)" in caplog.text
    assert Timing().handler_timeout == 15 * 60
