"""One client under test: python client.py KIND. Each imports only what its own README would."""

import os
import sys

APP_ID, DOMAIN = os.environ["APP_ID"], os.environ["DOMAIN"]
#: It prints its count of handled messages whenever that passes a multiple of this.
STEP = int(os.environ["STEP"])
WAIT = float(os.environ.get("WAIT", 0))
handled = 0


def read(text, extra=lambda: ""):
    global handled
    before, handled = handled, handled + text.count("#")  # a channel merges bursts into one text
    if handled // STEP > before // STEP:
        print("handled", handled, extra(), flush=True)


def sdk(package, client_class):
    import importlib
    import json

    def on_message(data):
        read(json.loads(data.event.message.content)["text"])

    handlers = importlib.import_module(f"{package}.event.dispatcher_handler")
    builder = handlers.EventDispatcherHandler.builder("", "")
    dispatcher = builder.register_p2_im_message_receive_v1(on_message).build()
    client_class(APP_ID, "secret", event_handler=dispatcher, domain=DOMAIN).start()


def lark_oapi():
    import lark_oapi

    sdk("lark_oapi", lark_oapi.ws.Client)


def channel_ws():
    from lark_channel.ws.client import Client

    sdk("lark_channel", Client)


def compat():
    from lark_trio.compat import Client

    sdk("lark_channel", Client)


def channel():
    import asyncio

    from lark_channel import FeishuChannel

    channel = FeishuChannel(app_id=APP_ID, app_secret="secret", domain=DOMAIN)

    async def on_message(message):
        read(message.content_text)

    channel.on("message", on_message)
    asyncio.run(channel.connect())


def ours(client_class, sleep, app_id=APP_ID, extra=lambda: ""):
    client = client_class(app_id, "secret", domain=DOMAIN)

    @client.on_message(attempts=1)
    async def on_message(message):
        if WAIT:
            await sleep(WAIT)
        if message.text == "#fail":
            raise RuntimeError("asked to")
        read(message.text, extra)

    return client


def trio():
    import trio

    import lark_trio

    def tasks():
        return trio.lowlevel.current_statistics().tasks_living

    trio.run(ours(lark_trio.Client, trio.sleep, extra=tasks).serve)


def aio():
    import asyncio

    import lark_trio.aio

    asyncio.run(ours(lark_trio.aio.Client, asyncio.sleep).serve())


def many():
    import trio

    import lark_trio

    async def main():
        async with trio.open_nursery() as nursery:
            for n in range(int(os.environ["BOTS"])):
                nursery.start_soon(ours(lark_trio.Client, trio.sleep, f"{APP_ID}{n}").serve)

    trio.run(main)


def discover():
    import json
    import urllib.request

    login = json.dumps({"AppID": APP_ID}).encode()
    with urllib.request.urlopen(f"{DOMAIN}/callback/ws/endpoint", login) as response:
        return json.load(response)["data"]["URL"]


async def echo(ws):
    while True:
        await ws.send_message(await ws.get_message())
        read("#")


def floor():
    """trio-websocket alone, sending each frame back."""
    import trio
    from trio_websocket import open_websocket_url

    async def main(url):
        async with open_websocket_url(url) as ws:
            await echo(ws)

    trio.run(main, discover())


def batched_floor():
    """The floor at its cheapest in a burst: large reads, one write for each, no idle tick."""
    import ssl
    from urllib.parse import urlsplit

    import trio
    from trio_websocket import wrap_client_stream

    class Corked:
        def __init__(self, stream):
            self.stream, self.unsent, self.corked = stream, bytearray(), False
            self.writing = trio.Lock()

        async def send_all(self, data):
            self.unsent += data
            if not self.corked:
                await self.flush()

        async def flush(self):
            async with self.writing:
                data, self.unsent = self.unsent, bytearray()
                await self.stream.send_all(data)

        async def receive_some(self, _):
            self.corked = False
            if self.unsent:
                await self.flush()
            data = await self.stream.receive_some(1 << 16)
            self.corked = True
            return data

    async def main(url):
        stream = await trio.open_tcp_stream(url.hostname, url.port)
        if url.scheme == "wss":
            context = ssl.create_default_context()
            stream = trio.SSLStream(stream, context, server_hostname=url.hostname)
        async with trio.open_nursery() as nursery:
            ws = await wrap_client_stream(nursery, Corked(stream), url.netloc, f"/?{url.query}")
            for _ in range(8):
                nursery.start_soon(echo, ws)

    trio.run(main, urlsplit(discover()))


globals()[sys.argv[1]]()
