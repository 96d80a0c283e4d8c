"""`/approve something` posts a card with two buttons. Try it: lark-trio chat examples/approval.py

The request travels in the buttons' values, so a click works after a restart too.
"""

import trio

import lark_trio
from lark_trio import cards, filters

client = lark_trio.Client.from_env()


@client.on_message(filters.command("approve"))
async def ask(message: lark_trio.Message) -> None:
    request = message.arguments[:500] or "(no subject)"
    yes = cards.button("Approve", {"verdict": "Approved", "request": request}, style="primary")
    no = cards.button("Reject", {"verdict": "Rejected", "request": request}, style="danger")
    await message.reply(cards.card(request, cards.row(yes, no), title="Approval needed"))


@client.on_message(filters.direct)
async def explain(message: lark_trio.Message) -> None:
    await message.reply("Try: /approve a new laptop")


@client.on_card_action(filters.value(verdict="Approved") | filters.value(verdict="Rejected"))
async def decide(click: lark_trio.CardAction) -> dict:
    verdict = click.value["verdict"]
    color = "green" if verdict == "Approved" else "red"
    decided = cards.card(click.value["request"], title=verdict, color=color)
    return cards.response(decided, notice="Recorded")


if __name__ == "__main__":
    trio.run(client.serve)
