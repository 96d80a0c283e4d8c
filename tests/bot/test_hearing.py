"""What is for the bot: each form of its mention, and comments."""

import json

import pytest
import trio
from support import MESSAGE, codes, message_body, on_both, outcomes, recorder

from lark_trio import ApiError, Mention, filters
from lark_trio._bot.events.own import is_own, may_be_own
from lark_trio.testing import Response

COMMENT = "drive.notice.comment_add_v1"
REACTION = "im.message.reaction.created_v1"
FILES = "/drive/v1/files/{token}/comments"
APP = "cli_ours"


def count(platform, path):
    return sum(path in request.path for request in platform.requests)


def sent_by(kind, open_id="ou_peer", **fields):
    sender = {"sender_type": kind, "sender_id": {"open_id": open_id}}
    return message_body(chat_type="group", **fields) | {"sender": sender}


async def heard(platform, body):
    client, seen = platform.client(app_id=APP), []

    @client.on_message(filters.mentions_bot)
    async def keep(message):
        seen.append(message)

    async with platform.serve(client):
        assert await codes(await platform.push(MESSAGE, body, app_id=APP)) == [200]
    return seen


@pytest.mark.parametrize(
    ("sender", "entry", "is_ours"),
    [
        ("user", {"id": APP, "id_type": "app_id"}, True),
        ("user", {"id": {"app_id": APP}}, True),
        ("user", {"id": {"open_id": APP}}, True),
        ("user", {"id": {"open_id": "ou_x"}, "bot_info": {"app_id": APP}}, True),
        ("bot", {"id": {"open_id": "ou_x"}}, True),
        ("app", {"id": {"open_id": "ou_x"}, "mentioned_type": "bot"}, True),
        ("user", {"id": {"open_id": "ou_x"}}, False),
        ("bot", {"id": "cli_other", "id_type": "app_id"}, False),
        ("bot", {"id": {"open_id": "ou_x"}, "bot_info": {"app_id": "cli_other"}}, False),
        ("bot", {"id": {"open_id": "ou_x"}, "mentioned_type": "user"}, False),
        ("bot", {"id": {"open_id": "ou_x", "user_id": "x"}}, False),
        ("bot", {"id": {"open_id": "ou_x"}, "name": "Another"}, False),
    ],
)
async def test_each_form_of_a_mention(platform, sender, entry, is_ours):
    mentions = [{"key": "@_user_1", "name": "Bot"} | entry]
    seen = await heard(platform, sent_by(sender, text="@_user_1 /roll 2", mentions=mentions))
    expected = [("/roll 2", "roll", (Mention("ou_bot", "Bot"),))] if is_ours else []
    assert [(m.text, m.command, m.mentions) for m in seen] == expected


async def test_a_namesake_beside_the_bot_is_not_the_bot(platform):
    entries = [
        {"key": f"@_user_{number}", "name": "Bot", "id": {"open_id": who}}
        for number, who in enumerate(["ou_twin", "ou_bot"], 1)
    ]
    (message,) = await heard(platform, sent_by("bot", text="@_user_1 @_user_2", mentions=entries))
    assert [who.open_id for who in message.mentions] == ["ou_twin", "ou_bot"]


async def test_a_tag_in_a_bots_markdown(platform):
    post = {"content_v2": [[{"tag": "md", "text": f'<at user_id="{APP}">Bot</at> /roll'}]]}
    others = [{"key": "@_user_1", "name": "Ann", "id": {"open_id": "ou_ann"}}]
    body = sent_by("bot", message_type="post", content=json.dumps(post), mentions=others)
    assert [message.command for message in await heard(platform, body)] == ["roll"]


def comment_body(author="ou_ann", to="ou_bot", kind="docx"):
    notice = {"file_token": "d", "file_type": kind, "from_user_id": {"open_id": author}}
    notice["to_user_id"] = {"open_id": to}
    return {"comment_id": "c", "reply_id": "r", "is_mentioned": True, "notice_meta": notice}


def thread(*people, **fields):
    elements = [{"type": "person", "person": {"user_id": who}} for who in people]
    elements.append({"type": "text_run", "text_run": {"text": " why"}})
    reply = {"reply_id": "r", "content": {"elements": elements}, **fields}
    return {"items": [{"comment_id": "c", "quote": "q", "reply_list": {"replies": [reply]}}]}


