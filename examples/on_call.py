"""Alertmanager's alerts as one card for each incident. Run it: uvicorn examples.on_call:app

Set ON_CALL_CHAT to a group's id, ON_CALL_ROTA to its members' addresses in the order to buzz them,
and ON_CALL_TOKEN to the bearer token of Alertmanager's webhook receiver for /alerts.
"""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel

import lark_trio.aio
from lark_trio import CardAction, Timer, cards, filters

CHAT, TOKEN = os.environ["ON_CALL_CHAT"], os.environ["ON_CALL_TOKEN"]
ROTA = os.environ["ON_CALL_ROTA"].replace(",", " ").split()
PATIENCE, REMEMBERED = 10 * 60, 14 * 24 * 3600

client = lark_trio.aio.Client.from_env()
client.require("im:message.urgent", "contact:user.id:readonly")


class Alert(BaseModel):
    status: Literal["firing", "resolved"]
    fingerprint: str
    startsAt: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Notification(BaseModel):
    alerts: list[Alert]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with client.running(wait=False):  # alerts are taken even while Feishu is out of reach
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/alerts", status_code=204)
async def take(notification: Notification, authorization: Annotated[str, Header()] = "") -> None:
    """Alertmanager posts again until it has an answer, and the key drops what is known."""
    if not secrets.compare_digest(authorization.encode(), f"Bearer {TOKEN}".encode()):
        raise HTTPException(401)
    for alert in notification.alerts:
        id = f"{alert.fingerprint} {alert.startsAt}"
        news = {
            "id": id,
            "name": alert.labels.get("alertname", "Alert")[:100],
            "summary": alert.annotations.get("summary", "")[:2000],
            "resolved": alert.status == "resolved",
        }
        await client.enqueue("news", news, key=f"{id} {alert.status}")


def card_for(incident: dict[str, Any]) -> dict[str, Any]:
    lines: list[Any] = [incident["summary"] or "No summary."]
    if owner := incident.get("owner"):
        lines.append(cards.mention(owner, text="has it."))
    if incident["resolved"]:
        return cards.card(*lines, title=f"Resolved: {incident['name']}", color="green")
    if not owner:
        lines.append(cards.button("Ack", {"do": "ack", "id": incident["id"]}, style="primary"))
    return cards.card(*lines, title=f"Firing: {incident['name']}", color="red")


@client.on_timer("news", ordered=lambda job: job.data["id"])
async def show(job: Timer) -> None:
    """All of an incident's changes pass through here, one at a time."""
    id = job.data["id"]
    before = await client.state.get(id, {})
    incident = before | job.data
    incident["resolved"] = before.get("resolved") or job.data.get("resolved", False)
    await client.state.set(id, incident, ttl=REMEMBERED)
    sent = await client.api.upsert(CHAT, card_for(incident), key=id)
    if not before:
        await client.schedule("buzz", {"id": id, "card": sent.message_id, "turn": 0}, after=0)


@client.on_card_action(filters.value(do="ack"))
async def ack(click: CardAction) -> dict[str, Any]:
    id, user = click.value["id"], click.operator.open_id
    owner = await client.state.update(f"owner {id}", lambda first: first or user, ttl=REMEMBERED)
    await client.enqueue("news", {"id": id, "owner": owner}, key=f"{id} acked")
    return cards.toast("It is yours." if owner == user else "Somebody else was first.")


@client.on_timer("buzz")
async def buzz(timer: Timer) -> None:
    incident, turn = await client.state.get(timer.data["id"]), timer.data["turn"]
    if incident["resolved"] or incident.get("owner"):
        return
    if turn + 1 < len(ROTA):  # first, so that a person who cannot be reached stops nothing
        await client.schedule("buzz", timer.data | {"turn": turn + 1}, after=PATIENCE)
    found = await client.api.find_users(emails=ROTA[turn])
    await client.api.buzz(timer.data["card"], found[ROTA[turn]], idempotent=True)
