"""A store app: its ticket, its tokens, and acting in the right tenant."""

import json
import logging

import anyio
import pytest
from acting import RESEND, SCOPE, as_sender, said, sent_to, whoami
from support import CLICK, codes, credentials, eventually, on_both, outcomes, recorder, run_cli

from lark_trio import (
    ApiError,
    AuthorizationError,
    Client,
    ConfigError,
    InboxError,
    LoginError,
    NetworkError,
    Timing,
    cards,
)
from lark_trio._api.auth import tenants
from lark_trio._client.parts import parts_of
from lark_trio.testing import Response

APP_TOKEN = "/auth/v3/app_access_token"
TENANT_TOKEN = "/auth/v3/tenant_access_token"


def store_app(platform, **options):
    platform.route("GET", "/where", lambda request: {"tenant": request.tenant})
    return platform.client(store_app=True, **options)


async def where(api):
    return (await api.request("GET", "/where"))["tenant"]


def ticket_event(platform, value, ts, app_id=None):
    event = {"type": "app_ticket", "app_id": app_id or platform.app_id, "app_ticket": value}
    whole = {"type": "event_callback", "uuid": value, "ts": ts, "token": "", "event": event}
    return json.dumps(whole).encode()


@on_both
async def test_events_act_in_their_tenants(platform):
    client = store_app(platform)
    chats = [platform.chat(tenant=key) for key in ("acme", "globex")]

    @client.on_message()
    async def answer(message):
        await message.reply(f"{message.tenant_key} {await where(message.api)}")
        async with message.stream() as stream:
            await stream.write("streamed")
        fetched = await message.api.message(message.message_id)
        sent = await fetched.reply(cards.card(cards.button("Go", {"go": 1})))
        click = await message.wait_for_click(sent, timeout=30)
        await click.reply(f"{fetched.tenant_key} {await where(click.api)}")

    async with platform.serve(client, webhook=True):
        assert len(sent_to(platform, RESEND)) == 1
        for chat, key in zip(chats, ("acme", "globex"), strict=True):
            await chat.say("hi")
            assert await said(chat) == f"{key} {key}"
            assert (await (await chat.next_message()).finished()).text == "streamed"
            await chat.click(await chat.next_message(), "Go")
            assert await said(chat) == f"{key} {key}"
    assert [len(sent_to(platform, path)) for path in (APP_TOKEN, TENANT_TOKEN)] == [1, 2]
    assert sent_to(platform, "/internal") == []


@on_both
async def test_each_kind_of_envelope_names_its_tenant(platform):
    client = store_app(platform)
    seen = recorder(client)
    outsider = {"operator": {"open_id": "ou_guest", "tenant_key": "elsewhere"}}
    async with platform.serve(client, webhook=True):
        await outcomes(await platform.push("new", tenant="a"))
        await outcomes(await platform.push("app_open", schema=1, tenant="b"))
        await outcomes(await platform.push(CLICK, outsider, tenant="c"))
        await outcomes(await platform.push("nobodys", tenant=""))
        assert [await where(event.api) for event in seen[:3]] == list("abc")
        assert [event.tenant_key for event in seen] == [*"abc", ""]
        with pytest.raises(ConfigError, match="for_tenant"):
            await where(seen[3].api)


@on_both
async def test_the_bot_has_an_identity_in_each_tenant(platform):
    client = store_app(platform)
    ids = {"acme": "ou_bot", "globex": "ou_other"}
    platform.route(
        "GET", "/bot/v3/info", lambda r: Response({"code": 0, "bot": {"open_id": ids[r.tenant]}})
    )

    @client.on_message()
    async def answer(message):
        await message.reply(str(message.mentions_bot))

    async with platform.serve(client, webhook=True):
        for key, expected in [("acme", "True"), ("globex", "False")] * 2:
            chat = platform.chat(group=True, tenant=key)
            await chat.say("hi", mention_bot=True)
            assert await said(chat) == expected
    assert len(sent_to(platform, "/bot/v3/info")) == 2


