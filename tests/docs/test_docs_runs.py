"""The examples of docs/runs.rst, and what the page says of them."""

import pytest
from pages import run

import lark_trio


@pytest.fixture
def client(platform):
    return platform.client(timing=lark_trio.Timing(retry_delay=0.01))


@pytest.fixture
def chat(platform):
    return platform.chat()


def shown(chat):
    return [message.text for message in chat.messages if not message.recalled]


async def test_step(platform, client, chat):
    charges = []

    async def charge(user, key):
        charges.append((user, key))
        platform.fail("/reply", code=1234567)
        return f"R{len(charges)}"

    run("runs-step", client)["charge"] = charge
    async with platform.serve(client):
        assert await (order := await chat.say("/order")).handled() == "handled"
    assert shown(chat) == ["Placing order 1", "Order 1 is paid: R1"]
    assert charges == [(chat.open_id, order.message_id)]
    assert client.stats.events["im.message.receive_v1", "failed"] == 1


@pytest.mark.parametrize(("text", "runs"), [("/track", 0), ("/track 7", 5)])
async def test_retries(platform, client, chat, text, runs):
    asked = []

    async def find_parcel(number):
        asked.append(number)
        raise OSError

    run("runs-retries", client)["find_parcel"] = find_parcel
    async with platform.serve(client):
        assert await (await chat.say(text)).handled() == "dead"
    assert (len(asked), shown(chat)) == (runs, ["Sorry, that failed."])


async def test_cleanup(platform, client, chat):
    seen = []

    async def model(text):
        seen.append(shown(chat))
        if len(seen) == 1:
            raise OSError
        return "42"

    run("runs-cleanup", client)["model"] = model
    async with platform.serve(client):
        assert await (await chat.say("why?")).handled() == "handled"
    assert (seen, shown(chat)) == ([["Working on it"]] * 2, ["42"])


async def test_a_named_question_may_change(platform, client, chat, monkeypatch):
    run("runs-names", client)
    async with platform.serve(client):
        assert await (await chat.say("/leave")).handled() == "waiting"
        card, make = await chat.next_message(), lark_trio.cards.card
        monkeypatch.setattr(lark_trio.cards, "card", lambda *parts: make(*parts, title="HR"))
        await platform.restart(client)
        await chat.click(card, "Yes")
    assert shown(chat) == ["HR\nEnjoy it."]
