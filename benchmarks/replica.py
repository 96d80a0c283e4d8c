"""One replica on Redis: python replica.py KIND. It runs on the first release too."""

import os
import sys

import trio

import lark_trio

client = lark_trio.Client(
    os.environ["APP_ID"], "secret", domain=os.environ["DOMAIN"], inbox=os.environ["INBOX"]
)
handled = 0


def line(message):
    """There are 101 chats, so each message of a line is in another chat than the last."""
    return int(message.message_id[3:], 16) % 100


@client.on_message(ordered=line if sys.argv[1] == "spanning" else True)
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
