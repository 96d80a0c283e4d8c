"""A conversation, read back from the platform."""

import pytest
from pages import run
from support import on_both, outcomes, recorder

from lark_trio import ApiError, Markdown, Turn, cards


async def received(platform, client, saying):
    seen = recorder(client)
    async with platform.serve(client):
        await outcomes(await saying())
    return seen[0]


async def said_before(api, sent, **options):
    turns = await (await api.message(sent.message_id)).transcript(**options)
    return [turn.text for turn in turns]


@on_both
async def test_the_bots_turns_are_its_answers_alone(platform):
    client, chat = platform.client(), platform.chat()
    api = client.api
    await chat.say("one", deliver=False)
    async with api.stream(chat.id) as out:
        await out.think("hmm")
        await out.write("A `<b>` and **List<int>**")
        await out.end_with("3 s, 20 tokens", cards.button("Again", "again"))
    async with api.stream(chat.id) as out:
        await out.think("only hmm")
    await api.send(chat.id, cards.card("Sure?", cards.row(cards.button("Yes", "y")), title="T"))
    await api.send(chat.id, Markdown("<at> [a](file:///b)"))
    await (await api.send(chat.id, "oops")).recall()
    await chat.send("system", {"template": "New topic"}, deliver=False)
    message = await received(platform, client, lambda: chat.say("two"))
    await api.send(chat.id, "later")
    await chat.say("later still", deliver=False)
    turns = await message.transcript()
    assert turns == [
        Turn("user", "Ann", "one"),
        Turn("assistant", "Bot", "A `<b>` and **List<int>**"),
        Turn("assistant", "Bot", "T\nSure?"),
        Turn("assistant", "Bot", "<at> [a](file:///b)"),
        Turn("user", "Ann", "two"),
    ]
    assert await message.transcript(limit=2) == turns[-2:]
    assert await message.transcript(limit=1) == turns[-1:]
    with pytest.raises(ValueError, match="1 or more"):
        await message.transcript(limit=0)


async def test_a_topic_with_people_and_another_bot(platform):
    client, chat = platform.client(), platform.chat(group=True)
    await chat.say("before", deliver=False)
    root = await chat.say("root", mention_bot=True, deliver=False)
    await client.api.reply(root.message_id, "ours", in_thread=True)
    await platform.client(app_id="cli_peer").api.reply(root.message_id, "theirs", in_thread=True)
    await chat.say("beside", deliver=False)
    message = await received(platform, client, lambda: chat.as_user("Bo").say("why", topic=root))
    assert await message.transcript() == [
        Turn("user", "Ann", "root"),
        Turn("assistant", "Bot", "ours"),
        Turn("user", "cli_peer", "theirs"),
        Turn("user", "Bo", "why"),
    ]
    assert await said_before(client.api, root) == ["root"]


@pytest.mark.parametrize(
    ("others", "expected"), [(60, ["root", "a", "aside", "b", "c"]), (600, ["root", "a", "b", "c"])]
)
async def test_a_chain_of_replies_in_a_busy_group(platform, others, expected):
    api, chat = platform.client().api, platform.chat(group=True)
    root = await chat.say("root", deliver=False)
    first = await chat.say("a", quote=root, deliver=False)
    await chat.say("aside", quote=root, deliver=False)
    for _ in range(others):
        other = await chat.say("other", deliver=False)
    second = await chat.say("b", quote=first, deliver=False)
    last = await chat.say("c", quote=second, deliver=False)
    assert await said_before(api, last) == expected
    assert sum(r.path.endswith("/messages") for r in platform.requests) == min(others // 50 + 1, 11)
    assert await said_before(api, last, limit=3) == expected[-3:]
    assert await said_before(api, other) == ["other"]


async def test_names_that_are_withheld(platform):
    api, chat = platform.client().api, platform.chat()
    await chat.say("a", deliver=False)
    message = await api.message((await chat.say("b", deliver=False)).message_id)
    platform.fail("/users/", code=41050, status=403)
    assert [turn.name for turn in await message.transcript()] == ["ou_ann"] * 2
    platform.fail("/users/", code=99991672)
    with pytest.raises(ApiError, match=r"contact:user\.base:readonly"):
        await message.transcript()


async def test_the_example(platform):
    chat = platform.chat()
    async with platform.serve(run("context-transcript", platform.client())["client"]):
        await chat.say("hi", deliver=False)
        await chat.say("/recap")
        assert (await chat.next_message()).text == "Ann (user): hi\nAnn (user): /recap"
