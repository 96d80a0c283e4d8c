"""The bot never handles what it did itself."""

import pytest
from support import MESSAGE, codes, message_body, on_both, outcomes, recorder

APP = "cli_ours"
COMMENT = "drive.notice.comment_add_v1"
ADDED, REMOVED = "im.message.reaction.created_v1", "im.message.reaction.deleted_v1"


def sent_by(kind, message_id="om_1", chat_id="oc_1", **ids):
    sender = {"sender_type": kind, "sender_id": ids}
    return message_body(message_id, chat_id=chat_id) | {"sender": sender}


def comment_by(open_id):
    return {"comment_id": "c", "notice_meta": {"from_user_id": {"open_id": open_id}}}


OWN = [
    (MESSAGE, sent_by("bot", open_id="ou_bot")),
    (MESSAGE, sent_by("app", open_id="ou_bot")),
    (MESSAGE, sent_by("app", app_id=APP)),
    (MESSAGE, sent_by("app", open_id=APP)),
    (ADDED, {"operator_type": "app", "app_id": APP}),
    (REMOVED, {"operator_type": "app", "app_id": APP}),
    (ADDED, {"operator_type": "app", "user_id": {"open_id": "ou_bot"}}),
    (COMMENT, comment_by("ou_bot")),
]
OTHERS = [
    (MESSAGE, sent_by("user", open_id="ou_ann")),
    (MESSAGE, sent_by("bot", open_id="ou_peer")),
    (MESSAGE, sent_by("app", app_id="cli_other")),
    (ADDED, {"operator_type": "app", "app_id": "cli_other"}),
    (ADDED, {"operator_type": "user", "user_id": {"open_id": "ou_ann"}}),
    (COMMENT, comment_by("ou_ann")),
]


@pytest.mark.parametrize(("kind", "body"), OWN + OTHERS)
@on_both
async def test_only_what_others_did_is_handled(platform, kind, body):
    client = platform.client(app_id=APP)
    seen = recorder(client)
    async with platform.serve(client):
        assert await codes(await platform.push(kind, body, app_id=APP)) == [200]
    assert len(seen) == ((kind, body) in OTHERS)


async def test_an_echo_bot_does_not_answer_itself(platform):
    client, chat = platform.client(), platform.chat()

    @client.on_message()
    async def echo(message):
        await message.reply(message.text)

    async with platform.serve(client):
        await chat.say("one")
        answer = await chat.next_message()
        await outcomes(
            await platform.push(MESSAGE, sent_by("bot", answer.id, chat.id, open_id="ou_bot"))
        )
        await outcomes(await chat.say("two"))
    assert [message.text for message in chat.messages] == ["one", "two"]


async def test_a_wait_does_not_take_the_bots_own_message(platform):
    client, chat = platform.client(), platform.chat()

    @client.on_message()
    async def ask(message):
        await message.reply("Who?")
        answer = await message.wait_for_message(timeout=10, anyone=True)
        await message.reply(answer.sender.open_id)

    async with platform.serve(client):
        await chat.say("ask")
        question = await chat.next_message()
        await platform.push(MESSAGE, sent_by("bot", question.id, chat.id, open_id="ou_bot"))
        await chat.say("me")
        assert (await chat.next_message()).text == "ou_ann"
