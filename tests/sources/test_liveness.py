"""At default settings, on a mock clock, over real sockets."""

import pytest
import trio
from support import CLICK, codes, recorder

from lark_trio import Timing


async def time_until(client, state):
    start = trio.current_time()
    status = await client.wait_for(state)
    return trio.current_time() - start, str(status.last_error)


@pytest.mark.parametrize("idle", [0.1, 11.9, 12.1, 119.9])
async def test_a_black_hole_is_noticed_within_20_s(clock, platform, idle):
    async with platform.serve(platform.client()) as client:
        await trio.sleep(idle)
        platform.black_hole()
        seconds, error = await time_until(client, "waiting")
        assert seconds < 20
        assert "nothing came" in error
        assert (await time_until(client, "connected"))[0] < 1


async def test_a_gateway_that_only_answers_websocket_pings_is_dropped(clock, platform):
    platform.delay_pongs(None)
    async with platform.serve(platform.client()) as client:
        seconds, error = await time_until(client, "waiting")
        assert 20 < seconds < 30
        assert "ping unanswered" in error


async def test_a_link_that_delivers_outlives_missing_pongs_until_it_stops(clock, platform):
    platform.delay_pongs(None)
    async with platform.serve(platform.client()) as client:
        for _ in range(10):
            assert await codes(await platform.push("t")) == [200]
            await trio.sleep(20)
        assert len(platform.links) == 1
        seconds, error = await time_until(client, "waiting")
        assert seconds < 50
        assert "ping unanswered" in error


async def test_the_wait_for_a_websocket_pong_can_be_longer(clock, platform):
    async with platform.serve(platform.client(timing=Timing(pong_timeout=40))) as client:
        await trio.sleep(1)
        platform.black_hole()
        seconds, error = await time_until(client, "waiting")
        assert seconds == pytest.approx(51, abs=1)
        assert "for 52 s" in error


async def test_the_receive_timeout_is_the_outer_bound_with_two_pings_in_it(clock, platform):
    platform.delay_pongs(None)
    async with platform.serve(platform.client(timing=Timing(receive_timeout=8))) as client:
        seconds, error = await time_until(client, "waiting")
        assert seconds == pytest.approx(8, abs=0.3)
        assert "no frame" in error
        assert len(platform.links[0].pings) >= 2


@pytest.mark.parametrize("pong_delay", [0, 5])
async def test_an_idle_link_is_kept_even_with_late_pongs(clock, platform, pong_delay):
    platform.delay_pongs(pong_delay)
    async with platform.serve(platform.client()) as client:
        await trio.sleep(610)
        assert (len(platform.links), len(platform.links[0].pings)) == (1, 6)
        assert client.status.last_pong is not None


@pytest.mark.parametrize("before", [0, 1, 12, 30])
async def test_our_own_stall_is_not_held_against_the_gateway(clock, platform, before):
    platform.delay_pongs(5)
    async with platform.serve(platform.client()) as client:
        await trio.sleep(before)
        clock.jump(1000)
        await trio.sleep(60)
        assert await codes(await platform.push("t")) == [200]
        assert (len(platform.links), client.status.last_error) == (1, None)


@pytest.mark.parametrize(("own", "pings"), [(None, 11), (50, 3)])
async def test_a_new_config_counts_at_once_unless_the_caller_chose(clock, platform, own, pings):
    async with platform.serve(platform.client(timing=Timing(ping_interval=own))):
        await trio.sleep(1)
        platform.client_config["PingInterval"] = 10
        await platform.links[0].pong(platform.client_config)
        await trio.sleep(104)
        assert len(platform.links[0].pings) == pings


async def test_a_blocked_write_has_a_deadline(clock, platform):
    client = platform.client()

    @client.on(CLICK)
    async def large(event):
        return {"pad": "x" * 30_000_000}

    async def keep_talking():
        while True:
            await trio.sleep(5)
            await link.pong()

    async with platform.serve(client), trio.open_nursery() as nursery:
        link = await platform.connected()
        await platform.until(lambda: link.pings)
        link.stop_reading()
        await platform.push(CLICK)
        nursery.start_soon(keep_talking)
        seconds, _ = await time_until(client, "waiting")
        assert seconds < 30
        nursery.cancel_scope.cancel()


async def test_a_slow_handler_delays_no_heartbeat_and_outlives_the_link(clock, platform):
    client, done = platform.client(), []
    recorder(client)

    @client.on("slow")
    async def slow(event):
        await trio.sleep(300)
        done.append(event.id)

    async with platform.serve(client):
        delivery = await platform.push("slow")
        await trio.sleep(250)
        assert len(platform.links[0].pings) == 3
        await platform.drop()
        assert await codes(await delivery.redeliver()) == [200]
        await trio.sleep(400)
    assert done == [delivery.event_id]
