import functools
import signal
import subprocess
import sys
import threading

import psutil
import pytest
import trio
from support import (
    both_sources,
    codes,
    credentials,
    data_frame,
    envelope,
    eventually,
    outcomes,
    read_all,
    recorder,
    serve_tcp,
    spawned,
)

import lark_trio
from lark_trio import Timing


def sleeper(client):
    done = []

    @client.on("sleep")
    async def sleep(event):
        await trio.sleep(event.data["s"])
        done.append(event.data["s"])

    return done


@both_sources
async def test_stop_drains_refuses_cancels_and_closes(clock, platform, caplog, source):
    client = platform.client(timing=Timing(grace_period=2))
    done = sleeper(client)
    async with platform.serve(client):
        acked = await platform.push("sleep", {"s": 99})
        await acked.ack()
        quick, slow = [await platform.push("sleep", {"s": s}) for s in (1, 50)]
        await trio.sleep(0.1)
        client.stop()
        start = trio.current_time()
        await client.wait_for("stopping")
        late = await platform.push("sleep", {"s": 0})
    assert trio.current_time() - start == pytest.approx(2, abs=0.2)
    assert await codes(quick, slow, late) == [200, 500, 500]
    assert done == [1]
    if source == "link":
        assert await platform.links[0].closed() == 1000
    assert f"the platform sends them again: {[acked.event_id, slow.event_id]}" in caplog.text


async def test_cancelling_skips_the_grace_but_closes_properly(clock, platform):
    client = platform.client()
    sleeper(client)
    async with trio.open_nursery() as nursery:
        await nursery.start(client.serve)
        delivery = await platform.push("sleep", {"s": 5})
        await trio.sleep(1)
        nursery.cancel_scope.cancel()
    assert trio.current_time() < 1.5
    assert (await codes(delivery), await platform.links[0].closed()) == ([500], 1000)


async def test_closing_has_a_deadline(clock, platform):
    async with platform.serve(platform.client()):
        platform.black_hole()
    assert trio.current_time() < 2.5


@pytest.mark.parametrize("state", ["connecting", "waiting"])
async def test_stop_interrupts_and_start_returns_normally(clock, nursery, state):
    async def peer(stream):
        await trio.sleep(1000 if state == "connecting" else 0)

    domain = f"http://127.0.0.1:{await serve_tcp(nursery, peer)}"
    client = lark_trio.Client("a", "s", domain=domain, inbox="memory")

    async def stop_soon():
        await trio.sleep(0.5)
        assert client.status.state == state
        client.stop()

    async with trio.open_nursery() as own:
        own.start_soon(stop_soon)
        await own.start(client.serve)
    assert trio.current_time() < 0.6


@both_sources
async def test_an_early_stop_is_kept_and_a_repeated_one_is_not(platform):
    client = platform.client()
    seen = recorder(client)
    client.stop()
    client.stop()
    await client.serve()
    assert platform.requests == []
    for _ in range(2):
        client.stop()
        async with platform.serve(client):
            assert await codes(await platform.push("t", event_id="same")) == [200]
            with pytest.raises(RuntimeError, match="already serving"):
                await client.serve()
    assert len(seen) == 1


async def test_status_and_its_changes(clock, platform):
    client = platform.client()
    changes = client.status_changes()
    async with platform.serve(client):
        assert (client.status.last_event, client.status.last_error) == (None, None)
        await platform.drop()
        await codes(await platform.push("t"))
    states = [(await anext(changes)).state for _ in range(8)]
    assert " ".join(states) == (
        "stopped connecting connected waiting connecting connected stopping stopped"
    )
    assert client.status.last_event is not None
    assert isinstance(client.status.last_error, lark_trio.NetworkError)


@both_sources
async def test_nothing_is_left_behind(platform):
    def census():
        tasks = trio.lowlevel.current_statistics().tasks_living
        return tasks, psutil.Process().num_fds()

    client, threads = platform.client(inbox="sqlite:///bot.db"), set(threading.enumerate())
    sleeper(client)
    await trio.testing.wait_all_tasks_blocked()
    before = census()
    for _ in range(20):
        async with platform.serve(client):
            await client.api.request("GET", "/bot/v3/info")
            await outcomes(await platform.push("sleep", {"s": 0}, fragments=2))
    await eventually(lambda: all(now <= then for now, then in zip(census(), before, strict=True)))
    # Trio keeps a thread that has run a job for ten idle seconds.
    assert {thread.name.split()[0] for thread in set(threading.enumerate()) - threads} <= {"Trio"}
    assert len(threading.enumerate()) <= len(threads) + 2


