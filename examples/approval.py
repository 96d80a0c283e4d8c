"""An approval that outlives any deploy. Try it: lark-trio chat examples/approval.py --web

`/approve` posts a form. The approver gets a card, a reminder after an hour, and a day to decide.
"""

import os
from contextlib import suppress
from datetime import timedelta

import trio

import lark_trio
from lark_trio import cards, filters

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
#: The open ids of those who may decide. If there are none, anybody may, which suits a trial.
APPROVERS = os.environ.get("APPROVERS", "").replace(",", " ").split()
COLORS = {"Approved": "green", "Rejected": "red", "Expired": "grey"}

client = lark_trio.Client.from_env()
client.require(events=["card.action.trigger"])
client.add_help(title="I get things approved.")


@client.on_message(filters.command("approve", help="Ask for an approval"))
async def approve(message: lark_trio.Message) -> None:
    what = cards.text_input("subject", "What do you need?", required=True)
    who = cards.person_picker("approver", "Who decides?", APPROVERS, required=True)
    form = await message.reply(cards.card(cards.form("request", what, who), title="New request"))
    while True:
        try:
            sent = await message.wait_for_click(form, timeout=DAY)
        except TimeoutError:
            return await form.edit(cards.card("Nothing was asked for.", title="Expired"))
        subject, boss = sent.form.get("subject", "")[:500], sent.form.get("approver", "")
        if subject and boss in (APPROVERS or [boss]) and boss not in ("", sent.operator.open_id):
            break
        await sent.answer(cards.toast("Say what you need, and let somebody else decide", "error"))
    await sent.answer(cards.card(subject, title="Waiting for approval"))

    asks = cards.mention(message.sender.open_id, text="asks for:")
    yes = cards.button("Approve", "Approved", style="primary")
    no = cards.button("Reject", "Rejected", style="danger")
    card = cards.card(asks, subject, cards.row(yes, no), title="Approval needed")
    request, click = await message.api.send(boss, card), None
    with suppress(TimeoutError):
        try:
            click = await message.wait_for_click(request, by=boss, timeout=HOUR)
        except TimeoutError:
            await message.api.reply(request.message_id, "Still waiting for your approval")
            click = await message.wait_for_click(request, by=boss, timeout=DAY - HOUR)

    verdict = click.value if click else "Expired"
    outcome = cards.card(subject, title=verdict, color=COLORS[verdict])
    await (click.answer(outcome) if click else request.edit(outcome))
    await form.edit(outcome)
    await message.reply(f"{verdict}: {subject}")


if __name__ == "__main__":
    trio.run(client.serve)
