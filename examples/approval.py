"""An approval bot. Try it: lark-trio chat examples/approval.py

`/approve` posts a form. The approver gets a card in their own chat, a reminder after an hour, and a
day to decide. No handler waits: each request is state, and each next step is a timer. So with a
durable inbox the bot can restart at any moment, or run as several replicas.
"""

import os
from datetime import timedelta
from typing import Any

import trio

import lark_trio
from lark_trio import cards, filters

REMIND_AFTER, EXPIRE_AFTER, KEEP_FOR = timedelta(hours=1), timedelta(days=1), timedelta(days=30)
#: The open ids of those who may decide. If there are none, anybody may, which suits a trial.
APPROVERS = os.environ.get("APPROVERS", "").replace(",", " ").split()
COLORS = {"Approved": "green", "Rejected": "red", "Expired": "grey"}

client = lark_trio.Client.from_env()


@client.on_message(filters.command("approve"))
async def offer_form(message: lark_trio.Message) -> None:
    subject = cards.text_input("subject", "What do you need?", required=True)
    approver = cards.person_picker("approver", "Who decides?", APPROVERS, required=True)
    await message.reply(cards.card(cards.form("request", subject, approver), title="New request"))


@client.on_message(filters.direct)
async def explain(message: lark_trio.Message) -> None:
    await message.reply("Try: /approve")


@client.on_card_action(filters.value(form="request"))
async def submit(click: lark_trio.CardAction) -> dict[str, Any]:
    subject, approver = click.form.get("subject", "")[:500], click.form.get("approver")
    if not subject or not approver or (APPROVERS and approver not in APPROVERS):
        return cards.toast("Say what you need, and choose who decides", "error")
    key = click.message_id  # one request for each form, however often it is sent
    new = {"subject": subject, "by": click.operator.open_id, "approver": approver, "verdict": None}
    request = await client.state.update(key, lambda old: old or new, ttl=KEEP_FOR)
    # A click is never retried, and a timer is. So the sending is left to a timer.
    await click.schedule("ask", after=0, key=key)
    return cards.response(cards.card(request["subject"], title="Waiting for approval"))


@client.on_timer("ask")
async def ask(timer: lark_trio.Timer) -> None:
    request = await client.state.get(timer.key)
    if request["verdict"]:
        return
    await timer.schedule("remind", after=REMIND_AFTER, key=timer.key)
    await timer.schedule("close", after=EXPIRE_AFTER, key=timer.key)
    yes = cards.button("Approve", {"request": timer.key, "verdict": "Approved"}, style="primary")
    no = cards.button("Reject", {"request": timer.key, "verdict": "Rejected"}, style="danger")
    asks = cards.mention(request["by"], text="asks for:")
    card = cards.card(asks, request["subject"], cards.row(yes, no), title="Approval needed")
    sent = await timer.api.send(request["approver"], card, key=timer.key)
    await client.state.update(timer.key, lambda old: old | {"card": sent.message_id})


@client.on_timer("remind")
async def remind(timer: lark_trio.Timer) -> None:
    request = await client.state.get(timer.key)
    if request and not request["verdict"] and "card" in request:
        await timer.api.reply(request["card"], "Still waiting for your approval", key=timer.id)


@client.on_card_action(filters.value(verdict="Approved") | filters.value(verdict="Rejected"))
async def decide(click: lark_trio.CardAction) -> dict[str, Any]:
    key = click.value["request"]
    if (await client.state.get(key, {})).get("approver") != click.operator.open_id:
        return cards.toast("This is not yours to decide", "error")
    request = await settle(key, click.value["verdict"])
    await client.schedule("close", after=0, key=key)  # in place of the expiry
    return cards.response(outcome(request))


@client.on_timer("close")
async def close(timer: lark_trio.Timer) -> None:
    request = await settle(timer.key, "Expired")
    await timer.unschedule("remind", key=timer.key)
    await timer.api.reply(timer.key, f"{request['verdict']}: {request['subject']}", key="verdict")
    for card in filter(None, (timer.key, request.get("card"))):
        await timer.api.edit(card, outcome(request))


async def settle(key: str, verdict: str) -> dict[str, Any]:
    """The first verdict stands, even if the expiry and a click come together on two replicas."""
    request: dict[str, Any] = await client.state.update(
        key, lambda old: old | {"verdict": old["verdict"] or verdict}
    )
    return request


def outcome(request: dict[str, Any]) -> dict[str, Any]:
    verdict = request["verdict"]
    return cards.card(request["subject"], title=verdict, color=COLORS[verdict])


if __name__ == "__main__":
    trio.run(client.serve)
