"""Typed events, filters, hooks, chat order and dialogues."""

import json
import time
from contextlib import asynccontextmanager

import anyio
import pytest
import trio
from support import CLICK, MESSAGE, codes, message_body, on_both, outcomes, toast

import lark_trio
from lark_trio import Limits, Timing, cards, filters

BOT = {"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Bot"}
BOB = {"key": "@_user_10", "id": {"open_id": "ou_bob"}, "name": "Bob @_user_1"}
POST = {
    "title": "Title",
    "content": [
        [{"tag": "text", "text": "see "}, {"tag": "a", "text": "this", "href": "http://x"}],
        [{"tag": "at", "user_id": "@_user_10"}, {"tag": "emotion", "emoji_type": "OK"}],
        [{"tag": "img", "image_key": "img_1"}, {"tag": "new", "text": "!"}, None],
        [{"tag": "code_block", "language": "GO", "text": "x := 1\n"}],
    ],
}
POST_TEXT = "Title\nsee [this](http://x)\n@Bob @_user_1:OK:\n[image]!\n```go\nx := 1\n```"


@pytest.fixture
def client(platform):
    return platform.client()


async def received(platform, client, *conditions, **fields):
    """The message, if `on_message(*conditions)` takes it."""
    seen = []

    @client.on_message(*conditions)
    async def handler(message):
        seen.append(message)

    async with platform.serve(client):
        assert await codes(await platform.push(MESSAGE, message_body(**fields))) == [200]
    return seen[0] if seen else None


@pytest.mark.parametrize(
    ("kind", "content", "text"),
    [
        ("text", {"text": " @_user_1  hi @_user_10, @_all"}, "hi @Bob @_user_1, @all"),
        ("text", {"text": "@_user_10 ask @_user_1"}, "@Bob @_user_1 ask @Bot"),
        ("post", POST, POST_TEXT),
        ("post", {"en_us": POST}, POST_TEXT),
        ("post", {"content": [[{"tag": "at", "user_id": "@_user_1"}, {"text": " look"}]]}, "look"),
        ("image", {"image_key": "img_1"}, "[image]"),
        ("file", {"file_key": "f", "file_name": "a.pdf"}, "[file: a.pdf]"),
        ("media", {"file_key": "f", "file_name": "a.mp4"}, "[video: a.mp4]"),
        ("audio", {"file_key": "f", "duration": 3}, "[audio]"),
        ("interactive", {"title": "T", "elements": [[{"tag": "text", "text": "b"}]]}, "T\nb"),
        ("interactive", {}, "[card]"),
        ("location", {"name": "Pier 4"}, "[location: Pier 4]"),
        ("todo", {"summary": {"content": [[{"tag": "text", "text": "milk"}]]}}, "[todo: milk]"),
        ("system", {"template": "{from_user} left", "from_user": ["Ann"]}, "Ann left"),
        ("merge_forward", "Merged and Forwarded Message", "[forwarded messages]"),
        ("hologram", {"depth": 3}, "[hologram]"),
        ("text", "", ""),
        ("text", {"text": 7}, ""),
        ("post", {"content": {"a": 1}, "title": []}, "[post]"),
    ],
)
@on_both
async def test_text_reads_well_for_every_type(platform, client, kind, content, text):
    content = content if isinstance(content, str) else json.dumps(content)
    message = await received(
        platform, client, message_type=kind, content=content, mentions=[BOT, BOB]
    )
    assert message.text == text


@on_both
async def test_a_messages_fields(platform, client):
    fields = {"thread_id": "omt_1", "parent_id": "om_0", "create_time": "1760000000500", "new": 1}
    post = {"message_type": "post", "content": json.dumps(POST)}
    message = await received(platform, client, mentions=[BOB], **fields, **post)
    assert (message.sender, message.chat_id) == (lark_trio.User("ou_ann"), "oc_1")
    assert (message.thread_id, message.parent_id, message.is_direct) == ("omt_1", "om_0", True)
    assert message.sent_at.timestamp() == 1760000000.5
    assert message.mentions == (lark_trio.Mention("ou_bob", BOB["name"]),)
    assert [(a.kind, a.key) for a in message.attachments] == [("image", "img_1")]
    assert message.data["message"]["new"] == 1


