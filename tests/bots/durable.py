"""Writes each message that it finishes to handled.txt. One that says "poison" kills the process."""

import os
import random

import trio

import lark_trio

client = lark_trio.Client.from_env(
    timing=lark_trio.Timing(lease=float(os.environ.get("LEASE", 15)))
)
handled = os.open("handled.txt", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@client.on_message()
async def handle(message):
    await trio.sleep(
        0.05 if message.text == "poison" else random.uniform(0.5, 1) * float(os.environ["WORK"])
    )
    if message.text == "poison":
        os._exit(9)
    os.write(handled, f"{message.text}\n".encode())
