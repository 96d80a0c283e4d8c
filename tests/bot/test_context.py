"""Quotes, forwards, history, names, comments, voice and video, and the controls that test them."""

import datetime
import json

import anyio
import pytest
import trio
from media import FILM, OPUS
from pages import run
from support import on_both, outcomes, recorder, run_cli

import lark_trio
from lark_trio import ApiError, Audio, File, Markdown, Mention, Video, cards
from lark_trio.testing import Platform, Response

PNG = b"\x89PNG\r\n"


def count(platform, path):
    return sum(path in request.path for request in platform.requests)


def plain(words):
    return {"tag": "plain_text", "content": words}


@on_both
async def test_the_quoted_message(platform):
    client, chat = platform.client(), platform.chat()
    seen = recorder(client)
    async with platform.serve(client):
        file = await chat.send_file("a.txt", b"data", deliver=False)
        await outcomes(await chat.say("this", quote=file), await chat.say("plain"))
    quoting, alone = sorted(seen, key=lambda message: message.parent_id is None)
    parent = await quoting.parent()
    assert isinstance(parent, lark_trio.Message)
    assert (parent.text, parent.sender.open_id, parent.is_direct) == (
        "[file: a.txt]",
        "ou_ann",
        True,
    )
    assert await parent.attachments[0].read() == b"data"
    assert (await alone.parent(), await alone.forwarded()) == (None, [])
    with pytest.raises(RuntimeError, match="only a handler can wait"):
        await (await client.api.message(file.message_id)).wait_for_message(timeout=1)
    async with platform.serve(client):
        await chat.recall(file)
    assert await quoting.parent() is None
    for call in (parent.reply("late"), client.api.message(file.message_id)):
        with pytest.raises(ApiError) as refusal:
            await call
        assert refusal.value.code == 230011
    platform.fail("/messages/", code=230027)
    with pytest.raises(ApiError, match="im:message:readonly"):
        await quoting.parent()


async def test_a_reply_to_the_parent_is_once_for_each_question(platform):
    client, chat, runs = platform.client(), platform.chat(), []

    @client.on_message()
    async def answer(message):
        await (await message.parent()).reply("42")
        runs.append(message.text)
        assert len(runs) > 1

    async with platform.serve(client):
        news = await chat.say("news", deliver=False)
        first = await chat.say("a", quote=news)
        assert await outcomes(first) == ["handled"]
        await outcomes(await chat.say("b", quote=news))
    assert [(m.text, m.reply_to) for m in chat.messages] == [("42", news.message_id)] * 2


@on_both
async def test_nested_forwards(platform):
    api, chat, other = platform.client().api, platform.chat(), platform.chat("Bo")
    one, two = [await other.say([n, chat], deliver=False) for n in "12"]
    file = await other.send_file("a.txt", b"data", deliver=False)
    inner = await other.forward(two, file, deliver=False)
    three = await other.say(["3", chat], deliver=False)
    outer = await chat.forward(one, inner, three, deliver=False)
    found = await (await api.message(outer.message_id)).forwarded()
    assert [m.text for m in found] == ["1@Ann", "2@Ann", "[file: a.txt]", "3@Ann"]
    assert {m.sender.open_id for m in found} == {"ou_bo"}
    assert await found[2].attachments[0].read() == b"data"


@pytest.mark.parametrize("served_under", ["forward", "its own id"])
async def test_a_picture_in_a_forward(platform, served_under, tmp_path):
    chat = platform.chat()
    picture = await chat.send_file("a.png", PNG, image=True, deliver=False)
    forward = await chat.forward(await chat.forward(picture, deliver=False), deliver=False)
    (inside,) = await (await platform.client().api.message(forward.message_id)).forwarded()
    right = forward.message_id if served_under == "forward" else inside.message_id

    def serve(request):
        return PNG if request.ids["id"] == right else Response({"code": 234003}, 400)

    platform.route("GET", "/im/v1/messages/{id}/resources/{key}", serve)
    assert await inside.attachments[0].read() == PNG
    assert (await inside.attachments[0].save(tmp_path)).read_bytes() == PNG


@on_both
async def test_history_with_the_bots_own_messages(platform):
    api, chat = platform.client().api, platform.chat()
    for number in range(60):
        await chat.say(str(number), mention_bot=True, deliver=False)
    await (await api.send(chat.id, "oops")).recall()
    await api.send(chat.id, cards.card(cards.markdown("a **b**"), title="T"))
    await api.send(chat.id, [Mention("ou_ann"), " hi"])
    await api.send(chat.id, Markdown("*c*"))
    async with api.stream(chat.id) as out:
        await out.write("streamed")
    found = await api.history(chat.id, limit=55)
    own = ["T\na **b**", "@Ann hi", "*c*", "streamed"]
    assert [m.text for m in found] == [*map(str, range(9, 60)), *own]
    assert [m.from_bot for m in found[-5:]] == [False, True, True, True, True]
    raw = await api.request("GET", f"/im/v1/messages/{found[-4].message_id}")
    assert "**b**" not in json.dumps(raw)
    for wrong in ({"chat_or_thread_id": None}, {"chat_or_thread_id": chat.id, "limit": 0}):
        with pytest.raises(ValueError, match=r"oc_|1 or more"):
            await api.history(**wrong)