@on_both
async def test_for_tenant_keeps_tenants_apart(platform):
    client, chat = store_app(platform), platform.chat(tenant="acme")
    acme, globex = client.api.for_tenant(" acme\n"), client.api.for_tenant("globex")
    async with platform.serve(client, webhook=True):
        await acme.send(chat.id, "hello")
        assert (await acme.chat(chat.id)).chat_id == chat.id
        for call in (lambda: globex.send(chat.id, "hello"), lambda: globex.chat(chat.id)):
            with pytest.raises(ApiError, match="10034"):
                await call()
        assert await where(acme.for_tenant("globex")) == "globex"
        for call in (client.api.bot, lambda: client.api.as_user("ou_ann")):
            with pytest.raises(ConfigError, match="for_tenant"):
                await call()
    assert len(chat.messages) == 1


@on_both
async def test_one_tenants_rate_limit_holds_up_no_other(platform):
    client = store_app(platform)
    limited = Response({"code": 99991400}, 429, {"x-ogw-ratelimit-reset": "100"})
    platform.route("GET", "/where", lambda r: limited if r.tenant == "a" else {"tenant": r.tenant})
    async with platform.serve(client, webhook=True), anyio.create_task_group() as tasks:
        tasks.start_soon(where, client.api.for_tenant("a"))
        await platform.until(lambda: sent_to(platform, "/where"), timeout=30)
        with anyio.fail_after(50):
            assert [await where(client.api.for_tenant(key)) for key in "bc"] == ["b", "c"]
        tasks.cancel_scope.cancel()


@on_both
async def test_the_table_of_tenants_is_bounded(platform, monkeypatch):
    monkeypatch.setattr(tenants, "MAX_TENANTS", 2)
    async with platform.serve(store_app(platform), webhook=True) as client:
        assert [await where(client.api.for_tenant(key)) for key in "abacab"] == list("abacab")
    asked = [json.loads(r.body)["tenant_key"] for r in sent_to(platform, TENANT_TOKEN)]
    assert asked == list("abcb")


@on_both
async def test_tokens_are_renewed_with_the_newest_ticket(platform, caplog):
    caplog.set_level(logging.DEBUG)
    client = store_app(platform, verification_token="token")
    seen, api = recorder(client), client.api.for_tenant("acme")
    async with platform.serve(client, webhook=True):
        await where(api)
        assert await codes(newest := await platform.push_ticket()) == [200]
        late = ticket_event(platform, "late", "1000000000.5")
        foreign = ticket_event(platform, "foreign", "9000000000.5", "cli_other")
        sent = [await platform.push_raw(payload) for payload in (late, foreign)]
        assert await codes(*sent) == [200, 403]
        platform.expire_tokens()
        assert await where(api) == "acme"
    used = [json.loads(r.body)["app_ticket"] for r in sent_to(platform, APP_TOKEN)]
    assert used[1:] == [json.loads(newest.payload)["event"]["app_ticket"]]
    assert seen == []
    assert [ticket for ticket in used if ticket in caplog.text] == []


@on_both
async def test_a_ticket_that_was_missed_is_asked_for(platform, monkeypatch, caplog):
    client = store_app(platform)

    async def down(*args):
        raise InboxError("the store is down")

    async with platform.serve(client, webhook=True):
        await where(api := client.api.for_tenant("acme"))
        with monkeypatch.context() as patch:
            patch.setattr(parts_of(client).values, "swap", down)
            assert await codes(await platform.push_ticket()) == [500]
        platform.expire_tokens()
        asked = len(sent_to(platform, RESEND))
        assert await where(api) == "acme"
    assert len(sent_to(platform, RESEND)) == asked + 1
    assert "could not be stored" in caplog.text


async def test_with_no_webhook_no_ticket_comes(platform):
    api = store_app(platform, timing=Timing(connect_timeout=2)).api
    with pytest.raises(NetworkError, match="request URL"):
        await where(api.for_tenant("acme"))


@on_both
async def test_a_tenant_that_has_left_troubles_no_other(platform, tmp_path):
    client, errors = store_app(platform), []
    gone, staying = platform.chat(tenant="gone"), platform.chat(tenant="staying")

    @client.on_message()
    async def echo(message):
        await message.reply(message.text)

    @client.on_error
    async def note(event, error):
        errors.append(error)

    async with platform.serve(client, webhook=True, inbox=f"sqlite:///{tmp_path}/bot.db"):
        await gone.say("one")
        await said(gone)
        await platform.uninstall("gone")
        await gone.say("two")
        await eventually(lambda: errors)
        await staying.say("three")
        assert await said(staying) == "three"
        assert client.status.credentials_error is None
    assert "the tenant gone has the app installed" in str(errors[0])


