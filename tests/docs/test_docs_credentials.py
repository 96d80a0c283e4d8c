"""The examples of docs/credentials.rst."""

import httpx
import pytest
from acting import SCOPE, said, whoami
from pages import run
from support import credentials, on_asyncio

from lark_trio.testing import Platform


@pytest.fixture
def environment(platform, monkeypatch):
    for name, value in credentials(platform).items():
        monkeypatch.setenv(name, value)


async def test_secret(platform, environment, tmp_path):
    client = run("credentials-secret")["client"]
    for _ in range(2):
        (tmp_path / "secret.txt").write_text(platform.rotate_secret() + "\n")
        platform.expire_tokens()
        assert await client.api.request("GET", "/bot/v3/info")


async def test_user(platform):
    client = run("credentials-user", platform.client())["client"]
    await run("credentials-testing")["check_calendars"](platform, client)
    async with platform.serve(client):
        await (chat := platform.chat("Bob")).say("hi")
        await platform.authorize(chat, allow=False)
        assert await said(chat) == "I cannot see your calendars (denied)."


@on_asyncio
async def test_web():
    async with Platform() as platform:
        client = platform.client()
        app = httpx.ASGITransport(run("credentials-web", client)["app"])
        async with httpx.AsyncClient(transport=app, base_url="https://bot.example") as browser:
            page = (await browser.get("/login")).headers["location"]
            back = await browser.get(await platform.authorize(platform.chat(), page))
        assert back.json() == {"welcome": "Ann"}
        assert await whoami(await client.api.as_user("ou_ann", SCOPE)) == "ou_ann"


async def test_store(platform, environment):
    example, chat = run("credentials-store"), platform.chat(tenant="acme")
    async with platform.serve(example["client"], webhook=True):
        await chat.say("hi")
        assert await said(chat) == "Hello, tenant acme"
        await example["announce"]("acme", chat.id)
        assert await said(chat) == "There is a new version."