@pytest.mark.parametrize("junk", [None, 7, "x", [], [[]], {"id": []}])
@on_both
async def test_no_field_of_a_typed_event_fails_on_junk(platform, client, junk):
    names = [
        "sender",
        "message",
        "action",
        "context",
        "operator",
        "operator_id",
        "user_id",
        "reaction_type",
    ]
    inner = dict.fromkeys(["mentions", "content", "create_time", "chat_id", "value"], junk)
    types = [MESSAGE, CLICK, "im.message.reaction.created_v1", "application.bot.menu_v6"]
    read = []

    @client.on("*")
    async def read_everything(event):
        public = {name for name in dir(event) if not name.startswith("_")}
        read.extend(getattr(event, name) for name in public - {"conversation"})  # it may have none

    async with platform.serve(client):
        for event_type in [*types, "im.chat.member.bot.added_v1"]:
            for value in (junk, inner):
                assert await codes(
                    await platform.push(event_type, dict.fromkeys(names, value))
                ) == [200]
    assert len(read) > 100


@on_both
async def test_the_other_typed_events(platform, client):
    chat, seen = platform.chat(), []
    ann = {"open_id": "ou_ann"}

    @client.on_reaction()
    async def reaction(event):
        seen.append((event.added, event.emoji, event.operator.open_id))

    @client.on_bot_added()
    async def added(event):
        await event.reply(f"hello {event.chat_name}")

    @client.on_bot_removed()
    async def removed(event):
        seen.append(event.chat_id)

    @client.on_menu(filters.menu("help"))
    async def menu(event):
        await event.reply(event.key)

    async with platform.serve(client):
        await platform.push("im.chat.member.bot.added_v1", {"chat_id": chat.id, "name": "Team"})
        greeting = await chat.next_message()
        await outcomes(await chat.react(greeting, "OK"))
        for key in ("other", "help"):
            await platform.push(
                "application.bot.menu_v6", {"operator": {"operator_id": ann}, "event_key": key}
            )
        assert (greeting.text, (await chat.next_message()).text) == ("hello Team", "help")
        await outcomes(await platform.push("im.chat.member.bot.deleted_v1", {"chat_id": "oc_9"}))
    assert seen == [(True, "OK", "ou_ann"), "oc_9"]


async def is_long(message):
    await anyio.lowlevel.checkpoint()
    return len(message.text) > 3


@pytest.mark.parametrize(
    ("condition", "passes", "fails"),
    [
        (filters.direct, {}, {"chat_type": "group"}),
        (filters.group, {"chat_type": "group"}, {}),
        (filters.mentions_bot, {"mentions": [BOB, BOT]}, {"text": "@_all", "mentions": [BOB]}),
        (
            filters.command("/go"),
            {"text": "@_user_1 ／GO on", "mentions": [BOT]},
            {"text": "/gone"},
        ),
        (filters.pattern(r"\d+"), {"text": "no 12"}, {}),
        (filters.sender("ou_ann") & filters.chat("oc_1"), {}, {"chat_id": "oc_2"}),
        (filters.sender("ou_x", "") | ~filters.direct, {"chat_type": "group"}, {}),
        (
            filters.max_age(3600),
            {"create_time": str(int(time.time() * 1000))},
            {"create_time": "1e12"},
        ),
        (lambda message: message.text == "yes", {"text": "yes"}, {}),
        (filters.Filter(is_long), {"text": "long"}, {}),
    ],
)
@on_both
async def test_filters(platform, condition, passes, fails):
    assert await received(platform, platform.client(), condition, **passes)
    assert not await received(platform, platform.client(), condition, **fails)


@on_both
async def test_command_arguments_and_the_match(platform, client):
    message = await received(platform, client, filters.pattern(r"(\d+)"), text="/Buy  12\neggs ")
    assert (message.command, message.arguments, message.match[1]) == ("buy", "12\neggs", "12")
    with pytest.raises(TypeError, match="&"):
        _ = filters.direct and filters.group


@on_both
async def test_a_mention_is_not_missed_when_the_bots_id_cannot_be_fetched(platform, client):
    @client.on_message(filters.mentions_bot)
    async def handler(message):
        await message.reply("here")

    platform.fail("/bot/v3/info", code=99991401)
    async with platform.serve(client):
        chat = platform.chat(group=True)
        await chat.say("hi", mention_bot=True)
        assert (await chat.next_message()).text == "here"
    assert client.stats.events[MESSAGE, "failed"] == 1


