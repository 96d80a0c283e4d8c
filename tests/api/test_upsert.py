"""One card for each key, whatever happens between the calls."""

import anyio
import pytest
import trio
from support import durable_inboxes, every_inbox, on_both

from lark_trio import ApiError, cards

SEND = "/im/v1/messages"


def shown(chat):
    return [m.text for m in chat.messages if not m.recalled]


@every_inbox
@on_both
async def test_it_sends_and_then_edits(platform, inbox):
    api, ann, bob = platform.client(inbox=inbox).api, platform.chat(), platform.chat("Bob")
    first = await api.upsert(ann.id, cards.card("Firing"), key="a")
    await api.upsert(ann.id, cards.card("Other"), key="b")
    await api.upsert(bob.id, cards.card("Bob's"), key="a")
    assert await api.upsert(ann.id, cards.card("Resolved"), key="a") == first
    assert (shown(ann), shown(bob)) == (["Resolved", "Other"], ["Bob's"])


@durable_inboxes
async def test_replicas_that_race_make_one_card(platform, inbox):
    chat = platform.chat()
    async with trio.open_nursery() as nursery:
        for n in range(4):
            api = platform.client(inbox=inbox).api
            nursery.start_soon(
                lambda api=api, n=n: api.upsert(chat.id, cards.card(str(n)), key="k")
            )
    assert len(chat.messages) == 1
    assert [r.method for r in platform.requests if SEND in r.path] == ["POST", *["PATCH"] * 3]


@durable_inboxes
async def test_a_retry_on_one_replica_does_not_undo_the_next_change_on_another(platform, inbox):
    chat, (one, other) = platform.chat(), (platform.client(inbox=inbox).api for _ in range(2))
    sent = await one.upsert(chat.id, cards.card("Quiet"), key="k")
    platform.fail(sent.message_id, code=2200, status=503)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: one.upsert(chat.id, cards.card("Firing"), key="k"))
        await platform.until(lambda: sent.message_id in platform.requests[-1].path)
        await other.upsert(chat.id, cards.card("Resolved"), key="k")
    assert shown(chat) == ["Resolved"]


@durable_inboxes
async def test_a_send_that_was_never_recorded_is_found_whatever_the_content(platform, inbox):
    chat = platform.chat()
    platform.fail(SEND, code=230001, after=True)
    with pytest.raises(ApiError):
        await platform.client(inbox=inbox).api.upsert(chat.id, cards.card("Firing"), key="k")
    assert shown(chat) == ["Firing"]
    await platform.client(inbox=inbox).api.upsert(chat.id, cards.card("Resolved"), key="k")
    assert shown(chat) == ["Resolved"]


async def test_a_card_that_is_past_editing_is_sent_anew(platform):
    api, chat = platform.client().api, platform.chat()
    await (await api.upsert(chat.id, cards.card("Firing"), key="k")).recall()
    sent = await api.upsert(chat.id, cards.card("Worse"), key="k")
    platform.fail(sent.message_id, code=230031)
    await api.upsert(chat.id, cards.card("Better"), key="k")
    await api.upsert(chat.id, cards.card("Resolved"), key="k")
    assert shown(chat) == ["Worse", "Resolved"]


@pytest.mark.parametrize("key", ["", None])
async def test_it_needs_a_key(platform, key):
    with pytest.raises((TypeError, ValueError), match="key is"):
        await platform.client().api.upsert("oc_1", cards.card("x"), key=key)
