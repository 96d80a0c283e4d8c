import pytest
from replaying import bot, fail_once
from support import every_inbox, on_both


@every_inbox
@on_both
async def test_each_map_lists_only_its_own_keys(platform, inbox):
    client, chat, seen = bot(platform, inbox), platform.chat(), []

    @client.on_message()
    async def note(message):
        seen.append([await m.keys() for m in (message.state, message.chat_state, client.state)])
        await message.state.set("mine", 1)
        await message.chat_state.set("ours", 1)
        await client.state.set("later", 1)
        fail_once(message)

    for key in ('a"b', "a\nc", "a%", "茶", 7):
        await client.state.set(key, 1)
    await client.state.set("a gone", 1, ttl=5)
    async with platform.serve(client):
        await platform.advance(10)
        await (await chat.say("hi")).handled()
        await (await chat.say("hi")).handled()
        assert await client.state.keys("a") == ["a\nc", 'a"b', "a%"]
        assert await client.state.keys('a"') == ['a"b']
        assert await client.state.keys("oc_") == []
    first = ["7", "a\nc", 'a"b', "a%", "茶"]
    assert seen[0] == seen[1] == [[], [], first]  # a second run reads what the first did
    assert seen[2] == [["mine"], ["ours"], sorted([*first, "later"])]
    with pytest.raises(TypeError, match="a key is"):
        await client.state.keys(None)