async def test_middleware_the_error_hook_and_the_lifespan(platform, client):
    log = []

    @client.lifespan
    async def resources(bot):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep_forever)
            log.append(f"open {bot.status.state} {(await bot.api.bot())['app_name']}")
            yield
            log.append("close")
            nursery.cancel_scope.cancel()

    for name in ("outer", "inner"):

        @client.middleware
        async def layer(event, call_next, name=name):
            log.append(name)
            return None if event.data.get("blocked") else await call_next()

    @client.on_error
    async def broken_hook(event, error):
        log.append(repr(error))
        raise RuntimeError

    @client.on(CLICK)
    async def handler(event):
        return {"n": 1 // event.data["n"]}

    async with platform.serve(client):
        acks = [
            await (await platform.push(CLICK, d)).ack()
            for d in ({"n": 1}, {"blocked": 1}, {"n": 0})
        ]
    assert [(ack.code, ack.result) for ack in acks] == [(200, {"n": 1}), (200, {}), (500, None)]
    assert log[:6] == ["open connecting Bot", "outer", "inner", "outer", "outer", "inner"]
    assert log[6].startswith("ZeroDivisionError")
    assert log[7:] == ["close"]


@pytest.mark.parametrize("crashes", [True, False])
async def test_a_lifespans_task_cannot_fail_silently_or_hang_the_stop(
    clock, platform, client, crashes
):
    async def background():
        await trio.sleep(5 if crashes else 1e6)
        raise KeyError("background")

    @client.lifespan
    @asynccontextmanager
    async def resources(bot):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(background)
            yield

    if crashes:
        with pytest.raises(KeyError):
            await client.serve()
    else:
        async with platform.serve(client):
            pass
    assert await platform.links[0].closed() == 1000
    assert trio.current_time() < 12


async def test_one_chat_is_in_order_and_starves_no_other(clock, platform):
    client, log = platform.client(limits=Limits(concurrency=3)), []

    @client.on_message(filters.command("stop"), ordered=False)
    async def stop(message):
        log.append("stop")

    @client.on_message()
    async def slow(message):
        await trio.sleep(1 + 1 / int(message.text))
        log.append(int(message.text))

    @client.on_card_action()
    async def click(event):
        log.append("click")

    async with platform.serve(client):
        busy, calm = platform.chat(), platform.chat("Bob")
        for n in range(1, 7):
            await busy.say(str(n))
        await calm.say("100")
        await codes(await busy.say("/stop"))
        await platform.push(CLICK, {"context": {"open_chat_id": busy.id}})
    assert log == ["stop", "click", 100, 1, 2, 3, 4, 5, 6]


async def test_a_flooding_chat_leaves_room_in_the_queue(clock, platform):
    client = platform.client(limits=Limits(queue_events=20), timing=Timing(grace_period=0))

    @client.on_message()
    async def hang(message):
        await trio.sleep_forever()

    async with platform.serve(client):
        busy, calm = platform.chat(), platform.chat("Bob")
        flood = await codes(*[await busy.say("x") for _ in range(40)])
        assert 14 <= flood.count(200) <= 17
        assert await codes(await calm.say("a"), await calm.say("b")) == [200, 200]


@pytest.mark.parametrize("eager", [False, True])
async def test_a_dialogue_is_straight_line_code(clock, platform, eager):
    client, others = platform.client(limits=Limits(concurrency=2)), []

    @client.on_message(filters.command("stop"), ordered=False)
    async def stop(message):
        others.append("stop")

    @client.on_message(filters.command("join"))
    async def join(message):
        await message.reply("Name?")
        name = await message.wait_for_message(timeout=60)
        form = cards.form("f", cards.text_input("team", "Team"))
        click = await name.wait_for_click(await name.reply(cards.card(form)), timeout=60)
        await click.answer(cards.toast("ok"))
        await click.reply(f"{name.text} of {click.form['team']}")
        try:
            await message.wait_for_message(timeout=30)
        except TimeoutError:
            await message.reply("Bye")

    @client.on_message()
    async def rest(message):
        others.append(message.text)

    async with platform.serve(client):
        ann = platform.chat(group=True)
        bob = ann.as_user("Bob")
        await ann.say("/join")
        if not eager:
            await trio.sleep(5)
        await bob.say("not Ann")
        await ann.say("/stop")
        assert await codes(await ann.say("Ann")) == [200]
        assert (await ann.next_message()).text == "Name?"
        card = await ann.next_message()
        assert "somebody else" in toast(await bob.click(card, "Submit", form={"team": "red"}))
        assert (await ann.click(card, "Submit", form={"team": "blue"})).result == cards.toast("ok")
        assert (await ann.next_message()).text == "Ann of blue"
        assert (await ann.next_message(timeout=40)).text == "Bye"
    assert sorted(others) == ["not Ann", "stop"]
    assert client.stats.queued == 0


async def test_a_click_that_comes_before_the_wait_is_not_lost(clock, platform, client):
    @client.on_message()
    async def ask(message):
        card = await message.reply(cards.card(cards.button("Go", {"go": 1})))
        await trio.sleep(0.5)
        await message.reply(str((await message.wait_for_click(card, timeout=5)).value))

    async with platform.serve(client):
        chat = platform.chat()
        await chat.say("hi")
        assert (await chat.click(await chat.next_message(), "Go")).code == 200
        assert (await chat.next_message()).text == "{'go': 1}"


async def test_a_card_is_updated_after_slow_work(clock, platform, client):
    @client.on_card_action(filters.value("go"))
    async def work(click):
        await click.update(cards.card("working"))
        await trio.sleep(5)
        await click.update(cards.card("done"))

    async with platform.serve(client):
        chat = platform.chat()
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        card = await chat.next_message()
        assert (await chat.click(card, "Go")).seconds < 1
        await platform.until(lambda: card.text == "done")


@pytest.mark.parametrize(
    ("listed", "ids", "tenant", "passes"),
    [
        ("ou_ann", {"open_id": "ou_ann"}, "other", True),
        ("on_ann", {"union_id": "on_ann"}, "other", True),
        ("ann", {"user_id": "ann"}, "ours", True),
        ("ann", {"user_id": "ann"}, "other", False),
        ("ann", {"user_id": "ann"}, None, False),
        ("ou_ann", {"user_id": "ou_ann"}, "other", False),
        ("ou_ann", {"user_id": "ou_ann"}, "ours", False),
        ("on_ann", {"user_id": "on_ann"}, "ours", False),
    ],
)
async def test_an_id_matches_its_own_kind_and_tenant(platform, listed, ids, tenant, passes):
    client, seen, ids = platform.client(), [], {"open_id": "ou_eve"} | ids
    router = lark_trio.Router(filters.sender(listed))

    @router.on("*")
    async def keep(event):
        seen.append(event.type)

    client.include(router)
    bodies = {
        MESSAGE: message_body() | {"sender": {"sender_id": ids, "tenant_key": tenant}},
        "card.action.trigger": {"operator": ids | {"tenant_key": tenant}},
        "im.chat.member.bot.added_v1": {"operator_id": ids, "operator_tenant_key": tenant},
    }
    async with platform.serve(client):
        for kind, body in bodies.items():
            await outcomes(await platform.push(kind, body, tenant="ours"))
    assert seen == (list(bodies) if passes else [])


async def test_a_user_id_lets_nobody_into_a_store_app(platform):
    client, seen = platform.client(store_app=True), []

    @client.on_message(filters.sender("ann", "ou_bo"))
    async def keep(message):
        seen.append(message.sender.open_id)

    async with platform.serve(client, webhook=True):
        await platform.push_ticket()
        for who in ("ou_eve", "ou_bo"):
            sender = {"sender_id": {"open_id": who, "user_id": "ann"}, "tenant_key": "any"}
            body = message_body(f"om_{who}") | {"sender": sender}
            await outcomes(await platform.push(MESSAGE, body, tenant="any"))
    assert seen == ["ou_bo"]


async def test_a_group_that_has_only_translated_names(platform):
    client, body = platform.client(), {"chat_id": "oc_1", "i18n_names": {"en_us": "Ops"}}
    seen = []

    @client.on_bot_added()
    async def keep(event):
        seen.append(event.chat_name)

    async with platform.serve(client):
        await outcomes(await platform.push("im.chat.member.bot.added_v1", body))
    assert seen == ["Ops"]
