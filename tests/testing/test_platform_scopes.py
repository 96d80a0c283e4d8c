"""The embedded platform holds a published app to its scopes."""

import pytest
from acting import log_in
from support import on_both

from lark_trio import ApiError, File, Router

SEND = "im:message:send_as_bot"


@on_both
async def test_a_missing_scope_is_named_until_the_manifest_has_it(platform, client):
    chat, file = platform.chat(), File(b"x", name="a.txt")
    await client.api.send(chat.id, file)
    client.require(SEND)
    platform.publish(client)
    await client.api.send(chat.id, "hi")
    with pytest.raises(ApiError, match=r"99991672.*im:resource") as caught:
        await client.api.send(chat.id, file)
    assert caught.value.scopes[0] == "im:resource"
    uploads = Router()
    uploads.require("im:resource")
    platform.publish(uploads, "im:message")
    await client.api.send(chat.id, file)
    with pytest.raises(TypeError, match="unpack"):
        platform.publish([SEND])


async def test_a_groups_history_takes_a_second_scope(platform):
    api, direct, group = platform.client().api, platform.chat(), platform.chat(group=True)
    platform.publish("im:message:readonly")
    assert await api.history(direct.id) == []
    with pytest.raises(ApiError, match=r"230027.*im:message\.group_msg"):
        await api.history(group.id)
    platform.publish("im:message:readonly", "im:message.group_msg")
    assert await api.history(group.id) == []


async def test_a_user_needs_the_apps_scope_and_their_own_grant(platform):
    api, chat = platform.client().api, platform.chat()
    platform.publish("im:chat:read", user_scopes=["offline_access"])
    with pytest.raises(PermissionError, match="im:chat:read"):
        await log_in(platform, api, chat, "im:chat:read")
    user = await log_in(platform, api, chat)
    with pytest.raises(ApiError, match="99991672"):
        await user.chat(chat.id)
    platform.publish(user_scopes=["offline_access", "im:chat:read"])
    with pytest.raises(ApiError, match="99991679"):
        await user.chat(chat.id)
    await (await log_in(platform, api, chat, "im:chat:read")).chat(chat.id)


async def test_an_event_needs_its_subscription(platform):
    platform.publish(SEND, events=["card.action.trigger"])
    with pytest.raises(PermissionError, match=r"im\.message\.receive_v1"):
        await platform.chat().say("hi")
