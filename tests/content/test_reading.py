"""How received content reads: mentions, commands, posts, cards and the rest."""

import json
import time
from datetime import date

import pytest
from support import MESSAGE, message_body, outcomes

from lark_trio import cards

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
            await outcomes(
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
            "[image] [image: b]",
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
    "unit",
    [
        "<a ",
        "<a x",
        "<font a=",
        "<a href='",
        "<b ",
        "](",
        "](${",
        "![",
        "<at id=a>",
        "<at    ",
        "` ``",
        "@_user_1",
        "&#1",
        "![](img_",
    ],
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


def struck(node):
    return node | {"style": ["bold", "lineThrough"]}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([struck(text("Monday")), text(" Friday")], "~~Monday~~ Friday"),
        ([struck(text("Mon")), struck(text("day ")), text("Friday")], "~~Monday~~ Friday"),
        ([struck(at("@_user_2")), struck(text(" ")), text("me")], "~~@Bob Li~~ me"),
        ([text("a"), struck(text(" ")), text("b") | {"style": ["bold"]}], "a b"),
        ([text("a&nbsp;&lt;") | {"un_escape": True}, text("&lt;")], "a\xa0<&lt;"),
        ([text("a"), {"tag": "code_block", "text": "b"}, text("c")], "a\n```\nb\n```\nc"),
        ([{"tag": "hr"}], "---"),
        ([{"tag": "unheard_of"}], "[post]"),
    ],
)
async def test_a_paragraph(read, nodes, expected):
    assert (await read({"content": [nodes]})).text == expected


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("Ask <at id=ou_x mention_key=@_user_2></at>", "Ask @Bob Li"),
        ("Ask <at mention_key='@_user_7' id='ou_x'>X</at>", "Ask @X"),
        ("<at ids=ou_bob,ou_x></at> <at email=a@b.c></at>", "@Bob Li @ou_x @a@b.c"),
        ("<person id = 'ou_bot' show_name = true></person> did", "@Bot did"),
        ("<font color='red'>down</font> <text_tag color=red>P0</text_tag>", "down P0"),
        ("a<br>b<br/>c<hr>d", "a\nb\nc\n---\nd"),
        ("<a href='http://x/?a=1&amp;b'><font color=red>X</font></a>", "[X](http://x/?a=1&b)"),
        (
            "<link icon='i' url='http://x' pc_url=''>X</link> <a href=http://y/></a>",
            "[X](http://x) http://y/",
        ),
        ("<number_tag>1</number_tag> <raw>*</raw> <s>no</s>", "1 * ~~no~~"),
        ("<local_datetime millisecond='1760000000000'></local_datetime>", "2025-10-09 08:53 UTC"),
        (
            "<audio file_key='f'></audio> ![A cat](img_1) ![image](img_2)",
            "[audio] [image: A cat] [image]",
        ),
        ("List<a>, a <b and c> d, &#60;font> `<br>`", "List<a>, a <b and c> d, <font> `<br>`"),
    ],
)
async def test_no_tag_of_the_platforms_leaks(read, markdown, expected):
    card = cards.card({"tag": "markdown", "content": markdown})
    assert (await read(card, "interactive")).text == expected


