"""An event of a real bot's, on the embedded platform."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from browsing import serving
from support import CLICK, MESSAGE, envelope, message_body, on_both

from lark_trio import cards, filters

BOT = """
import lark_trio
client = lark_trio.Client.from_env()

@client.on_message()
@client.on_card_action()
async def answer(event):
    await event.reply(f"Answered {event.type}")
"""


def shown(payload):
    return json.dumps({"key": "om_real", "payload": json.loads(payload)})


@on_both
async def test_a_raw_message_can_be_answered_and_the_dialogue_goes_on(platform, client):
    @client.on_message()
    async def ask(message):
        await message.react("OK")
        await message.reply("Name?")
        await message.reply((await message.wait_for_message(timeout=60)).text)

    async with platform.serve(client, raise_errors=True):
        sent = await platform.push_raw(envelope("ev_real", message_body("om_real"), MESSAGE))
        assert (await sent.chat.next_message()).text == "Name?"
        await sent.chat.say("Ann")
        assert (await sent.chat.next_message()).text == "Ann"
    assert sent.chat.reactions_to(sent) == ["OK"]


async def test_a_mention_of_the_real_bot_in_a_topic(platform):
    client = platform.client()

    @client.on_message(filters.mentions_bot)
    async def answer(message):
        await message.reply(message.text)

    mention = {"key": "@_user_1", "id": {"open_id": "ou_real"}, "mentioned_type": "bot"}
    where = {"chat_type": "group", "thread_id": "omt_1", "root_id": "om_0", "parent_id": "om_0"}
    body = message_body("om_real", "@_user_1 hello", mentions=[mention], **where)
    async with platform.serve(client, raise_errors=True):
        sent = await platform.replay(shown(envelope("ev_real", body, MESSAGE)))
        answered = await sent.chat.next_message()
    assert (answered.text, answered.in_thread) == ("hello", True)


async def test_a_click_and_a_timer(platform):
    client = platform.client()

    @client.on_card_action()
    async def clicked(click):
        await click.answer()
        await click.update(cards.card("Done"))
        await click.reply("Thanks")

    @client.on_timer("remind")
    async def remind(timer):
        await timer.reply("Tea", in_thread=True)

    context = {"open_message_id": "om_card", "open_chat_id": "oc_real"}
    click = {"operator": {"open_id": "ou_x"}, "token": "c-1", "action": {}, "context": context}
    timer = {"chat_id": "oc_other", "open_id": "ou_x", "message_id": "om_set"}
    async with platform.serve(client, raise_errors=True):
        sent = await platform.replay(shown(envelope("ev_1", click, CLICK)))
        assert (await sent.chat.next_message()).text == "Thanks"
        assert sent.chat.messages[0].text == "Done"
        sent = await platform.replay(envelope("timer_1", timer, "timer:remind"))
        assert (await sent.chat.next_message()).text == "Tea"
    with pytest.raises(ValueError, match="one line of"):
        await platform.replay("om_real\tcli_1")


def test_what_is_pasted_into_the_chats_page_is_answered():
    Path("bot.py").write_text(BOT)
    context = {"open_message_id": "om_card", "open_chat_id": "oc_other"}
    click = {"operator": {"open_id": "ou_x"}, "token": "c-1", "action": {}, "context": context}
    with serving("bot.py") as url:
        headers = {"origin": f"http://{urlsplit(url).netloc}"}
        with httpx.Client(base_url=url, headers=headers, timeout=30) as http:
            for kind, body in ((MESSAGE, message_body("om_real")), (CLICK, click)):
                news = http.get("changes?lang=en").json()
                http.post("paste", json={"text": shown(envelope(kind, body, kind))})
                while f"Answered {kind}" not in json.dumps(news):
                    news = http.get(
                        "changes", params={"lang": "en", "since": news["cursor"]}
                    ).json()
