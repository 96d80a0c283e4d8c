"""Sends each file back compressed. Try it: lark-trio chat examples/files.py, then `:file PATH`"""

import zlib

import trio

import lark_trio
from lark_trio import filters

client = lark_trio.Client.from_env()
client.require("im:message:readonly", "im:resource")


@client.on_message(filters.has_attachment)
async def compress(message: lark_trio.Message) -> None:
    for attachment in message.attachments:
        packer, packed = zlib.compressobj(wbits=31), bytearray()
        async with attachment.open() as chunks:
            async for chunk in chunks:
                packed += packer.compress(chunk)
        name = f"{attachment.name or attachment.kind}.gz"
        await message.reply(lark_trio.File(bytes(packed + packer.flush()), name=name))


@client.on_message(filters.direct)
async def explain(message: lark_trio.Message) -> None:
    await message.reply("Send me a file.")


if __name__ == "__main__":
    trio.run(client.serve)
