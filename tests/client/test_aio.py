import asyncio
import contextvars
import subprocess
import sys
import threading
import time

import psutil
import pytest
import sniffio
import trio
import uvloop
from support import CLICK, codes, credentials, eventually, on_asyncio, recorder, spawned

import lark_trio
from lark_trio import Timing, aio, cards, filters
from lark_trio._bridge.host import AsyncioHost
from lark_trio.testing import Platform


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("inbox", ["memory", "sqlite"], indirect=True)
def test_a_whole_bot_runs_on_the_callers_loop(run, inbox, tmp_path):
    loops, app = set(), contextvars.ContextVar("app")

    def here(event=None):
        loops.add((asyncio.get_running_loop(), app.get()))
        return True

    async def main():
        app.set("mine")
        async with Platform() as platform:
            client, chat = platform.client(inbox=inbox), platform.chat()

            @client.lifespan
            async def resources(client):
                here(await client.api.bot())
                yield
                here()

            @client.middleware
            async def layer(event, call_next):
                return here() and await call_next()

            @client.on_message(filters.command("never") & here, ordered=False)
            async def never(message): ...

            @client.on_message(here)
            async def talk(message):
                card = await message.reply(cards.card(cards.button("Go", "go")))
                click = await message.wait_for_click(card, timeout=10)
                await click.answer(cards.toast("ok"))
                (file,) = (await message.wait_for_message(timeout=10)).attachments
                async with message.stream() as out:
                    await out.write((await file.read()).decode())
                    await out.write((await file.save(tmp_path)).name)
                with pytest.raises(TimeoutError):
                    await message.wait_for_message(timeout=0.01)
                await message.reply("end")

            async with client:
                await chat.say("hi", mention_bot=True)
                assert (await chat.click(await chat.next_message(), "Go")).result == cards.toast(
                    "ok"
                )
                await chat.send_file("a.txt", b"text of ")
                assert (await (await chat.next_message()).finished()).text == "text of a.txt"
                assert (await chat.next_message()).text == "end"
            assert await platform.links[0].closed() == 1000
        assert loops == {(asyncio.get_running_loop(), "mine")}

    run(main())


@pytest.mark.parametrize("marked", [None, "asyncio"])  # anyio.run sets sniffio's variable
@on_asyncio
async def test_context_variables_cross_to_trio_and_back(marked):
    app, user, seen = contextvars.ContextVar("app"), contextvars.ContextVar("user"), {}

    def note(place):
        seen[place] = app.get(None), user.get(None)
        return True

    async def fits(message):
        return note("filter") and sniffio.current_async_library() == "asyncio"

    sniffio.current_async_library_cvar.set(marked)
    app.set("mine")
    async with Platform() as platform:
        client, chat = platform.client(), platform.chat()

        @client.on_message()
        async def talk(message):
            note(message.text)
            user.set("ann")
            await client.state.update("n", lambda _: note("update"))
            await message.reply("Well?")
            if message.text == "first":
                await message.wait_for_message(fits, timeout=10)
                await message.reply("Thanks")

        async with client:
            for text in ("first", "answer", "later"):
                await chat.say(text)
                await chat.next_message()
    outside, inside = ("mine", None), ("mine", "ann")
    assert seen == {"first": outside, "update": inside, "filter": inside, "later": outside}


@on_asyncio
async def test_each_side_of_the_bridge_works_on_a_copy_and_knows_its_library():
    home, step, host = contextvars.ContextVar("home"), contextvars.ContextVar("step"), AsyncioHost()

    def here():
        return sniffio.current_async_library(), home.get(None), step.get()

    async def on_the_loop():
        found = here()
        step.set("loop")
        return found

    async def on_trio():
        before = here()
        step.set("trio")
        return before, await host.call(on_the_loop), here()

    sniffio.current_async_library_cvar.set("asyncio")
    token = home.set("home")
    async with host.held(home=True):
        home.reset(token)
        step.set("caller")
        assert await host.engine(on_trio) == (
            ("trio", None, "caller"),
            ("asyncio", "home", "trio"),
            ("trio", None, "trio"),
        )
        assert here() == ("asyncio", None, "caller")


