"""Says back what it is told. Try it: lark-trio chat examples/echo.py"""

import trio

import lark_trio
from lark_trio import filters

client = lark_trio.Client.from_env()


@client.on_message(filters.direct | filters.mentions_bot)
async def echo(message: lark_trio.Message) -> None:
    await message.reply(message.text or "Yes?")


if __name__ == "__main__":
    trio.run(client.serve)
