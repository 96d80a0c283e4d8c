"""A handler with each kind of effect and wait. `point` is called between any two."""

import os

import lark_trio
from lark_trio import cards

QUESTION = cards.card("Sure?", cards.button("Yes", "yes"))


async def nothing(event):
    pass


def register(client, point=nothing):
    @client.on_message(lark_trio.filters.command("go"), attempts=99)
    async def everything(message):
        api, who = message.api, message.arguments

        async def look_up():
            await api.request("POST", "/rows", json={"who": who, "what": "step"})
            await point(message)
            return "found"

        await point(message)
        seen = await message.state.get("n", 0)
        count = await message.state.update("n", lambda n: n + 1, 0)
        await point(message)
        note = await message.reply(f"Working {seen} {count}")
        await point(message)
        found = await message.step("look up", look_up)
        await point(message)
        await api.request("POST", "/rows", json={"who": who, "what": found})
        await point(message)
        await note.edit("Edited")
        await point(message)
        await message.schedule("t", after=0)
        await point(message)
        async with message.stream() as out:
            await out.write("one ")
            await point(message)
            await out.write("two")
        await point(message)
        click = await message.ask(QUESTION, timeout=600)
        await point(message)
        await click.answer(cards.card("Name?"))
        await point(message)
        name = await message.wait_for_message(timeout=600)
        await point(message)
        await message.sleep(0.01)
        await point(message)
        await (await message.reply("Gone")).recall()
        await point(message)
        await message.state.delete("n")
        await point(message)
        await message.reply(f"Done: {click.value} {name.text} {await message.state.get('n')}")
        await point(message)

    @client.on_timer("t")
    async def timer(timer):
        await timer.reply("Timer")


if "LEASE" in os.environ:
    import random

    import trio

    async def dawdle(event):
        await trio.sleep(random.random() / 20)

    timing = lark_trio.Timing(lease=float(os.environ["LEASE"]), retry_delay=0.05)
    client = lark_trio.Client.from_env(timing=timing)
    register(client, dawdle)
