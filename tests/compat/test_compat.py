"""The drop-in, with the real SDKs' dispatchers."""

import asyncio
import gc
import inspect
import json
import sys
import threading
from types import SimpleNamespace

import lark_channel
import lark_channel.channel.channel
import lark_channel.ws.client
import lark_oapi
import psutil
import pytest
import trio
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse
from support import CLICK, MESSAGE, codes, credentials, eventually, message_body, on_asyncio

from lark_trio import compat
from lark_trio.testing import Platform


def make(platform, on_message=lambda data: None, on_click=lambda data: None, **options):
    dispatcher = (
        lark_oapi.EventDispatcherHandler.builder("", "")
        .register_p2_im_message_receive_v1(on_message)
        .register_p2_card_action_trigger(on_click)
        .build()
    )
    app_id = platform.client(app_id=options.pop("app_id", None)).app_id
    return compat.Client(
        app_id, platform.app_secret, event_handler=dispatcher, domain=platform.domain, **options
    )


def in_thread(nursery, client):
    nursery.start_soon(trio.to_thread.run_sync, client.start)


def test_it_takes_every_argument_of_both():
    ours = list(inspect.signature(compat.Client).parameters)
    for sdk in (lark_oapi.ws.Client, lark_channel.ws.client.Client):
        theirs = list(inspect.signature(sdk).parameters)
        assert ours[:9] == theirs[:9]
        assert set(theirs) <= set(ours)
    assert list(inspect.signature(compat.Client.start).parameters) == ["self"]


async def test_bots_in_threads_have_their_own_loops_and_each_reconnects(platform):
    loops, hooks = {0: set(), 1: set()}, {0: [], 1: []}
    clients = []
    for n in loops:
        client = make(
            platform, lambda _, n=n: loops[n].add(asyncio.get_running_loop()), app_id=f"cli_{n}"
        )
        client.on_reconnecting = lambda n=n: hooks[n].append(("down", asyncio.get_running_loop()))
        client.on_reconnected = lambda n=n: hooks[n].append(("up", asyncio.get_running_loop()))
        clients.append(client)
    async with trio.open_nursery() as nursery:
        for n, client in enumerate(clients):
            in_thread(nursery, client)
            await platform.connected(n + 1)
        for message_id in ("om_1", "om_2"):
            await platform.drop() if message_id == "om_2" else None
            for n in loops:
                assert await codes(
                    await platform.push(MESSAGE, message_body(message_id), app_id=f"cli_{n}")
                ) == [200]
        for client in clients:
            client.stop()
    (first,), (second,) = loops.values()
    assert first is not second
    assert (first.is_closed(), second.is_closed(), compat.loop) == (True, True, second)
    assert hooks == {0: [("down", first), ("up", first)], 1: [("down", second), ("up", second)]}


async def test_stop_interrupts_a_reconnect_wait(platform):
    client, waiting = make(platform), threading.Event()
    client.on_reconnecting = waiting.set
    platform.refuse_login(1)
    async with trio.open_nursery() as nursery:
        in_thread(nursery, client)
        await eventually(waiting.is_set)
        client.stop()
    assert len(platform.requests) == 1


@pytest.mark.parametrize("store", [None, "sqlite:///bot.db"])
async def test_handlers_run_in_order_may_block_and_may_stop(platform, store):
    log, acked = [], threading.Event()

    async def later(text):
        log.append(f"task {text}")

    def on_message(data):
        text = json.loads(data.event.message.content)["text"]
        acked.wait(30)
        log.append(text)
        if text == "0":
            log.append(asyncio.get_running_loop().create_task(later(text)) and "made")
        if text == "49":
            client.stop()

    platform.client_config["PingInterval"] = 0.5
    client = make(platform, on_message, inbox=store)
    async with trio.open_nursery() as nursery:
        in_thread(nursery, client)
        deliveries = [await platform.chat().say(str(n)) for n in range(50)]
        assert (await codes(*deliveries), log) == ([200] * 50, [])
        await platform.until(lambda: len(platform.links[0].pings) >= 5)
        acked.set()
    assert [entry for entry in log if entry.isdigit()] == [str(n) for n in range(50)]
    assert "task 0" in log


@pytest.mark.parametrize("opt_in", [False, True])
@on_asyncio
async def test_start_async_results_unregistered_types_and_card_frames(caplog, opt_in):
    loops = []

    def on_click(data):
        loops.append(asyncio.get_running_loop())
        return P2CardActionTriggerResponse({"toast": {"type": "info", "content": "好"}})

    async with Platform() as platform:
        client = make(platform, on_click=on_click, answer_card_frames=opt_in)
        serving = asyncio.create_task(client.start_async())
        await platform.push(CLICK, card_frame=True)
        assert await codes(*[await platform.push("other") for _ in range(2)]) == [200, 200]
        ack = await (await platform.push(CLICK)).ack()
        with pytest.raises(RuntimeError, match="start_async"):
            client.start()
        client.stop()
        await serving
    assert ack.result == {"toast": {"type": "info", "content": "好"}}
    assert loops == [asyncio.get_running_loop()] * (1 + opt_in)
    assert len(platform.links[0].acks) == 3 + opt_in
    assert caplog.text.count("nothing handles 'other'") == 1


async def test_the_sdks_exceptions_still_catch(platform):
    platform.refuse_login(1000040351, times=3)
    for caught in (lark_oapi.ws.exception, lark_channel.ws.exception, compat):
        with pytest.raises(caught.ClientException, match="set the domain") as info:
            await trio.to_thread.run_sync(make(platform).start)
        assert info.value.code == 1000040351
    platform.refuse_login(1)
    with pytest.raises(lark_oapi.ws.exception.ServerException):
        await trio.to_thread.run_sync(make(platform, auto_reconnect=False).start)
    with pytest.raises(lark_oapi.ws.exception.ServerUnreachableException):
        await trio.to_thread.run_sync(make(platform, reconnect_count=0).start)


