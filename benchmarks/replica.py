"""One replica on Redis: python replica.py KIND."""

import os
import sys

import trio

import lark_trio

client = lark_trio.Client(
    os.environ["APP_ID"], "secret", domain=os.environ["DOMAIN"], inbox=os.environ["INBOX"]
)
handled = 0


def line(message):
    return message.sender.open_id


ORDERS = {"trio": True, "by_user": "user", "by_key": line, "unordered": False}


@client.on_message(ordered=ORDERS[sys.argv[1]])
async def on_message(message):
    global handled
    handled += message.text.count("#")


async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.serve)
        while True:
            await trio.sleep(0.02)
            print("handled", handled, flush=True)


trio.run(main)
