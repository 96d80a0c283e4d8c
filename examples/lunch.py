"""Takes an order in a short dialogue. Try it: lark-trio chat examples/lunch.py"""

import trio

import lark_trio
from lark_trio import cards, filters

client = lark_trio.Client.from_env()
client.require(events=["card.action.trigger"])
client.add_help(title="I take orders.")


@client.on_message(filters.command("lunch", help="Order lunch"))
async def lunch(message: lark_trio.Message) -> None:
    buttons = cards.row(cards.button("Confirm", "yes"), cards.button("Cancel", "no"))
    try:
        await message.reply("What would you like?")
        dish = await message.wait_for_message(timeout=120)
        click = await dish.ask(cards.card(f"Order {dish.text[:100]}?", buttons), timeout=120)
    except TimeoutError:
        await message.reply("Never mind.")
    else:
        verdict = "Ordered" if click.value == "yes" else "Cancelled"
        await click.answer(cards.card(f"{verdict}: {dish.text[:100]}"))


if __name__ == "__main__":
    trio.run(client.serve)
