"""Edits, replies that cannot go where they were meant to, arguments, and saved files."""

import dataclasses
import os

import anyio
import pytest
import trio
from support import on_both, outcomes

from lark_trio import ApiError, Video, cards

LONG = "A secret. " * 40_000


@on_both
async def test_an_edit_takes_back_the_later_parts(platform, client):
    chat = platform.chat()
    sent = await client.api.send(chat.id, LONG)
    await client.api.recall(sent.parts[2])
    await sent.edit("Withdrawn")
    await sent.edit("Withdrawn for good")
    assert [m.text for m in chat.messages if not m.recalled] == ["Withdrawn for good"]
    await sent.recall()
    assert [m.recalled for m in chat.messages] == [True] * 3
    assert [r.method for r in platform.requests].count("DELETE") == 4


async def test_an_edit_that_is_refused_leaves_all_the_parts(platform):
    chat = platform.chat()
    sent = await platform.client().api.send(chat.id, LONG)
    with pytest.raises(ValueError, match="one message"):
        await sent.edit(LONG)
    assert not any(m.recalled for m in chat.messages)


@pytest.mark.parametrize("form", [str, cards.card])
@on_both
async def test_edits_keep_their_order(platform, client, form):
    chat = platform.chat()
    sent = await client.api.send(chat.id, form("Quiet"))
    platform.fail(sent.message_id, code=2200, status=503)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sent.edit, form("Firing"))
        await platform.until(lambda: sent.message_id in platform.requests[-1].path)
        await client.api.edit(sent.message_id, form("Resolved"))
    assert chat.messages[0].text == "Resolved"


@on_both
async def test_the_retry_of_an_edit_does_not_undo_a_clicks_update(platform, client):
    chat = platform.chat()

    @client.on_card_action()
    async def work(click):
        platform.fail(click.message_id, code=2200, status=503)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(click.api.edit, click.message_id, cards.card("Working"))
            await platform.until(lambda: click.message_id in platform.requests[-1].path)
            await click.update(cards.card("Done"))

    async with platform.serve(client):
        await client.api.send(chat.id, cards.card(cards.button("Go", "go")))
        await chat.click(await chat.next_message(), "Go")
        await platform.until(lambda: platform.requests[-1].path.endswith("/card/update"))
    assert chat.messages[0].text == "Done"


@pytest.mark.parametrize(
    ("code", "is_reply"),
    [(230071, True), (230072, True), *((c, False) for c in (230019, 230050, 230054, 230111))],
)
async def test_or_send_gets_the_answer_through(platform, code, is_reply):
    client, chat = platform.client(), platform.chat()

    @client.on_message()
    async def answer(message):
        platform.fail("/reply", code=code)
        with pytest.raises(ApiError, match=str(code)):
            await message.reply("lost", in_thread=True)
        platform.fail("/reply", code=code)
        await message.reply("42", in_thread=True, or_send=True)

    async with platform.serve(client):
        await chat.say("hi")
        said = await chat.next_message()
    assert (said.text, said.in_thread, bool(said.reply_to)) == ("42", False, is_reply)


async def test_an_argument_that_would_do_nothing_is_refused(platform):
    api, chat = platform.client().api, platform.chat()
    with pytest.raises(ValueError, match="key is empty"):
        await api.send(chat.id, "hi", key="")
    with pytest.raises(ValueError, match="id_type must be one of"):
        await api.send("u1", "hi", id_type="userid")
    with pytest.raises(ValueError, match="cover"):
        await api.upload(Video(b"x", cover=b"y"))
    with pytest.raises(TypeError, match="not str"):
        await api.upload("a.png")
    assert platform.requests == []


async def received_file(platform, client):
    found = []

    @client.on_message()
    async def keep(message):
        found.extend(message.attachments)

    async with platform.serve(client):
        await outcomes(await platform.chat().send_file("pay.csv", b"data"))
        await platform.until(lambda: found)
    return found[0]


async def test_a_saved_file_is_private(platform, tmp_path):
    attachment = await received_file(platform, platform.client())
    await trio.Path(tmp_path).chmod(0o755)
    before = os.umask(0o022)
    try:
        path = await attachment.save(tmp_path / "a" / "b")
    finally:
        os.umask(before)
    modes = [each.stat().st_mode & 0o777 for each in (path, *path.parents[:3])]
    assert modes == [0o600, 0o700, 0o700, 0o755]


@on_both
async def test_a_file_is_found_under_either_of_its_messages(platform, client, tmp_path):
    attachment = await received_file(platform, client)
    own, other = attachment.message_id, (await client.api.send("ou_ann", "hi")).message_id
    for first, second in [(own, other), (other, own)]:
        either = dataclasses.replace(attachment, message_id=first, _also_under=second)
        assert await either.read() == (await either.save(tmp_path)).read_bytes() == b"data"
    with pytest.raises(ApiError, match="234003"):
        await dataclasses.replace(attachment, message_id=other).read()