async def comments_got(platform, body):
    client, seen = platform.client(app_id=APP), []

    @client.on_comment()
    async def keep(comment):
        seen.append(comment)

    async with platform.serve(client):
        await outcomes(await platform.push(COMMENT, body, app_id=APP))
        await trio.sleep(3)
    return seen


@pytest.mark.parametrize(
    ("body", "people", "texts", "fetches"),
    [
        (comment_body(), ["ou_bot"], ["why"], 1),
        (comment_body(to=""), [APP], ["why"], 1),
        (comment_body(), ["ou_bo", "ou_bot"], ["@ou_bo@Bot why"], 1),
        (comment_body(), ["ou_bo"], [], 1),
        (comment_body(to="ou_bo"), ["ou_bo", "ou_bot"], [], 0),
        (comment_body(author="ou_bot"), ["ou_bot"], [], 0),
    ],
)
async def test_whom_a_comment_is_for(clock, platform, body, people, texts, fetches):
    platform.route("POST", f"{FILES}/batch_query", lambda request: thread(*people))
    assert [comment.text for comment in await comments_got(platform, body)] == texts
    assert count(platform, "batch_query") == fetches


@pytest.mark.parametrize("early", [{"items": []}, Response({"code": 1069307}, 404)])
async def test_a_comment_that_is_readable_late(clock, platform, early):
    asked = []

    def query(request):
        asked.append(trio.current_time())
        late = thread("ou_bot", extra={"image_list": ["key"]})
        return late if asked[-1] - asked[0] >= 0.8 else early

    platform.route("POST", f"{FILES}/batch_query", query)
    seen = await comments_got(platform, comment_body())
    assert ([comment.text for comment in seen], len(asked)) == (["why\n[image]"], 3)


async def test_a_comment_that_never_comes_is_an_error(clock, platform):
    client = platform.client()
    seen = recorder(client)
    platform.route("POST", f"{FILES}/batch_query", lambda request: {"items": []})
    async with platform.serve(client):
        await codes(await platform.push(COMMENT, comment_body()))
    with pytest.raises(ApiError, match="cannot be read yet"):
        await seen[0].load()
    assert count(platform, "batch_query") == 4


@on_both
async def test_a_late_comment_whose_reply_is_refused(platform):
    client, chat = platform.client(), platform.chat()

    @client.on_comment()
    async def answer(comment):
        await comment.reply("because")

    platform.fail("/batch_query", code=1069307, status=404)
    platform.fail("/replies", code=1069302)
    async with platform.serve(client):
        await chat.comment("why", quote="p")
        assert await chat.next_comment() == "because"
    assert [r.path.rpartition("/")[2] for r in platform.requests[-2:]] == ["replies", "comments"]


async def test_a_sheet_takes_no_new_comment(clock, platform):
    platform.route("POST", f"{FILES}/batch_query", lambda request: thread("ou_bot"))
    (comment,) = await comments_got(platform, comment_body(kind="sheet"))
    platform.fail("/replies", code=1069302)
    with pytest.raises(ApiError, match="a sheet takes no new comment") as refusal:
        await comment.reply("because")
    assert (refusal.value.code, platform.requests[-1].path.endswith("/replies")) == (1069302, True)


@pytest.mark.parametrize(
    ("kind", "body", "may_be", "requests"),
    [
        (MESSAGE, sent_by("user", "ou_ann"), False, 0),
        (MESSAGE, sent_by("bot"), True, 1),
        (REACTION, {"operator_type": "user", "user_id": {"open_id": "ou_ann"}}, False, 0),
        (REACTION, {"operator_type": "app", "app_id": "cli_other"}, True, 0),
        (COMMENT, comment_body(), True, 1),
        ("t", {}, False, 0),
    ],
)
async def test_what_it_costs_to_tell_that_an_event_is_anothers(
    platform, kind, body, may_be, requests
):
    client = platform.client()
    seen = recorder(client)
    async with platform.serve(client):
        await outcomes(await platform.push(kind, body))
    assert (may_be_own(seen[0]._envelope), await is_own(seen[0])) == (may_be, False)
    assert count(platform, "/bot/v3/info") == requests
