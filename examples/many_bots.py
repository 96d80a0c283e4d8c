"""Many bots in one process: LARK_APPS="cli_a:secret cli_b:secret" python examples/many_bots.py"""

import logging
import os

import trio

import lark_trio


async def run_bot(app_id: str, secret: str) -> None:
    client = lark_trio.Client(app_id, secret, domain=os.environ.get("LARK_DOMAIN", "feishu"))

    @client.on_message()
    async def introduce(message: lark_trio.Message) -> None:
        await message.reply(f"I am {app_id}.")

    try:
        await client.serve()
    except lark_trio.LarkError as error:  # one bot's wrong secret must not stop the others
        logging.error("%s has stopped: %s", app_id, error)


async def main() -> None:
    async with trio.open_nursery() as nursery:
        for app in os.environ["LARK_APPS"].split():
            app_id, secret = app.split(":", 1)
            nursery.start_soon(run_bot, app_id, secret)


if __name__ == "__main__":
    trio.run(main)
