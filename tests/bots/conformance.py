"""One behaviour on each Python client: a message fails if it says so, and a click gets a toast."""

import importlib
import json
import os
import sys

kind = sys.argv[1]
app_id, secret, domain = (os.environ[f"LARK_{n}"] for n in ("APP_ID", "APP_SECRET", "DOMAIN"))


def on_text(text):
    if text == "fail":
        raise RuntimeError("asked to")


def on_click(value):
    return {"toast": {"type": "info", "content": value["say"]}}


if kind in ("trio", "aio"):
    import asyncio

    import trio

    import lark_trio.aio

    client = (lark_trio if kind == "trio" else lark_trio.aio).Client(app_id, secret, domain=domain)

    @client.on_message()
    async def message(event):
        on_text(event.text)

    @client.on_card_action()
    async def click(event):
        return on_click(event.value)

    trio.run(client.serve) if kind == "trio" else asyncio.run(client.serve())
else:
    sdk = "lark_oapi" if kind == "lark_oapi" else "lark_channel"
    dispatcher = (
        importlib.import_module(f"{sdk}.event.dispatcher_handler")
        .EventDispatcherHandler.builder("", "")
        .register_p2_im_message_receive_v1(
            lambda data: on_text(json.loads(data.event.message.content)["text"])
        )
        .register_p2_card_action_trigger(lambda data: on_click(data.event.action.value))
        .build()
    )
    module = importlib.import_module("lark_trio.compat" if kind == "compat" else f"{sdk}.ws.client")
    module.Client(app_id, secret, event_handler=dispatcher, domain=domain).start()
