"""``lark-trio demo``: a real client and the embedded platform, over loopback sockets."""

from __future__ import annotations

import argparse

import trio

from .. import cards, filters
from .._bot.events.event import Event
from .._bot.events.message import Message
from .._client.client import Client
from ..testing import BotMessage, Chat, Platform


def _add_handlers(client: Client) -> None:
    @client.on_message(filters.command("order"))
    async def order(message: Message) -> None:
        buttons = cards.row(cards.button("Tea", "tea"), cards.button("Coffee", "coffee"))
        card = await message.reply(cards.card("What would you like?", buttons))
        click = await message.wait_for_click(card, timeout=60)
        await click.answer(cards.toast("Noted"))
        await message.reply("For which name?")
        name = await message.wait_for_message(timeout=60)
        async with name.stream() as out:
            for word in f"One {click.value} for {name.text}, coming right up.".split():
                await out.write(f"{word} ")
                await trio.sleep(0.05)

    @client.on_message()
    async def echo(message: Message) -> None:
        await message.reply(f"You said: {message.text}")

    @client.on("demo.report_v1")
    async def report(event: Event) -> None:
        print(f"  bot   handled {event.type} with {len(event.data['text'])} characters")


async def _exchange(chat: Chat, text: str) -> BotMessage:
    print(f"  Ann   {text}")
    await chat.say(text)
    return await _hear(chat)


async def _hear(chat: Chat) -> BotMessage:
    reply = await (await chat.next_message()).finished()
    streamed = " (streamed)" if "streaming_mode" in reply.content.get("config", {}) else ""
    print(f"  bot   {reply.text.strip()}{streamed}", *(f"[{label}]" for label in reply.buttons))
    return reply


async def _demo() -> None:
    async with Platform() as platform:
        client = platform.client(inbox="memory")
        _add_handlers(client)
        async with platform.serve(client, inbox="memory"):
            print(f"A bot is {client.status.state} to the embedded platform at {platform.domain}.")
            chat = platform.chat()

            print("\nA dialogue")
            await _exchange(chat, "hello")
            ack = await chat.click(await _exchange(chat, "/order"), "Tea")
            print(f"  Ann   presses [Tea], and sees the toast {ack.result['toast']['content']!r}")
            await _hear(chat)
            await _exchange(chat, "Ann")

            print("\nAn event in 7 fragments, out of order, and then once more")
            delivery = await platform.push("demo.report_v1", {"text": "飞书" * 50_000}, fragments=7)
            print(f"  ack   {(await delivery.ack()).code}")
            again = await (await delivery.redeliver()).ack()
            print(f"  ack   {again.code} for the duplicate, which did not run")

            print("\nThe link is dropped")
            dropped = trio.current_time()
            await platform.drop()
            link = await platform.connected()
            print(f"  link  reconnected after {trio.current_time() - dropped:.1f} s")
            await _exchange(chat, "still there?")
        print(f"\nThe bot is {client.status.state}: close code {await link.closed()}.")


def main(args: argparse.Namespace) -> int:
    trio.run(_demo)
    return 0
