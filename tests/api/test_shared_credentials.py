"""Grants and tickets across restarts and replicas, and events that must not cross tenants."""

import json
import re

import anyio
import pytest
from acting import RESEND, SCOPE, as_sender, cards_in, log_in, refreshes, said, sent_to, whoami
from support import (
    MESSAGE,
    credentials,
    durable_inboxes,
    eventually,
    every_inbox,
    message_body,
    on_both,
    outcomes,
    recorder,
    run_cli,
)

from lark_trio import AuthorizationError, ConfigError


@durable_inboxes
@on_both
async def test_a_grant_outlives_a_restart_and_needs_its_key(platform, inbox):
    chat = platform.chat()
    await log_in(platform, platform.client(inbox=inbox, token_key="key").api, chat, SCOPE)
    platform.expire_tokens()
    async with platform.serve(as_sender(platform.client(inbox=inbox, token_key="key"))):
        await chat.say(SCOPE)
        assert await said(chat) == "ou_ann"
    assert cards_in(chat) == []
    with pytest.raises(AuthorizationError):
        await platform.client(inbox=inbox, token_key="other").api.as_user(chat.open_id)


@on_both
async def test_with_no_key_a_grant_in_sqlite_outlives_the_apps_secret(platform, tmp_path):
    await log_in(platform, platform.client(inbox="sqlite:///bot.db").api, platform.chat())
    assert (tmp_path / "bot.db-key").stat().st_mode & 0o777 == 0o600
    for options in ({"app_secret": "rotated"}, {"token_key": "a first key"}):
        client = platform.client(inbox="sqlite:///bot.db", **options)
        assert await whoami(await client.api.as_user("ou_ann")) == "ou_ann"
    (tmp_path / "bot.db-key").unlink()
    with pytest.raises(AuthorizationError):
        await platform.client(inbox="sqlite:///bot.db").api.as_user("ou_ann")


async def test_redis_needs_a_key_before_a_user_is_asked(platform, redis_server):
    api, chat = platform.client(inbox=redis_server.url).api, platform.chat()
    with pytest.raises(ConfigError, match="LARK_TOKEN_KEY"):
        await api.as_user(chat.open_id, ask=True)
    with pytest.raises(ConfigError, match="LARK_TOKEN_KEY"):
        await api.begin_authorization("http://127.0.0.1/back")
    assert chat.messages == []


@durable_inboxes
@on_both
async def test_replicas_use_each_refresh_token_once(platform, inbox):
    chat, replicas = (
        platform.chat(),
        [platform.client(inbox=inbox, token_key="k").api for _ in range(2)],
    )
    async with replicas[0], replicas[1]:
        apis = [await log_in(platform, replicas[0], chat), await replicas[1].as_user(chat.open_id)]
        for count in (1, 2, 3):
            platform.expire_tokens()
            async with anyio.create_task_group() as tasks:
                for api in apis * 2:
                    tasks.start_soon(whoami, api)
            assert len(refreshes(platform)) == count


@durable_inboxes
@on_both
async def test_replicas_share_one_card(platform, inbox):
    chat = platform.chat()

    async def ask():
        api = await platform.client(inbox=inbox, token_key="k").api.as_user(
            chat.open_id, SCOPE, ask=True
        )
        assert await whoami(api) == "ou_ann"

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask)
        tasks.start_soon(ask)
        await platform.until(lambda: len(sent_to(platform, "/oauth/token")) > 3, timeout=30)
        await platform.authorize(chat)
    assert len(cards_in(chat)) == 1


@durable_inboxes
@on_both
async def test_the_ticket_serves_a_restart_and_a_script(platform, inbox):
    chat = platform.chat(tenant="acme")
    async with platform.serve(platform.client(store_app=True, inbox=inbox), webhook=True) as first:
        await first.api.for_tenant("acme").bot()
    asked = len(sent_to(platform, RESEND))
    await platform.client(store_app=True, inbox=inbox).api.for_tenant("acme").send(chat.id, "one")
    async with platform.serve(platform.client(store_app=True, inbox=inbox), webhook=True) as again:
        await again.api.for_tenant("acme").send(chat.id, "two")
    assert (len(chat.messages), len(sent_to(platform, RESEND))) == (2, asked)


@durable_inboxes
async def test_the_inbox_shows_no_token(platform, inbox, tmp_path):
    client, chat = platform.client(store_app=True, inbox=inbox, token_key="k"), platform.chat()

    @client.on_message()
    async def fail(message):
        api = await message.as_user(SCOPE)
        await platform.revoke(chat)
        await whoami(api)

    async with platform.serve(client, webhook=True):
        await chat.say("hi")
        await platform.authorize(chat)
        await platform.authorize(chat, allow=False)
        await eventually(lambda: client.stats.events.get((MESSAGE, "dead")))
    status, out, _ = await run_cli("inbox", "list", "--inbox", inbox, env=credentials(platform))
    assert (status, "declined" in out) == (0, True)
    sent = " ".join(f"{r.headers} {r.body}" for r in platform.requests)
    tokens = set(re.findall(r"\b(?:t|ur?)-[0-9a-f]{32,}", sent))
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert len(tokens) == 4
    assert [token for token in tokens if token in out or token.encode() in stored] == []
    assert json.loads(sent_to(platform, "/app_access_token")[0].body)["app_ticket"] not in out


@every_inbox
@on_both
async def test_the_same_ids_in_two_tenants_are_two_events(platform, inbox):
    client = platform.client(store_app=True, inbox=inbox)
    seen = recorder(client)
    async with platform.serve(client, webhook=True):
        for tenant in ("a", "b", "a"):
            await outcomes(await platform.push(MESSAGE, message_body(), tenant=tenant))
            await outcomes(await platform.push("other", event_id="e1", tenant=tenant))
        await eventually(lambda: len(seen) >= 4, 10)
    assert sorted(event.tenant_key for event in seen) == list("aabb")


@every_inbox
@on_both
async def test_lines_and_waits_stay_in_their_tenant(platform, inbox):
    client, seen = platform.client(store_app=True, inbox=inbox), []

    @client.on_message()
    async def converse(message):
        seen.append((message.tenant_key, message.text))
        if message.text == "ask":
            answer = await message.wait_for_message(timeout=15)
            seen.append((message.tenant_key, f"got {answer.text}"))

    async with platform.serve(client, webhook=True):
        steps = [("a", "ask"), ("b", "same chat and user"), ("a", "answer")]
        for count, (tenant, text) in enumerate(steps, 1):
            await platform.push(MESSAGE, message_body(f"om_{count}", text), tenant=tenant)
            await eventually(lambda count=count: len(seen) == count, 10)
    assert seen == [*steps[:2], ("a", "got answer")]