def fetched(message_id, text="", **fields):
    body = {"content": json.dumps({"text": text})}
    return {"message_id": message_id, "msg_type": "text", "body": body, **fields}


async def test_an_edited_text_has_no_paragraph_tags(platform):
    api, chat = platform.client().api, platform.chat()
    sent = await api.send(chat.id, "a")
    await sent.edit("b\n\nc")
    assert (await api.message(sent.message_id)).text == "b\n\nc"
    bot = {"key": "@_user_1", "id": "ou_bot", "name": "Bot"}
    item = fetched("om_1", "<p>@_user_1 /roll 2</p>", updated=True, mentions=[bot])
    platform.route("GET", "/im/v1/messages/{id}", lambda request: {"items": [item]})
    message = await api.message("om_1")
    assert (message.text, message.command, message.arguments) == ("/roll 2", "roll", "2")


async def test_a_forward_reads_in_the_order_of_writing(platform):
    def item(name, second, upper):
        return fetched(name, name, create_time=f"17600000{second:02}000", upper_message_id=upper)

    items = [fetched("om_1") | {"msg_type": "merge_forward"}, item("d", 30, "om_1")]
    items += [item("c", 2, "inner"), item("inner", 20, "om_1"), item("b", 1, "inner")]
    items += [item("a", 10, "om_1"), item("e", 40, "om_unlisted")]
    platform.route("GET", "/im/v1/messages/{id}", lambda request: {"items": items})
    forward = await platform.client().api.message("om_1")
    assert [message.text for message in await forward.forwarded()] == list("abcde")


async def test_a_name_in_any_language_and_a_list_that_is_cut_short(platform):
    api = platform.client().api
    names = {"i18n_names": {"zh_cn": "", "en_us": "Ops"}}
    platform.route("GET", "/im/v1/chats/{id}", lambda request: names)
    assert (await api.chat("oc_1")).name == "Ops"
    page = {"items": [{"member_id": "ou_a"}], "member_total": 300, "has_more": False}
    platform.route("GET", "/im/v1/chats/{id}/members", lambda request: page)
    page["trigger_security_conf_limit"] = False
    assert len(await api.members("oc_1")) == 1
    page["trigger_security_conf_limit"] = True
    with pytest.raises(ApiError, match="cut the list short"):
        await api.members("oc_1")


async def test_topics(platform):
    client, chat, seen = platform.client(), platform.chat(group=True), []

    @client.on_message()
    async def answer(message):
        seen.append(message)
        await message.reply(f"re {message.text}", in_thread=True)

    async with platform.serve(client):
        root = await chat.say("a")
        first = await chat.next_message()
        await outcomes(await chat.say("b", topic=first))
    assert first.thread_id.startswith("omt_")
    assert [m.thread_id for m in seen] == [None, first.thread_id]
    assert seen[1].parent_id == seen[1].data["message"]["root_id"] == root.message_id
    assert [m.text for m in await client.api.history(first.thread_id)] == ["a", "re a", "b", "re b"]
    assert [m.text for m in await client.api.history(chat.id)] == ["a"]


@on_both
async def test_names_are_fetched_once(platform):
    api, chat = platform.client().api, platform.chat("Ann Lee", group=True)
    for number in range(120):
        chat.as_user(f"U{number}")
    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(api.user, chat.open_id)
    user = await api.user(chat.open_id)
    assert (user, user.name) == (lark_trio.User("ou_ann_lee"), "Ann Lee")
    assert await api.chat(chat.id) == lark_trio.ChatInfo(chat.id, "Group", "", False, "")
    (await api.members(chat.id)).clear()
    members = await api.members(chat.id)
    assert (len(members), members[0].name) == (121, "Ann Lee")
    assert (count(platform, "/users/"), count(platform, "/members")) == (1, 4)


@on_both
async def test_members_are_never_kept_but_a_request_is_shared(platform):
    api, admins, found = platform.client().api, ["ou_ann", "ou_bo"], []

    async def members(request):
        await anyio.sleep(0.1)
        return {"items": [{"member_id": who} for who in admins], "has_more": False}

    async def ask():
        found.append(len(await api.members("oc_admins")))

    platform.route("GET", "/im/v1/chats/{id}/members", members)
    async with api, anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(ask)
    admins.pop()
    await ask()
    assert (found, count(platform, "/members")) == ([2] * 5 + [1], 2)


