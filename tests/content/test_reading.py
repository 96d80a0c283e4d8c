"""How received content reads: mentions, commands, posts, cards and the rest."""

import json
import time

import pytest
from support import MESSAGE, codes, message_body

BOT = {"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Bot"}
BOB = {"key": "@_user_2", "id": {"open_id": "ou_bob"}, "name": "Bob Li"}
TEN = {"key": "@_user_10", "id": {"open_id": "ou_ten"}, "name": "Ten"}
TABLE = "Plan\n\n| day | task |\n|---|---|\n| Mon | ship |"
DSL = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": "Disk is full"}]}}
A_TXT = {"file_key": "file_a", "file_name": "a.txt"}


def text(words):
    return {"tag": "text", "text": words}


def at(who):
    return {"tag": "at", "user_id": who}


def md(words):
    return {"content_v2": [[{"tag": "md", "text": words}]]}


def plain(words):
    return {"tag": "plain_text", "content": words}


@pytest.fixture
def read(platform):
    async def read(content, kind="post"):
        if isinstance(content, str):
            kind, content = "text", {"text": content}
        client, seen = platform.client(), []

        @client.on_message()
        async def keep(message):
            seen.append(message)

        fields = {"message_type": kind, "content": json.dumps(content)}
        async with platform.serve(client):
            await codes(
                await platform.push(MESSAGE, message_body(mentions=[BOT, BOB, TEN], **fields))
            )
        return seen[0]

    return read


@pytest.mark.parametrize(
    ("content", "command", "arguments"),
    [
        ("/roll 2 @_user_1", "roll", "2"),
        ("@_user_2 @_user_1 /roll 2", "roll", "2"),
        ("/roll@_user_1 2", "roll", "2"),
        ("/roll@_user_12", "roll", "2"),
        ("@_all @_user_1 /roll 2", "roll", "2"),
        ("@_user_1 /kick @_user_2 @_user_1 now", "kick", "@Bob Li now"),
        ("/run a\n  b @_user_1", "run", "a\n  b"),
        ({"content": [[at("all"), text("/roll "), at("@_user_1"), text("0")]]}, "roll", "0"),
        (md('/roll 2 <at user_id="ou_bot">Bot</at>'), "roll", "2"),
        ("@_user_2 /roll 2", None, ""),
        ("@_user_1 try /roll", None, ""),
    ],
)
async def test_a_command_wherever_the_mention_stands(read, content, command, arguments):
    message = await read(content)
    assert (message.command, message.arguments) == (command, arguments)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("@_all开会", "@all开会"),
        ("@_all10点 @_allowed @_user_7", "@all10点 @_allowed @_user_7"),
        ("@_user_12+2", "2+2"),
        ("@_user_2３ @_user_105", "@Bob Li３ @Ten5"),
        ({"content": [[at("all"), text("开会"), at("all"), text("go")]]}, "@all开会@allgo"),
        ({"content": [[at("@_user_1"), text("0 left")]]}, "0 left"),
        ({"content": [[]], **md(TABLE)}, TABLE),
        ({"content": [[text("Plan")]], **md(TABLE)}, TABLE),
        ({"content": [[text("Plan")]], "content_v2": [[]]}, "Plan"),
        (md('<at user_id="ou_bob"></at> `<at id=a></at>`'), "@Bob Li `<at id=a></at>`"),
        ({"content": [[{"tag": "code_block", "text": "```\n@_all"}]]}, "````\n```\n@_all\n````"),
    ],
)
async def test_mentions_and_posts(read, content, expected):
    assert (await read(content)).text == expected


@pytest.mark.parametrize(
    ("content", "expected", "files"),
    [
        (
            {"files": [A_TXT, {"file_key": "file_d", "file_name": "logs", "is_folder": True}]},
            "[file: a.txt]\n[folder: logs]",
            ["file a.txt"],
        ),
        (
            {"content": [[{"tag": "file", **A_TXT}]], "files": [A_TXT]},
            "[file: a.txt]",
            ["file a.txt"],
        ),
        (
            {"en_us": {"content": [[text("a")]]}, "files": [A_TXT]},
            "a\n[file: a.txt]",
            ["file a.txt"],
        ),
        (
            {"content": [[{"tag": "img", "image_key": "img_1"}]], **md("![](img_1) ![b](img_2)")},
            "[image] [image]",
            ["image img_1", "image img_2"],
        ),
        (md("`![](img_1)`"), "`![](img_1)`", []),
        ({"content_v2": [[{"tag": "media", "file_key": "v"}]]}, "[video]", ["video v"]),
    ],
)
async def test_every_place_that_a_post_holds_a_file(read, content, expected, files):
    message = await read(content)
    assert message.text == expected
    assert [f"{a.kind} {a.name or a.key}" for a in message.attachments] == files


WHOLE_CARD = {
    "body": {
        "elements": [
            {"tag": "markdown", "content": "List&#60;int> `&#60;` <at id=ou_bob></at>"},
            {"tag": "button", "text": plain("Yes"), "confirm": {"title": plain("Sure?")}},
            {"tag": "table", "columns": [{"name": "n", "display_name": "N"}], "rows": [{"n": 0}]},
        ]
    },
    "header": {"title": plain("Alert")},
}


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("interactive", {"elements": [], "user_dsl": json.dumps(DSL)}, "Disk is full"),
        ("interactive", {"elements": [[text("Upgrade")]], "user_dsl": DSL}, "Disk is full"),
        ("interactive", {"elements": [[text("a")]], "user_dsl": "{"}, "a"),
        ("interactive", {"elements": [{"tag": "div", "text": plain("old")}]}, "old"),
        (
            "interactive",
            WHOLE_CARD,
            "Alert\nList<int> `&#60;` @Bob Li\n[button: Yes]\n| N |\n| --- |\n| 0 |",
        ),
        ("system", {"template": "{a} left", "a": [{"name": "Ann"}, "Bo"]}, "Ann, Bo left"),
        ("system", {"template": "{d}", "d": {"i18n_text": {"en_us": "New"}}}, "New"),
        ("system", {"template": "{d}"}, "[system]"),
        ("vote", {"topic": "Lunch?", "options": ["a", "b"]}, "[vote: Lunch?, a / b]"),
        ("share_user", {"user_id": "ou_a"}, "[shared contact: ou_a]"),
        ("folder", A_TXT, "[folder: a.txt]"),
        (
            "location",
            {"name": "Pier", "longitude": "2", "latitude": "1"},
            "[location: Pier, latitude 1, longitude 2]",
        ),
        (
            "share_calendar_event",
            {"summary": "Tea", "start_time": "1760000000000", "end_time": "9" * 400},
            "[calendar event: Tea, from 2025-10-09 08:53 UTC]",
        ),
    ],
)
async def test_the_other_types(read, kind, content, expected):
    assert (await read(content, kind)).text == expected


@pytest.mark.parametrize(
    "unit", ["![", "<at id=a>", "<at    ", "` ``", "@_user_1", "&#1", "![](img_"]
)
async def test_odd_markdown_reads_quickly(read, unit):
    message = await read(md("/a " + unit * (150_000 // len(unit))))
    start = time.process_time()
    assert (message.command, message.attachments) == ("a", ())
    assert time.process_time() - start < 2


async def test_a_card_is_read_only_so_deep(read):
    card = {"elements": [plain("deep")]}
    for _ in range(100):
        card = {"elements": [card]}
    assert (await read({"header": {"title": plain("top")}, **card}, "interactive")).text == "top"
