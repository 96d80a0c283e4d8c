"""`lark-trio chat` in the terminal: people, forms, restarts and the keyboard."""

import json
import re

import pyte
import pytest
import trio
from pages import EXAMPLES
from support import ROOT, TESTS, message_body, run_cli
from terminal import at_terminal

GALLERY = TESTS / "bots/gallery.py"


async def play(script, *args):
    """Type each line, and find its words between it and the next."""
    typed = "\n".join(line for line, _ in script)
    status, out, err = await run_cli("chat", *args, stdin=typed.encode())
    answers = re.split(r"(?m)^(?!bot)\w+> .*\n", out)[1:]
    for (line, expected), answer in zip(script, answers, strict=True):
        assert expected in answer, line
    assert status == 0
    return err


async def test_cards_show_what_they_are_and_take_what_people_type():
    sent = '"why": "a b", "size": "l", "extras": ["milk", "sugar"], "boss": "ou_ann", '
    script = [
        ("/template", 'bot> [template] {"template_id":"AAq1","template_variable":{"who":"Ann"}}'),
        ("/form", "[:1 Submit]\n     why=...  Why? (required)\n     size=Small|Large  Size\n"),
        (":1 reason=x", "('reason=x' fills no field: write why=..., size=..., "),
        (":1 why=it's", "(a quote is not closed"),
        (":1 size=Huge", "no option 'Huge'"),
        (
            "：１\u3000why＝“a b” size=Large extras=milk，sugar boss=ann urgent=yes",
            sent + '"day": "2025-06-10 +0800", "urgent": true}',
        ),
        ("/controls", "[:1 Go]  [:2 Go]  [:3 Break]"),
        (":1", '{"n": 1}'),
        (":2", f'{{"n": {2**63 + 1}}}'),
        (":1 a=b", "sends no form"),
        (":5", "only opens a link"),
        (":4", 'bot (edited)> [template] {"template_id":"AAq2"}'),
        ("：skip 1h", "as in :skip 3600"),
        ("：） :smile:", "Echo: ：） :smile:"),
    ]
    assert await play(script, GALLERY) == ""


async def test_several_people_and_the_chats_that_the_bot_names():
    script = [
        ("/tell ou_ann", "bot (to Ann)> From ou_you"),
        ("/tell oc_ops", "bot (in oc_ops)> From ou_you"),
        ("/tell boss@example.com", "bot (to boss@example.com)> From ou_you"),
        ("/controls", "[:1 Go]"),
        (":as 张三", "(you are 张三, ou_5f204e09)"),
        (":1", "there is no button"),  # the card is in another's chat
        ("/display", "@ou_5f204e09 look"),
        (":as bot", "choose another name"),
        (":as you", "(you are You, ou_you)"),
        ("hi ＠张三你好 @ann @anna", "Echo: hi @张三你好 @Ann @anna"),
        (":as", "(You: ou_you, Ann: ou_ann, boss@example.com: ou_boss_example_com, 张三: "),
    ]
    assert await play(script, GALLERY) == ""


async def test_one_person_asks_and_another_approves_after_a_restart():
    script = [
        ("/approve", "approver=NAME  Who decides? (required)"),
        (":1 subject=tea approver=Ann", "bot (to Ann)> Approval needed"),
        (":restart", "restarted"),
        (":as Ann", "you are Ann"),
        (":1", "bot (to You)> Approved: tea"),
    ]
    assert await play(script, ROOT / "examples/approval.py") == ""


def dead(name, **fields):
    """As `inbox show` prints it."""
    header = {"event_id": name, "event_type": "im.message.receive_v1"}
    body = message_body(f"om_{name}", **fields)
    body["sender"]["sender_id"]["open_id"] = "ou_far"
    return {"key": name, "payload": {"schema": "2.0", "header": header, "event": body}}


async def test_dead_events_are_replayed_from_a_file(tmp_path):
    bot = {"key": "@_user_1", "id": {"open_id": "ou_real"}, "name": "R", "mentioned_type": "bot"}
    in_group = dead("a", text="@_user_1 one", chat_id="oc_far", chat_type="group", mentions=[bot])
    lines = "".join(f"{json.dumps(dead(name, text=name))}\r\n" for name in "bc")
    (tmp_path / "one.json").write_text(json.dumps(in_group, indent=2))
    (tmp_path / "two lines.json").write_bytes(lines.encode("utf-16"))
    (tmp_path / "cut.json").write_text(json.dumps(dead("d")) + "\n{")
    script = [
        (":help", ":replay FILE"),
        (":replay", "write :replay FILE"),
        (":replay none.json", "No such file"),
        (":replay cut.json", "that is no event"),
        (":replay 'two lines.json'", "bot (to ou_far)> Echo: b\nbot (to ou_far)> Echo: c\n"),
        (":replay one.json", "bot (in oc_far)> Echo: one"),
        (":as ou_far", "you are ou_far"),
        ("more", "bot> Echo: more"),
    ]
    assert await play(script, GALLERY) == ""