OPENS = [{"type": "open_url", "default_url": "http://x"}]
TYPED_TABLE = {
    "tag": "table",
    "columns": [{"name": kind, "data_type": kind} for kind in ("lark_md", "persons", "date")],
    "rows": [
        {"lark_md": "<font color=red>a|b</font>", "persons": ["ou_bob"], "date": 1760000000000}
    ],
}
CHART = {"title": {"text": "Load"}, "data": {"values": [{"day": "Mon", "n": 2}]}}


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        (cards.link_button("Logs", "http://x"), "[button: Logs](http://x)"),
        (
            {"tag": "button", "text": plain("a"), "multi_url": {"url": "http://x"}},
            "[button: a](http://x)",
        ),
        (cards.button("Go", "go") | {"disabled": True}, "[button: Go, disabled]"),
        (cards.image("img_1", "CPU at 99%"), "[image: CPU at 99%]"),
        ({"tag": "img_combination", "img_list": [{}, {}]}, "[image]\n[image]"),
        (cards.checker("c", "Done", checked=True), "[x] Done"),
        (
            {"tag": "checker", "text": {"tag": "lark_md", "content": "<at id=ou_bob></at>"}},
            "[ ] @Bob Li",
        ),
        (cards.text_input("t", "Why", initial="No reason"), "[input: Why, No reason]"),
        (
            cards.select("s", "Drink", ["Tea", "Gin"], initial="Gin"),
            "[menu: Drink, Tea / Gin (chosen)]",
        ),
        (cards.person_picker("p", "Who", ["ou_bob"]), "[menu: Who, @Bob Li]"),
        (cards.date_picker("d", "When", initial=date(2026, 1, 2)), "[date: When, 2026-01-02]"),
        (
            {"tag": "overflow", "options": [{"text": plain("a"), "url": "http://x"}]},
            "[menu: [a](http://x)]",
        ),
        ({"tag": "person", "user_id": "ou_bob"}, "@Bob Li"),
        ({"tag": "person_list", "persons": [{"id": "ou_bob"}, {"id": "ou_x"}]}, "@Bob Li, @ou_x"),
        ({"tag": "audio", "file_key": "f"}, "[audio]"),
        (
            {"tag": "interactive_container", "elements": [plain("a")], "behaviors": OPENS},
            "a\n[link](http://x)",
        ),
        (
            {"tag": "markdown", "content": "[a]($u)", "href": {"u": {"url": "http://x"}}},
            "[a](http://x)",
        ),
        ({"header": {"text_tag_list": [{"tag": "text_tag", "text": plain("P0")}]}}, "P0"),
        (
            {"tag": "chart", "chart_spec": CHART},
            "[chart: Load]\n| day | n |\n| --- | --- |\n| Mon | 2 |",
        ),
        (
            TYPED_TABLE,
            "| lark_md | persons | date |\n| --- | --- | --- |\n"
            "| a\\|b | @Bob Li | 2025-10-09 08:53 UTC |",
        ),
    ],
)
async def test_all_that_a_card_shows(read, element, expected):
    assert (await read(cards.card(element), "interactive")).text == expected


DIGEST = [
    [{"tag": "button", "text": "Yes"}, {"tag": "button", "text": "No"}],
    [{"tag": "note", "elements": [{"tag": "img"}, at("@_user_2"), text("said")]}],
    [text("Pick"), {"tag": "select_static", "options": ["a", "b"], "placeholder": "One"}],
    [{"tag": "date_picker", "placeholder": "When", "initial_date": "2021-1-1"}],
]
NO_DIGEST = [[{"tag": "img"}, text("请升级至最新版本客户端，以查看内容")]]


@pytest.mark.parametrize(
    ("kind", "content", "expected", "files"),
    [
        (
            "interactive",
            {"title": "T", "elements": DIGEST},
            "T\n[button: Yes]\n[button: No]\n[image] @Bob Li said\nPick\n[menu: One, a / b]\n"
            "[date: When, 2021-1-1]",
            [],
        ),
        ("interactive", {"title": "T", "elements": NO_DIGEST}, "[card: T]", []),
        ("audio", {"file_key": "f", "speech_to_text": "Call me"}, "Call me", ["audio"]),
        ("audio", {"file_key": "f", "speech_to_text": " "}, "[audio]", ["audio"]),
        ("video", {"file_key": "f", "file_name": "a.mp4"}, "[video: a.mp4]", ["video"]),
        ("post", "not an object", "[post]", []),
        ("post", {"en_us": {"content": []}, "zh_cn": {"content": [[text("好")]]}}, "好", []),
        ("text", {"text": "<p>typed</p>"}, "<p>typed</p>", []),
        ("vote", {"topic": "T", "options": ["a"], "status": 1}, "[vote: T, a, closed]", []),
        ("calendar", {"title": "Tea", "organizer": "Ann"}, "[calendar event: Tea, by Ann]", []),
    ],
)
async def test_nothing_that_shows_is_missing(read, kind, content, expected, files):
    message = await read([content] if isinstance(content, str) else content, kind)
    assert (message.text, [a.kind for a in message.attachments]) == (expected, files)


async def test_content_of_any_shape_reads(platform):
    """Each value in a full card and a digest is swapped for each wrong one in turn."""

    def swapped(value):
        yield from (None, 7, "x", [[]], {"tag": []}, [{"tag": {}}])
        if isinstance(value, dict):
            yield from (value | {name: new} for name in value for new in swapped(value[name]))
        elif isinstance(value, list):
            yield from ([new] for item in value for new in swapped(item))

    elements = [TYPED_TABLE, {"tag": "chart", "chart_spec": CHART}, cards.checker("c", "C")]
    elements += [cards.select("s", "S", ["a"], initial="a"), cards.link_button("a", "http://x")]
    contents = [*swapped(cards.card(*elements)), *swapped({"elements": DIGEST})]
    items = [{"msg_type": "interactive", "body": {"content": json.dumps(c)}} for c in contents]
    platform.route("GET", "/im/v1/messages", lambda request: {"items": items})
    found = await platform.client().api.history("oc_1", limit=len(items))
    assert len([message for message in found if message.text]) == len(items) > 500
