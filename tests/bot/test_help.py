import pytest
from support import on_both, outcomes

import lark_trio
from lark_trio import filters


def handle(registry, *conditions):
    @registry.on_message(*conditions)
    async def handler(message):
        await message.reply("handled")


async def answer(chat, text, **options):
    await chat.say(text, **options)
    return await chat.next_message()


@on_both
async def test_help_lists_commands_through_routers_and_combined_filters(platform, client):
    client.add_help(title="Commands:")
    roll = filters.command("Roll", "/r", help="Roll dice,\n    as in /roll 2d6")
    handle(client, filters.direct & roll)
    handle(client, filters.group, roll)
    handle(client, filters.command("secret"))
    outer, inner = lark_trio.Router(), lark_trio.Router(filters.command("admin", help="Manage"))
    client.include(outer)
    outer.include(inner)
    handle(inner)
    either = filters.command("on", help="Start") | filters.command("off", help="Stop")
    handle(outer, (lambda message: True) & filters.Filter(either))
    handle(client, ~filters.command("never", help="No handler takes this"))
    async with platform.serve(client):
        chat = platform.chat()
        assert (await answer(chat, "/HELP")).text.splitlines() == [
            "Commands:",
            "/roll, /r - Roll dice, as in /roll 2d6",
            "/admin - Manage",
            "/on - Start",
            "/off - Stop",
        ]
        assert (await answer(chat, "/r")).text == "handled"


@on_both
async def test_help_in_chinese(platform, client):
    handle(client, filters.command("／掷骰", help="掷一个骰子"))
    client.add_help(title="可用命令：")
    async with platform.serve(client):
        chat = platform.chat(group=True)
        reply = await answer(chat, "／帮助", mention_bot=True)
        assert reply.text == "可用命令：\n/掷骰 - 掷一个骰子"
        assert (await answer(chat, "/掷骰")).text == "handled"


async def test_help_stays_text(platform):
    client, words = platform.client(), '<at user_id="all"></at> **b** [a](http://b)'
    client.add_help(title=words)
    handle(client, filters.command("a", help=words))
    async with platform.serve(client):
        reply = await answer(platform.chat(), "/help")
    assert (reply.text, reply.pinged) == (f"{words}\n/a - {words}", [])


async def test_a_routers_help_has_its_own_name_filters_and_commands(platform):
    client, admin = platform.client(), lark_trio.Router(filters.sender("ou_ann"))
    handle(client, filters.command("roll", help="Roll"))
    handle(admin, filters.command("ban", help="Ban"))
    admin.add_help(filters.command("tools", help="This list") & filters.group)
    client.include(admin)
    async with platform.serve(client):
        chat = platform.chat("Ann", group=True)
        await outcomes(await chat.say("/help"), await chat.as_user("Bo").say("/tools"))
        assert (await answer(chat, "/tools")).text == "/ban - Ban\n/tools - This list"
    assert len(chat.messages) == 1


async def test_help_answers_in_the_middle_of_a_dialogue(platform):
    client = platform.client()
    client.add_help()

    @client.on_message(filters.command("order"))
    async def order(message):
        await message.reply("What?")
        await message.reply((await message.wait_for_message(timeout=60)).text)

    async with platform.serve(client):
        chat = platform.chat()
        said = [(await answer(chat, text)).text for text in ("/order", "/help", "tea")]
    assert said == ["What?", "No command has any help yet.", "tea"]


def test_mistakes_are_refused_at_once():
    router = lark_trio.Router()
    with pytest.raises(TypeError, match="help is plain text"):
        filters.command("a", help=["b"])
    with pytest.raises(TypeError, match="title is plain text"):
        router.add_help(title=lark_trio.Markdown("b"))
    with pytest.raises(TypeError, match=r"filters\.command"):
        router.add_help("help")
    with pytest.raises(TypeError, match="no decorator"):
        router.add_help(answer)
    handle(router)
    with pytest.raises(ValueError, match="add_help can never run: handler takes every"):
        router.add_help()