@on_asyncio
async def test_the_private_lifecycle(caplog):
    async with Platform() as platform:
        seen = []
        client = make(platform, seen.append)
        assert (client._conn, await client._disconnect()) == (None, False)
        await client._connect()
        await client._connect()
        pinging = asyncio.create_task(client._ping_loop())
        for cut in (platform.drop, client._reconnect, client._conn.close):
            old = client._conn
            await cut()
            await eventually(lambda old=old: client._conn not in (None, old))
            assert (old.closed, await codes(await platform.chat().say("hi"))) == (True, [200])
        await eventually(lambda: len(seen) == 3)
        assert len(platform.links) == 4
        pinging.cancel()
        for _ in range(2):
            await client._disconnect()
            assert (client._conn, await platform.links[-1].closed()) == (None, 1000)

        await client._reconnect()
        client._auto_reconnect = False
        await platform.drop()
        await eventually(lambda: "receives nothing" in caplog.text)
        assert (client._conn, len(platform.links)) == (None, 5)


@on_asyncio
async def test_probing_and_asking_for_a_reconnect():
    async with Platform() as platform:
        client = make(platform)
        client.request_reconnect()
        assert (client.probe_endpoint(timeout=5), platform.links) == (True, [])
        platform.refuse_login(times=1)
        assert not client.probe_endpoint(timeout=5)
        await client._connect()
        await asyncio.to_thread(client.request_reconnect)
        assert await platform.links[0].closed() == 1000
        await platform.connected()
        await client._disconnect()


@on_asyncio
async def test_the_sdks_connection_options(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:9")
    provider = SimpleNamespace(retrieve_token=lambda aud: SimpleNamespace(value=f"jwt {aud}"))
    async with Platform() as platform:
        client = make(
            platform,
            source="my bot",
            extra_ua_tags=["channel"],
            headers={"X-A": "1"},
            connection_headers={"X-B": "2"},
            client_assertion_provider=provider,
        )
        await client._connect()
        await client._disconnect()
        (login,), (link,) = platform.requests, platform.links
        assert login.headers["user-agent"].endswith(" source/my_bot channel")
        assert json.loads(login.body)["ClientAssertion"] == f"jwt {platform.domain[7:]}"
        assert [{"x-a", "x-b"} & set(r.headers) for r in (login, link)] == [{"x-a"}, {"x-b"}]

        strict = lark_channel.SecurityConfig(mode="strict", allow_local_insecure_ws=False)
        for options, said in [
            ({"trust_env_proxy": True}, "the proxy"),
            ({"proxy_url": "socks5://127.0.0.1:9"}, "the proxy"),
            ({"connection_host": "127.0.0.1:9"}, "cannot connect to 127.0.0.1:9"),
            ({"security": strict}, "no TLS"),
        ]:
            with pytest.raises((compat.ServerException, compat.ClientException), match=said):
                await make(platform, auto_reconnect=False, **options)._connect()


async def test_the_first_import_inside_a_running_loop(platform, monkeypatch):
    program = """
import asyncio, os
async def main():
    from lark_trio.compat import Client
    class Handler:
        def _do_without_validation(self, payload):
            client.stop()
    client = Client(*(os.environ[f"LARK_APP_{n}"] for n in ("ID", "SECRET")), None, Handler(), os.environ["LARK_DOMAIN"])
    await asyncio.get_running_loop().run_in_executor(None, client.start)
    return client
asyncio.run(main()).start()
"""  # noqa: E501
    for name, value in credentials(platform).items():
        monkeypatch.setenv(name, value)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.run_process, [sys.executable, "-W", "error", "-c", program])
        for _ in ("in an executor", "in the main thread"):
            link = await platform.connected(timeout=30)
            assert (await codes(await platform.push("t")), await link.closed()) == ([200], 1000)


async def test_100_cycles_leave_no_thread_loop_or_descriptor(platform):
    def open_loops():
        loops = [o for o in gc.get_objects() if type(o) is asyncio.SelectorEventLoop]
        return sum(not loop.is_closed() for loop in loops)

    client = make(platform)
    before = set(threading.enumerate()), open_loops(), psutil.Process().num_fds()
    for _ in range(100):
        thread = threading.Thread(target=client.start)
        thread.start()
        link = await platform.connected()
        await platform.until(lambda link=link: link.pings)
        client.stop()
        assert await link.closed() == 1000
        await eventually(lambda thread=thread: not thread.is_alive())
    assert set(threading.enumerate()) <= before[0]
    assert open_loops() <= before[1]
    assert psutil.Process().num_fds() <= before[2]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@on_asyncio
async def test_it_is_the_transport_of_two_real_channels(monkeypatch):
    monkeypatch.setattr(lark_channel.channel.channel, "WSClient", compat.Client)
    async with Platform() as platform:
        channels, heard = [], []
        for app_id in ("cli_a", "cli_b"):
            platform.client(app_id=app_id)
            channel = lark_channel.FeishuChannel(
                app_id=app_id, app_secret=platform.app_secret, domain=platform.domain
            )
            channel.on("message", lambda m, app_id=app_id: heard.append((app_id, m.content_text)))
            await channel.start_background()
            channels.append(channel)
        await platform.chat(app_id="cli_a").say("one")
        await eventually(lambda: heard)
        await channels[0].stop_background()
        assert await platform.links[0].closed() == 1000
        await platform.chat(app_id="cli_b").say("two")
        await eventually(lambda: len(heard) == 2)
        await channels[1].stop_background()
        assert await platform.links[1].closed() == 1000
    assert heard == [("cli_a", "one"), ("cli_b", "two")]