async def test_a_slow_request_for_members_is_not_joined_late(clock, platform):
    api, admins = platform.client().api, ["ou_ann"]

    async def members(request):
        items = [{"member_id": who} for who in admins]
        await trio.sleep(5)
        return {"items": items, "has_more": False}

    platform.route("GET", "/im/v1/chats/{id}/members", members)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(api.members, "oc_admins")
        await trio.sleep(3)
        admins.clear()
        assert await api.members("oc_admins") == []


async def test_the_cache_is_bounded_in_time_and_size(clock, platform, monkeypatch):
    monkeypatch.setattr("lark_trio._api.cache.RECORDS", 2)
    client, asked = platform.client(), []
    for name, pause in [("a", 0), ("a", 290), ("a", 11), ("b", 0), ("c", 0), ("a", 0), ("c", 0)]:
        await trio.sleep(pause)
        await client.api.user(platform.chat(name).open_id)
        asked.append(count(platform, "/users/"))
    assert asked == [1, 1, 2, 3, 4, 5, 5]
    async with Platform() as other:
        assert (await other.attach(client).api.user(other.chat("C").open_id)).name == "C"


async def test_a_missing_scope_is_named_and_not_remembered(platform):
    api, chat = platform.client().api, platform.chat()
    for call, scope in [(api.chat, "im:chat:read"), (api.members, "im:chat.members:read")]:
        platform.fail("/chats/", code=99991672)
        with pytest.raises(ApiError, match=scope) as refusal:
            await call(chat.id)
        assert refusal.value.scopes == (scope,)
        assert await call(chat.id)
    platform.route("GET", "/contact/v3/users/{id}", lambda request: {"user": {"open_id": "ou_a"}})
    with pytest.raises(ApiError, match=r"contact:user\.base:readonly"):
        await api.user("ou_a")


async def test_a_refused_look_up_of_a_user_names_both_scopes(platform):
    platform.fail("/users/", code=99991672)
    with pytest.raises(ApiError, match=r"contact\.base:readonly and contact:user\.base:readonly"):
        await platform.client().api.user(platform.chat().open_id)


@on_both
async def test_comments(platform):
    client, chat, router = platform.client(), platform.chat(), lark_trio.Router()
    client.include(router)

    @router.on_comment(lambda comment: comment.text != "skip")
    async def answer(comment):
        await comment.reply(f"<{comment.sender.open_id}> {comment.text} {comment.quote}")

    async with platform.serve(client):
        await outcomes(await chat.comment("skip"))
        first = await chat.comment("aside", quote="p", mention_bot=False)
        for _ in range(25):
            await outcomes(await chat.comment("aside", under=first, mention_bot=False))
        await outcomes(await chat.as_user("Bo").comment("why?", under=first))
        assert (chat.comments, count(platform, "/replies")) == (["<ou_bo> why? p"], 3)
        await outcomes(await chat.comment("x" * 10_000))
    assert [len(text) for text in chat.comments[1:]] == [10_000, 10]
    assert count(platform, "/replies") == 3


@on_both
async def test_voice_and_video(platform, tmp_path):
    api, chat = platform.client().api, platform.chat()
    for _ in range(2):
        await api.send(chat.id, Audio(OPUS, duration=1.5), key="once")
    await api.send(chat.id, Video(FILM, duration=2, cover=PNG))
    await api.send(chat.id, File(b"film", name="a.mp4"))
    voice, video, _ = chat.messages
    assert (voice.kind, video.kind, video.file) == ("audio", "media", ("video.mp4", FILM))
    assert video.content["image_key"].startswith("img_")
    forms = [r.body for r in platform.requests if r.path.endswith("/files")]
    assert b"\r\n1500\r\n" in forms[0]
    assert b"\r\n2000\r\n" in forms[2]
    paths = [await m.attachments[0].save(tmp_path) for m in (await api.history(chat.id))[:2]]
    assert [path.suffix for path in paths] == [".ogg", ".mp4"]
    with pytest.raises(ValueError, match="Opus"):
        await api.send(chat.id, Audio(b"ID3"))
    for wrong in (-1, float("nan"), "3"):
        with pytest.raises((TypeError, ValueError), match="seconds"):
            Video(b"film", duration=wrong)


async def test_the_platform_refuses_what_does_not_match(platform):
    api, chat = platform.client().api, platform.chat()
    opus, stream = await api.upload(Audio(OPUS)), await api.upload(File(b"x", name="a.opus"))
    for kind, key, code in [
        ("file", opus, 230055),
        ("media", opus, 230055),
        ("audio", stream, 230055),
        ("audio", "file_x", 230017),
        ("folder", stream, 230001),
    ]:
        body = {"receive_id": chat.id, "msg_type": kind, "content": json.dumps({"file_key": key})}
        with pytest.raises(ApiError, match=str(code)):
            await api.request("POST", "/im/v1/messages?receive_id_type=chat_id", json=body)