@on_both
async def test_stored_events_wait_out_an_outage(platform, tmp_path, caplog):
    client, chat = store_app(platform), platform.chat(tenant="acme")

    @client.on_message()
    async def echo(message):
        await message.reply(message.text)

    async with platform.serve(client, webhook=True, inbox=f"sqlite:///{tmp_path}/bot.db"):
        platform.fail("/open-apis", code=1, status=503, times=1000)
        await chat.say("hi")
        await eventually(lambda: "stored events wait" in caplog.text, 60)
        platform.fail("/open-apis", times=0)
        assert await said(chat) == "hi"


@on_both
async def test_its_secret_rotates(platform):
    known = [platform.app_secret]

    async def secret():
        return known[-1]

    async with platform.serve(store_app(platform, app_secret=secret), webhook=True) as client:
        await where(api := client.api.for_tenant("acme"))
        new = platform.rotate_secret()
        platform.expire_tokens()
        with pytest.raises(LoginError, match="a store one"):
            await where(api)
        assert client.status.credentials_error
        known.append(new)
        await eventually(lambda: client.status.credentials_error is None, 60)
        assert await where(api) == "acme"


@on_both
async def test_grants_stay_in_their_tenant(platform):
    client = as_sender(store_app(platform))
    acme, globex = platform.chat(tenant="acme"), platform.chat(tenant="globex")
    async with platform.serve(client, webhook=True):
        await acme.say(SCOPE)
        await platform.authorize(acme)
        assert await said(acme) == "ou_ann"
        await globex.say(SCOPE)
        await platform.authorize(acme, await globex.next_message())
        assert await said(globex) == "wrong_user"
        with pytest.raises(AuthorizationError):
            await client.api.for_tenant("globex").as_user("ou_ann")

        url, ticket = await client.api.begin_authorization("https://bot.example/back")
        user = await client.api.finish_authorization(await platform.authorize(globex, url), ticket)
        api = await client.api.for_tenant(user.tenant_key).as_user(user.open_id)
        assert (await whoami(api), await where(api)) == ("ou_ann", "globex")


@on_both
async def test_the_long_connection_is_refused(platform):
    with pytest.raises(ConfigError, match=r"no long connection.*--webhook"):
        await store_app(platform).serve()
    assert platform.requests == []


@on_both
async def test_a_wrong_secret_or_kind_of_app_is_fatal(platform):
    with pytest.raises(LoginError, match="10014"):
        async with platform.serve(store_app(platform, app_secret="wrong"), webhook=True):
            pass
    platform.fail(RESEND, code=10016)
    with pytest.raises(LoginError, match="leave out store_app"):
        async with platform.serve(store_app(platform), webhook=True):
            pass


def test_bad_arguments():
    async def assertion(audience):
        return "jwt"

    def make(**options):
        return Client("cli_1", "secret", domain="http://127.0.0.1:9", **options)

    with pytest.raises(ConfigError, match="True or False"):
        make(store_app="false")
    with pytest.raises(ConfigError, match="leave out assertion"):
        make(store_app=True, assertion=assertion)
    with pytest.raises(ConfigError, match="store_app=True"):
        make().api.for_tenant("acme")
    for key in ("", None, "a/b", "k" * 101):
        with pytest.raises(ValueError, match="tenant_key"):
            make(store_app=True).api.for_tenant(key)


BOT = """
import lark_trio
client = lark_trio.Client.from_env(store_app=True)

@client.on_message()
async def me(message):
    api = await message.as_user()
    await message.reply("I am " + (await api.request("GET", "/authen/v1/user_info"))["name"])
"""


async def test_doctor(platform, tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    status, out, _ = await run_cli("doctor", "bot:client", env=credentials(platform))
    assert (status, "app_ticket" in out, "long connection" in out) == (0, True, False)


async def test_chat_plays_a_tenant_and_a_user_who_authorizes(tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    status, out, _ = await run_cli("chat", "bot:client", stdin=b"hi\n:authorize\n")
    assert (status, "I am You" in out) == (0, True)
