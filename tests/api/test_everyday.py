"""Pins, buzzes, forwards, cards for one member, groups and addresses."""

import pytest
from support import on_both

from lark_trio import ApiError, Timing, cards


@on_both
async def test_pin_buzz_and_forward(platform, client):
    ann, other = platform.chat(group=True), platform.chat("Cy")
    bob = ann.as_user("Bob")
    sent = await client.api.send(ann.id, "Down")
    await sent.pin()
    await sent.buzz(await client.api.members(ann.id))
    copy = await sent.forward(platform.email(other), key="k")
    await sent.forward(platform.email(other), key="k")
    assert platform.pinned(ann) == [sent.message_id]
    assert platform.buzzed(ann.messages[0]) == [ann.open_id, bob.open_id]
    assert [(m.id, m.text) for m in other.messages] == [(copy.message_id, "Down")]
    with pytest.raises(ApiError, match="but not ou_cy: add them"):
        await sent.buzz([bob.open_id, other.open_id])
    with pytest.raises(ValueError, match="find_users"):
        await sent.buzz("bob@example.com")


async def test_all_parts_of_a_long_message_are_forwarded(platform):
    ann, bob = platform.chat(), platform.chat("Bob")
    sent = await platform.client().api.send(ann.id, "Word. " * 40_000)
    assert len((await sent.forward(bob.id)).parts) == 2
    assert [m.text for m in bob.messages] == [m.text for m in ann.messages]


@on_both
async def test_one_member_sees_a_whisper_and_can_click_it(platform, client):
    ann = platform.chat(group=True)
    bob = ann.as_user("Bob")

    @client.on_card_action()
    async def clicked(click):
        return cards.toast(click.message_id)

    id = await client.api.whisper(ann.id, "bob@example.com", cards.card(cards.button("Go", "go")))
    (card,) = platform.whispers(bob)
    assert (ann.messages, platform.whispers(ann)) == ([], [])
    async with platform.serve(client):
        assert (await bob.click(card, "Go")).result["toast"]["content"] == id


@on_both
async def test_groups_of_any_size_from_addresses(platform, client):
    emails = [platform.email(platform.chat(f"u{n}")).upper() for n in range(120)]
    found = await client.api.find_users(emails=[*emails, "nobody@example.com"])
    assert found == {email: f"ou_u{n}" for n, email in enumerate(emails)}
    chat_id = await client.api.create_chat("War room", found.values(), owner="ou_u7", key="i1")
    assert await client.api.create_chat("War room", owner="ou_u7", key="i1") == chat_id
    assert await client.api.chats() == {chat_id: "War room"}
    assert (await client.api.chat(chat_id)).owner_id == "ou_u7"
    assert (await client.api.user("ou_u7")).email == "u7@example.com"
    with pytest.raises(ApiError, match="but not ou_nobody"):
        await client.api.add_members(chat_id, [platform.chat().open_id, "ou_nobody"])
    assert len(await client.api.members(chat_id)) == 121
    await client.api.send(chat_id, "Welcome")
    assert (await platform.chat_in(chat_id, "u7").next_message()).text == "Welcome"


async def test_chats_has_every_page(platform):
    ids = [platform.chat(group=True).id for _ in range(130)]
    assert list(await platform.client().api.chats()) == ids


CALLS = {
    "/pins": ("im:message.pins:write_only", lambda api, chat, id: api.pin(id)),
    "/urgent_app": ("im:message.urgent", lambda api, chat, id: api.buzz(id, "ou_ann")),
    "/forward": ("im:message:send_as_bot", lambda api, chat, id: api.forward(id, chat)),
    "/ephemeral": (
        "im:message:send_as_bot",
        lambda api, chat, id: api.whisper(chat, "ou_ann", cards.card("psst")),
    ),
    "/chats": ("im:chat:create", lambda api, chat, id: api.create_chat("New")),
    "/members": (
        "im:chat.members:write_only",
        lambda api, chat, id: api.add_members(chat, "ou_ann"),
    ),
}
READS = {
    "chats": ("im:chat:read", lambda api, chat, id: api.chats()),
    "users": ("contact:user.id:readonly", lambda api, chat, id: api.find_users(emails="a@b.c")),
}


@pytest.mark.parametrize("name", CALLS | READS)
async def test_each_needs_its_scope_and_no_other(platform, name):
    (scope, call), api, chat = (
        (CALLS | READS)[name],
        platform.client().api,
        platform.chat(group=True),
    )
    sent = await api.send(chat.id, "Down")
    platform.publish()
    with pytest.raises(ApiError, match=scope):
        await call(api, chat.id, sent.message_id)
    platform.publish(scope)
    await call(api, chat.id, sent.message_id)


async def test_a_lost_answer_makes_nothing_twice(clock, platform):
    api, chat = platform.client().api, platform.chat(group=True)
    sent = await api.send(chat.id, "Down")
    for path, (_, call) in CALLS.items():
        platform.fail(path, code=2200, status=503, after=True)
        if path in ("/urgent_app", "/ephemeral"):  # which have no parameter to tell a repeat
            with pytest.raises(ApiError):
                await call(api, chat.id, sent.message_id)
        else:
            await call(api, chat.id, sent.message_id)
    assert (len(chat.messages), len(await api.chats())) == (2, 2)
    assert (platform.buzzed(chat.messages[0]), len(platform.whispers(chat))) == (["ou_ann"], 1)


@on_both
async def test_a_handler_that_runs_again_repeats_no_call(platform):
    client = platform.client(timing=Timing(retry_delay=0.01))
    chat, runs, jobs = platform.chat(group=True), [], []

    @client.on_timer("job")
    async def job(timer):
        jobs.append(timer.key)

    @client.on_message()
    async def everything(message):
        api, before = client.api, len(platform.requests)
        sent = await api.upsert(chat.id, cards.card("one"), key="k")
        await api.upsert(chat.id, cards.card("two"), key="k")
        results = [await call(api, chat.id, sent.message_id) for _, call in CALLS.values()]
        results += [result async for result in api.broadcast(["ou_ann"], "all", key="k")]
        results.append(await client.enqueue("job"))
        runs.append((results, len(platform.requests) - before))
        assert len(runs) > 1
        await message.reply("done")

    async with platform.serve(client, raise_errors=False):
        await chat.say("go", mention_bot=True)
        await platform.until(lambda: chat.messages and chat.messages[-1].text == "done")
    assert runs[1] == (runs[0][0], 0)
    assert [m.text for m in chat.messages] == ["two", "two", "done"]
    assert jobs == runs[0][0][-1:]
