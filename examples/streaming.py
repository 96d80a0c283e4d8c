"""Streams its answer, and obeys /stop. Try it: lark-trio chat examples/streaming.py"""

import trio

import lark_trio
from lark_trio import cards, filters

client = lark_trio.Client.from_env()
client.require("cardkit:card:write")
client.add_help(title="I say your words backwards.")
answering: dict[str, trio.CancelScope] = {}


async def next_word(words: list[str]) -> str:
    """Stands in for a language model."""
    await trio.sleep(0.05)
    return words.pop(0) + " "


@client.on_message(filters.command("stop", help="Stop the answer"), ordered=False)
async def stop(message: lark_trio.Message) -> None:
    if scope := answering.get(message.chat_id):
        scope.cancel()


@client.on_message()
async def answer(message: lark_trio.Message) -> None:
    words = ["**Backwards:**", *reversed(cards.escape(message.text).split())]
    async with message.stream() as out:
        try:
            with trio.CancelScope() as answering[message.chat_id]:
                while words:
                    await out.write(await next_word(words))
        finally:
            del answering[message.chat_id]
        if words:
            await out.write("*(stopped)*")


if __name__ == "__main__":
    trio.run(client.serve)