async def test_many_clients_in_one_nursery_and_in_threads(platform):
    clients = [platform.client(app_id=f"cli_{n}") for n in range(6)]
    seen = [recorder(client) for client in clients]
    async with trio.open_nursery() as nursery:
        for client in clients[:3]:
            nursery.start_soon(client.serve)
        for client in clients[3:]:
            nursery.start_soon(trio.to_thread.run_sync, trio.run, client.serve)
        await platform.connected(6)
        for stopped in (clients[0], clients[3]):
            await trio.to_thread.run_sync(stopped.stop)
            await stopped.wait_for("stopped")
        for n in (1, 2, 4, 5):
            await outcomes(await platform.push("t", event_id="same", app_id=f"cli_{n}"))
        for client in clients:
            client.stop()
    assert [len(events) for events in seen] == [0, 1, 1, 0, 1, 1]


async def test_handlers_that_fill_the_thread_pool_cannot_stop_a_reconnect(server_tls, client_tls):
    release = threading.Event()
    async with lark_trio.testing.Platform(ssl_context=server_tls) as platform:
        client = platform.client(ssl_context=client_tls)

        @client.on("t")
        async def block(event):
            await trio.to_thread.run_sync(functools.partial(release.wait, 20))

        async with platform.serve(client):
            for _ in range(45):
                await platform.push("t")
            await platform.drop()
            await platform.connected()
            assert client.stats.running == 45
            release.set()


@pytest.mark.parametrize("work", ["await trio.sleep(60)", "time.sleep(60)"])
async def test_ctrl_c_sends_the_close_frame_and_comes_out_bare(platform, work):
    program = f"""
import time, trio, lark_trio
client = lark_trio.Client.from_env()
@client.on("t")
async def handler(event):
    print("in", flush=True)
    {work}
try:
    trio.run(client.serve)
except KeyboardInterrupt:
    print("bare")
"""
    options = {"env": credentials(platform), "stdout": subprocess.PIPE}
    async with spawned(sys.executable, "-c", program, **options) as bot:
        delivery = await platform.push("t")
        await bot.stdout.receive_some()
        await trio.sleep(0.1)
        bot.send_signal(signal.SIGINT)
        assert (await codes(delivery), await platform.links[0].closed()) == ([200], 1000)
        assert (await read_all(bot.stdout)).strip() == "bare"


BUSY_BOTS = {
    "trio": """
import trio, lark_trio
client = lark_trio.Client.from_env()
@client.on("t")
async def handler(event): ...
start = lambda: trio.run(client.serve)
""",
    "compat": """
import os, lark_trio.compat
class Handler:
    def _do_without_validation(self, payload): sum(range(2000))
app_id, secret, domain = (os.environ[f"LARK_{n}"] for n in ("APP_ID", "APP_SECRET", "DOMAIN"))
start = lark_trio.compat.Client(app_id, secret, None, Handler(), domain).start
""",
}


@pytest.mark.parametrize("kind", list(BUSY_BOTS))
async def test_ctrl_c_in_a_flood_closes_properly_wherever_it_lands(platform, kind):
    program = BUSY_BOTS[kind] + "try: start()\nexcept KeyboardInterrupt: print('bare')"
    options = {
        "env": credentials(platform),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    for attempt in range(6):
        async with spawned(sys.executable, "-c", program, **options) as bot:
            link = await platform.connected(timeout=30)
            await codes(await platform.push("t"))
            bot.send_signal(signal.SIGSTOP)  # so that the flood is all there at once
            for n in range(600):
                await link.send(data_frame(envelope(f"e{n}")))
            bot.send_signal(signal.SIGCONT)
            await trio.sleep(0.005 * (attempt + 1))
            bot.send_signal(signal.SIGINT)
            assert await link.closed() == 1000
            assert (await read_all(bot.stdout)).strip() == "bare"