BOT = """
import lark_trio, lark_trio.aio
client = {kind}.Client("cli_real", "secret", inbox="sqlite:///real.db")
starts = []

@client.lifespan
async def life(client):
    starts.append(1)
    yield

@client.on_message()
async def answer(message):
    count = await client.state.update("n", lambda n: (n or 0) + 1)
    try:
        found = await message.api.request("GET", "/wiki/" + message.text)
    except lark_trio.ApiError as error:
        found = error
    await message.reply(f"start {{len(starts)}}, message {{count}}: {{found}}")
"""
FAKES = """
import anyio, sniffio

async def loop(request):
    await anyio.sleep(0)
    return {"on": sniffio.current_async_library()}

def setup(platform):
    platform.chat("Bea", group=True).as_user("Cai")
    platform.route("GET", "/wiki/loop", loop)
    platform.route("GET", "/wiki/broken", lambda request: 1 / 0)
"""


@pytest.mark.parametrize(("kind", "loop"), [("lark_trio", "trio"), ("lark_trio.aio", "asyncio")])
async def test_a_setup_file_and_a_restart(tmp_path, kind, loop):
    (tmp_path / "bot.py").write_text(BOT.format(kind=kind))
    (tmp_path / "fakes.py").write_text(FAKES)
    script = [
        (":as", "(You: ou_you, Bea: ou_bea, Cai: ou_cai)"),
        ("loop", f"start 1, message 1: {{'on': '{loop}'}}"),
        (":restart", "(the bot has restarted)"),
        (":skip 60", ""),
        ("broken", "ZeroDivisionError"),
        ("loop", "start 2, message 3"),
    ]
    err = await play(script, "bot", "--setup", "fakes.py")
    assert ("the route GET /wiki/broken failed" in err, "fakes.py" in err) == (True, True)
    assert not (tmp_path / "real.db").exists()


RECORDER = """
import lark_trio
client = lark_trio.Client.from_env()

@client.on_message()
async def record(message):
    path = "/bitable/v1/apps/a/tables/t/records"
    await message.reply(str(await client.api.request("POST", path, json={"fields": {"a": 1}})))
"""


async def test_the_manuals_setup_file(tmp_path):
    (tmp_path / "bot.py").write_text(RECORDER)
    (tmp_path / "fakes.py").write_text(EXAMPLES["chat-setup"])
    script = [(":as cai", "you are Cai"), ("hi", "'record_id': 'rec1', 'fields': {'a': 1}")]
    assert await play(script, "bot", "--setup", "fakes.py") == ""


SLOW_BOT = """
import lark_trio, trio
client = lark_trio.Client.from_env()

@client.on_message()
async def answer(message):
    while message.text == "later" and not await trio.Path("now").exists():
        await trio.sleep(0.05)
    await message.reply(f"got {message.text}")
"""


@pytest.mark.parametrize("leave", ["\x03", "\x15\x04"])
async def test_a_line_can_be_edited_and_the_bot_does_not_write_into_it(tmp_path, leave):
    (tmp_path / "bot.py").write_text(SLOW_BOT)
    async with at_terminal("chat", "bot", env={"TERM": "xterm", "LC_ALL": "C.UTF-8"}) as terminal:
        await terminal.expect("Type a message")
        for keys, got in [("a中c\x1b[D\x7fb\n", "abc"), ("\x1b[Ad\n", "abcd")]:
            await terminal.edits()
            await terminal.type(keys)
            await terminal.expect(f"bot> got {got}\n")
        await terminal.edits()
        await terminal.type("later\n")
        await terminal.expect("later\n")
        await terminal.edits()
        await terminal.type("half")
        await terminal.expect("half")
        await trio.Path("now").touch()
        await terminal.expect("bot> got later\nhalf")
        pyte.Stream(screen := pyte.Screen(100, 20)).feed(terminal.shown.replace("\n", "\r\n"))
        assert [line.strip() for line in screen.display if line.strip()][-3:] == [
            "later",
            "bot> got later",
            "half",
        ]
        await terminal.type(leave)
        assert (await terminal.status(), terminal.is_editing) == (0, False)
