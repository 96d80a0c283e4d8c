"""Six ways in which apps drive the SDK's client. None of them knows of lark-trio.

Each function starts a client and returns how that kind of app stops it. As a program, this prints
each message's text, stops at a line on stdin, and exits at the next.
"""

import asyncio
import ctypes
import json
import os
import sys
import threading
import time

import lark_oapi
import lark_oapi.ws.client as sdk


def say(text):
    print(text, flush=True)


def make(kind=lark_oapi.ws.Client):
    def on_message(data):
        async def later():
            say(json.loads(data.event.message.content)["text"])

        tasks.append(asyncio.create_task(later()))

    tasks = []
    dispatcher = lark_oapi.EventDispatcherHandler.builder("", "")
    return kind(
        os.environ["LARK_APP_ID"],
        os.environ["LARK_APP_SECRET"],
        event_handler=dispatcher.register_p2_im_message_receive_v1(on_message).build(),
        domain=os.environ["LARK_DOMAIN"],
    )


def in_thread(fn):
    thread = threading.Thread(target=fn, daemon=True)
    thread.start()
    return thread


def submit(coroutine, loop):
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


async def connects_on_its_own_loop():
    client = make()
    await client._connect()
    return client._disconnect


async def wraps_the_receive_loop():
    client, receivers = make(), []
    loop = sdk.loop = asyncio.new_event_loop()
    in_thread(loop.run_forever)
    receive = client._receive_message_loop

    async def noted():
        receivers.append(asyncio.current_task())
        await receive()

    async def hold():
        await client._connect()
        await client._ping_loop()

    async def end():
        client._auto_reconnect = False
        for task in receivers:
            task.cancel()
        holding.cancel()
        await client._disconnect()
        client._receive_message_loop = receive

    client._receive_message_loop = noted
    holding = submit(hold(), loop)
    return lambda: submit(end(), loop)


async def times_each_frame():
    client, loop, heard = make(), asyncio.new_event_loop(), []
    sdk.loop = object()  # not a loop at all
    handle = client._handle_message

    async def timed(frame):
        heard.append(time.monotonic())
        await handle(frame)

    async def watch():
        await client._connect()
        while not heard or time.monotonic() < heard[-1] + 1:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        say("the link seems dead")

    def run():
        watching = loop.create_task(watch())
        loop.run_forever()
        loop.run_until_complete(client._disconnect())
        assert asyncio.all_tasks(loop) == {watching}
        watching.cancel()
        loop.run_until_complete(asyncio.wait([watching]))
        loop.close()

    async def stop():
        loop.call_soon_threadsafe(loop.stop)
        thread.join()

    client._handle_message = timed
    thread = in_thread(run)
    return stop


async def fetches_the_url_in_a_thread():
    class Patient(lark_oapi.ws.Client):
        async def _connect(self):
            url = await asyncio.to_thread(self._get_conn_url)
            self._get_conn_url = lambda: url
            try:
                await super()._connect()
            finally:
                del self._get_conn_url

    client = make(Patient)
    assert isinstance(client, lark_oapi.ws.Client)
    try:
        await client._connect()
    except lark_oapi.ws.exception.ServerException:
        await client._disconnect()
        await client._reconnect()
    return client._disconnect


async def submits_disconnect_to_the_threads_loop():
    client, loop = make(), asyncio.new_event_loop()

    def run():
        asyncio.set_event_loop(loop)
        sdk.loop = loop
        assert sdk.websockets.connect
        client.start()
        assert not loop.is_closed()
        loop.close()

    async def stop():
        client._auto_reconnect = False
        await submit(client._disconnect(), loop)
        await asyncio.to_thread(thread.join)

    thread = in_thread(run)
    return stop


async def injects_system_exit():
    def run():
        sdk.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(sdk.loop)
        try:
            make().start()
        except SystemExit:
            sdk.loop.close()
        else:
            say("start() returned")

    async def stop():
        inject = ctypes.pythonapi.PyThreadState_SetAsyncExc
        inject(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
        thread.join()

    thread = in_thread(run)
    return stop


async def main(habit):
    stop = await habit()
    await asyncio.to_thread(sys.stdin.readline)
    await stop()
    for thread in threading.enumerate():
        if thread.name == "lark-trio":  # while that lives, it could connect again
            thread.join()
    say("stopped")
    await asyncio.to_thread(sys.stdin.readline)


if __name__ == "__main__":
    asyncio.run(main(globals()[sys.argv[1]]))