OPTIONS = [{"text": plain("Tea"), "value": "t"}, {"text": plain("Milk"), "value": "m"}]


@on_both
async def test_choosing(platform):
    client, chat = platform.client(), platform.chat()
    seen = recorder(client)
    zone = {"timezone": "Asia/Shanghai"}
    cases = {
        "select_static": ("Tea", {"option": "t"}),
        "multi_select_static": (["m", "Tea"], {"options": ["m", "t"]}),
        "date_picker": (datetime.date(2026, 1, 2), {"option": "2026-01-02 +0800", **zone}),
        "picker_time": ("07:05", {"option": "07:05 +0800", **zone}),
        "checker": (False, {"checked": False}),
        "input": ("hi", {"input_value": "hi"}),
    }
    controls = [
        {"tag": tag, "name": tag, **({"options": OPTIONS} if "select" in tag else {})}
        for tag in cases
    ]
    folded = {"tag": "collapsible_panel", "header": {"title": plain("More")}}
    folded["elements"] = [cards.markdown("hidden")]
    form = cards.form("f", cards.text_input("days", "Days"))
    async with platform.serve(client):
        shown = folded | {"expanded": True, "elements": [cards.markdown("shown")]}
        await client.api.send(chat.id, cards.card(*controls, form, folded, shown))
        card = await chat.next_message()
        for tag, (choice, fields) in cases.items():
            await chat.choose(card, tag, choice)
            assert seen[-1].action == {"tag": tag, "name": tag, **fields}
        await chat.click(card, "Submit", form={"days": "3"})
        assert (seen[-1].action["name"], seen[-1].form) == ("f_submit", {"days": "3"})
        for name, said in [("days", "form="), ("select_static", "Milk")]:
            with pytest.raises(LookupError, match=said):
                await chat.choose(card, name, "Gin")
    assert card.text.endswith("More\nMore\nshown")


async def test_the_examples(platform):
    chat = platform.chat()
    async with platform.serve(run("context-quote", platform.client())["client"]):
        answer = await run("testing-users")["ask_about_a_quote"](platform)
        assert answer.text == "Ann, I read: The disk is full"
    client = run("context-voice", platform.client())["client"]
    async with platform.serve(run("context-comment", client)["client"]):
        await chat.send_voice(OPUS, duration=0.9)
        assert (await chat.next_message()).file == ("voice.opus", OPUS)
        await chat.comment("why", quote="p")
        assert await chat.next_comment() == "You asked 'why' about 'p'"


TERMINAL_BOT = """
import trio, lark_trio
from lark_trio import cards, filters
client, pressed = lark_trio.Client.from_env(domain="http://127.0.0.1:9"), trio.Event()

@client.on_message(filters.command("menu"))
async def menu(message):
    option = {"text": {"tag": "plain_text", "content": "Tea"}, "value": "t"}
    await message.reply(cards.card({"tag": "select_static", "name": "drink", "options": [option]}))

@client.on_message(filters.command("think"))
async def think(message):
    card = cards.card(cards.markdown("so") | {"element_id": "e"}, cards.button("Stop", {"a": 1}))
    card["config"]["streaming_mode"] = True
    await message.reply(card)
    await pressed.wait()
    await message.reply("stopped")

@client.on_message()
async def echo(message):
    around = [await message.parent(), *await message.forwarded()]
    await message.reply(" < ".join(m.text for m in [message, *around] if m))

@client.on_card_action()
async def act(click):
    if "option" in click.action:
        return cards.toast(click.action["option"])
    pressed.set()

@client.on_comment()
async def comment(comment):
    await comment.reply(comment.text.upper())

@client.on("im.message.recalled_v1")
async def recalled(event):
    await event.api.send(event.data["chat_id"], "gone")
"""


async def test_all_of_it_in_the_terminal(tmp_path):
    (tmp_path / "bot.py").write_text(TERMINAL_BOT)
    (tmp_path / "a.opus").write_bytes(b"OggS")
    script = {
        ":quote x": "(there is no message yet)",
        "a @all me@bot.io": "bot> a @all me@bot.io",
        ":voice a.opus": "bot> [audio]",
        ":quote b": "bot> b < [audio]",
        ":forward": "bot> [forwarded messages] < b < b < [audio]",
        ":recall": "bot> gone",
        ":topic c": "bot (topic)> c < gone",
        ":comment d": "bot (comment)> D",
        "/menu@bot": "[:choose drink Tea]",
        ":choose drink Tea": "(toast: t)",
        "/think": "[:1 Stop]",
        ":1": "> stopped",
    }
    status, out, err = await run_cli("chat", "bot:client", stdin="\n".join(script).encode())
    assert (status, err) == (0, "")
    assert [expected for expected in script.values() if expected not in out] == []