@on_asyncio
async def test_results_and_failures():
    async with Platform() as platform:
        client = platform.client()

        @client.on(CLICK)
        async def handler(event):
            if event.data["n"] == "cancel":
                raise asyncio.CancelledError
            return {"n": 1 // event.data["n"]}

        async with platform.serve(client):
            acks = [await (await platform.push(CLICK, {"n": n})).ack() for n in (0, "cancel", 1)]
    assert [(ack.code, ack.result) for ack in acks] == [(500, None), (500, None), (200, {"n": 1})]


@pytest.mark.parametrize("how", ["cancel", "grace", "timeout"])
@on_asyncio
async def test_handlers_are_cancelled_and_nothing_is_left(how):
    async with Platform() as platform:
        timing = {"cancel": {}, "grace": {"grace_period": 0.1}, "timeout": {"handler_timeout": 0.2}}
        client = platform.client(inbox="memory", timing=Timing(**timing[how]))
        chat, started = platform.chat(), asyncio.Event()
        before = asyncio.all_tasks(), set(threading.enumerate()), psutil.Process().num_fds()

        @client.on_message()
        async def hang(message):
            async with message.stream() as out:
                await out.write("so far")
                started.set()
                await asyncio.sleep(60)

        serving = asyncio.create_task(client.serve())
        delivery = await chat.say("hi")
        await started.wait()
        serving.cancel() if how == "cancel" else await asyncio.to_thread(client.stop)
        await asyncio.wait([serving], timeout=5)
        assert (serving.done(), serving.cancelled()) == (True, how == "cancel")
        shown = [(m.text.partition(" broke off")[0], m.streaming) for m in chat.messages]
        assert shown == [("so far\nThis answer", False)]
        assert asyncio.all_tasks() == before[0]
        assert not [t for t in set(threading.enumerate()) - before[1] if t.name == "lark-trio"]
        assert await codes(delivery) == [200 if how == "timeout" else 500]  # a timeout is final
        assert await platform.links[0].closed() == 1000
        await eventually(lambda: psutil.Process().num_fds() <= before[2])


@on_asyncio
async def test_leaving_the_block_drains():
    async with Platform() as platform:
        client, done = platform.client(), []

        @client.on("t")
        async def slow(event):
            await event.answer()
            await asyncio.sleep(0.2)
            done.append(event.id)

        async with client:
            await codes(await platform.push("t", event_id="e"))
        assert (done, client.status.state) == (["e"], "stopped")


@on_asyncio
async def test_a_fatal_error_reaches_the_caller():
    async def later():
        async with client:
            platform.refuse_login(1000040351)
            await platform.drop()
            await asyncio.sleep(60)

    async with Platform() as platform:
        client = platform.client()
        for serve in (later, client.serve, client.__aenter__):
            with pytest.raises(lark_trio.WrongDomainError):
                await serve()


@on_asyncio
async def test_a_blocked_loop_keeps_its_link_and_its_acks():
    async with Platform() as platform:
        platform.client_config["PingInterval"] = 0.2
        client = platform.client(timing=Timing(receive_timeout=1, ack_deadline=0.5))

        @client.on("t")
        async def block(event):
            time.sleep(2)  # noqa: ASYNC251

        async with platform.serve(client):
            ack = await (await platform.push("t")).ack()
            await eventually(lambda: client.stats.handler_time.count)
        assert (ack.code, len(platform.links)) == (200, 1)
        assert ack.seconds < 1.5
        assert len(platform.links[0].pings) >= 6


async def test_several_clients_on_each_of_several_loops(platform):
    clients = [platform.client(app_id=f"cli_{n}") for n in range(4)]
    clients = [aio.Client(c.app_id, platform.app_secret, domain=platform.domain) for c in clients]
    seen = [recorder(client) for client in clients]

    async def serve(*some):
        await asyncio.gather(*(client.serve() for client in some))

    async with trio.open_nursery() as nursery:
        for run, some in ((asyncio.run, clients[:2]), (uvloop.run, clients[2:])):
            nursery.start_soon(trio.to_thread.run_sync, run, serve(*some))
        await platform.connected(4)
        for client in clients:
            await codes(*[await platform.push("t", app_id=client.app_id) for _ in range(100)][-1:])
            client.stop()
    assert [len(events) for events in seen] == [100] * 4


@on_asyncio
async def test_the_api_works_without_serving_and_leaves_no_thread():
    async with Platform() as platform:
        api, chat, threads = platform.client().api, platform.chat(), set(threading.enumerate())
        await asyncio.gather(*(api.send(chat.id, "hi") for _ in range(3)))
        query = {"container_id": chat.id, "page_size": 2}
        async with api:
            assert len([m async for m in api.paginate("GET", "/im/v1/messages", params=query)]) == 3
        assert set(threading.enumerate()) <= threads
        assert len([r for r in platform.requests if "/auth/" in r.path]) == 1


async def test_a_loop_closed_under_the_client_does_not_ack_for_nobody(platform):
    program = """
import asyncio, time, lark_trio.aio
client = lark_trio.aio.Client.from_env(inbox="memory")
@client.on("t")
async def handler(event): ...
loop = asyncio.new_event_loop()
loop.run_until_complete(client.__aenter__())
loop.close()
print(flush=True)
time.sleep(60)
"""
    options = {"env": credentials(platform), "stdout": subprocess.PIPE}
    async with spawned(sys.executable, "-c", program, **options) as bot:
        await bot.stdout.receive_some()
        assert await codes(await platform.push("t")) == [500]
        assert await platform.links[0].closed() == 1000
