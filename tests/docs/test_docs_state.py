"""The examples of the page on state and timers."""

from pages import run
from support import codes, texts


async def test_basics(platform):
    async with platform.serve(run("state-basics", platform.client())["client"]):
        chat = platform.chat(group=True)
        await codes(await chat.say("/call Annie"), await chat.say("hi"))
        await chat.as_user("Bob").say("hi")
        assert await texts(chat, 2) == [
            "Hello Annie, that is message 1 in this chat",
            "Hello stranger, that is message 2 in this chat",
        ]


async def test_timers(platform):
    client = run("state-timers", platform.client())["client"]
    await run("state-testing", client)["test_reminder"](platform)
    async with platform.serve(client):
        chat = platform.chat()
        await codes(await chat.say("/remind tea"), await chat.say("/forget"))
        await platform.advance(3600)
    assert chat.messages == []


async def test_schedule(platform):
    client, chat = run("state-schedule", platform.client())["client"], platform.chat()
    await client.state.set("teams", [chat.id])
    async with platform.serve(client):
        await platform.advance(3 * 86400)
        assert await texts(chat, 1) == ["Time for the stand-up"]
