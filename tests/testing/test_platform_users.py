"""What a test's users can send."""

import pytest
from support import on_both

import lark_trio
from lark_trio import cards, filters


@on_both
async def test_a_post_with_a_mention_and_images(platform, client, tmp_path):
    @client.on_message(filters.mentions_bot)
    async def look(message):
        images = [await attachment.read() for attachment in message.attachments]
        await message.reply(repr((message.kind, message.text, images)))

    (tmp_path / "b.png").write_bytes(b"two")
    async with platform.serve(client, raise_errors=True):
        chat = platform.chat(group=True)
        first, second = lark_trio.Image(b"one"), lark_trio.Image(tmp_path / "b.png")
        await chat.say([chat.bot, " ask ", chat.as_user("Bob"), first, "and\nthis", second])
        expected = ("post", "ask @Bob\n[image]\nand\nthis\n[image]", [b"one", b"two"])
        assert (await chat.next_message()).text == repr(expected)
        with pytest.raises(TypeError, match="cannot hold a File"):
            await chat.say([lark_trio.File(b"", "a")])


async def test_a_user_with_a_chinese_name_can_be_mentioned_on_a_card(platform):
    client = platform.client()

    @client.on_message()
    async def greet(message):
        await message.reply(cards.card(cards.mention(message.sender.open_id)))

    async with platform.serve(client, raise_errors=True):
        await (chat := platform.chat("张三")).say("hi")
        assert (await chat.next_message()).pinged == [chat.open_id]
        assert chat.open_id != platform.chat("李四").open_id
