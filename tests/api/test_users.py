"""Acting as a user."""

import json
import logging
import re
import time
import traceback
from urllib.parse import parse_qsl, urlsplit

import anyio
import pytest
import trio
from acting import SCOPE, as_sender, cards_in, log_in, refreshes, said, sent_to, whoami
from lark_oapi.api.authen.v1 import GetUserInfoRequest
from support import both_sources, eventually, every_inbox, on_both

from lark_trio import ApiError, AuthorizationError, InboxError, Limits, cards
from lark_trio._client.parts import parts_of
from lark_trio.testing import Response

BACK = "https://bot.example/back"
TOKEN = "/authen/v2/oauth/token"

# The card


@both_sources
@on_both
async def test_a_user_is_asked_once(platform, client):
    chat = platform.chat()
    async with platform.serve(as_sender(client, prompt="For <at id=all></at> **you**")):
        await chat.say(SCOPE)
        card = await chat.next_message()
        assert f"For <at id=all></at> **you**\n{SCOPE}" in card.text
        assert (card.pinged, card.content["config"]["enable_forward"]) == ([], False)
        await platform.authorize(chat, card)
        assert await said(chat) == "ou_ann"
        assert ("Authorized" in card.text, card.buttons) == (True, [])

        await chat.say(SCOPE)
        assert await said(chat) == "ou_ann"
    assert cards_in(chat) == [card]


@on_both
async def test_only_the_sender_gets_the_card(platform, client):
    group, others = platform.chat("Bob", group=True), platform.chat("Ann")
    group.as_user("Ann")
    async with platform.serve(as_sender(client)):
        await group.say(SCOPE)
        await platform.authorize(group)
        assert await said(group) == "ou_bob"
    assert cards_in(group) == others.messages == []


@on_both
async def test_somebody_else_uses_the_link(platform, client):
    ann, eve = platform.chat(), platform.chat("Eve")
    async with platform.serve(as_sender(client)):
        await ann.say(SCOPE)
        await platform.authorize(eve, card := await ann.next_message())
        assert await said(ann) == "wrong_user"
        assert "closed" in card.text
        for chat in (ann, eve):
            with pytest.raises(AuthorizationError, match="has not granted"):
                await client.api.as_user(chat.open_id)


@on_both
async def test_declining_and_granting_less(platform, client):
    chat = platform.chat()
    async with platform.serve(as_sender(client)):
        await chat.say(SCOPE)
        await platform.authorize(chat, allow=False)
        assert await said(chat) == "denied"
        await chat.say("a:read, b:read")
        await platform.authorize(chat, only=["a:read"])
        assert await said(chat) == "denied"
        await client.api.as_user(chat.open_id, "a:read")
        await chat.say("b:read")
        await platform.authorize(chat)
        assert await said(chat) == "ou_ann"
        await client.api.as_user(chat.open_id, "a:read", "b:read")


@on_both
async def test_a_user_who_does_nothing(platform, client):
    chat = platform.chat()
    async with platform.serve(as_sender(client, timeout=2)):
        await chat.say(SCOPE)
        assert await said(chat) == "timeout"
    assert [card.buttons for card in cards_in(chat)] == [[]]


async def test_a_link_that_expires_and_a_platform_that_says_slow_down(platform, clock):
    chat, polls = platform.chat(), []

    def slow_down(request):
        polls.append(trio.current_time())
        return Response({"error": "slow_down"}, 400)

    platform.route("POST", TOKEN, slow_down)
    with pytest.raises(AuthorizationError) as caught:
        await platform.client().api.as_user(chat.open_id, ask=True, timeout=3600)
    assert caught.value.reason == "expired"
    assert 2 <= len(polls) <= 12


@on_both
async def test_the_wait_outlasts_a_failing_platform(platform, client):
    chat = platform.chat()
    platform.fail(TOKEN, code=20050, status=500, times=5)
    async with platform.serve(as_sender(client)):
        await chat.say(SCOPE)
        await platform.authorize(chat)
        assert await said(chat) == "ou_ann"


@pytest.mark.parametrize(("allow", "outcome"), [(True, "ou_ann"), (False, "denied")])
@on_both
async def test_handlers_share_one_card(platform, client, allow, outcome):
    chat = platform.chat()
    async with platform.serve(as_sender(client)):
        for _ in range(3):
            await chat.say(SCOPE)
        await eventually(lambda: client.stats.running == 3)
        await platform.until(lambda: len(sent_to(platform, TOKEN)) > 1)
        await platform.authorize(chat, allow=allow)
        assert [await said(chat) for _ in range(3)] == [outcome] * 3
    assert len(cards_in(chat)) == 1


@on_both
async def test_a_waiting_handler_holds_no_slot(platform):
    ann, bob = platform.chat(), platform.chat("Bob")
    async with platform.serve(as_sender(platform.client(limits=Limits(concurrency=1)))):
        await ann.say(SCOPE)
        await ann.next_message()
        await bob.say(SCOPE)
        for chat in (bob, ann):
            await platform.authorize(chat)
            assert await said(chat) == chat.open_id


@on_both
async def test_a_click_is_answered_and_acts_as_who_clicked(platform, client):
    group = platform.chat(group=True)
    bob = group.as_user("Bob")

    @client.on_card_action()
    async def book(action):
        await action.reply(await whoami(await action.as_user(SCOPE)))

    async with platform.serve(client):
        await client.api.send(group.id, cards.card(cards.button("Book", {"do": "book"})))
        assert (await bob.click(await group.next_message(), "Book")).code == 200
        await platform.authorize(bob)
        assert await said(group) == "ou_bob"


@on_both
async def test_a_cancelled_wait_closes_its_card_and_frees_the_user(platform, client):
    chat = platform.chat()
    for _ in range(2):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: client.api.as_user(chat.open_id, ask=True))
            card, polls = await chat.next_message(), len(sent_to(platform, TOKEN))
            await platform.until(lambda polls=polls: len(sent_to(platform, TOKEN)) > polls)
            tasks.cancel_scope.cancel()
        assert "closed" in card.text


async def asked_and_polling(platform, chat):
    await chat.say(SCOPE)
    card = await chat.next_message()
    await platform.until(lambda: sent_to(platform, TOKEN))
    return card


@every_inbox
@on_both
async def test_the_card_outlives_a_deploy(platform, inbox):
    chat, client = platform.chat(), as_sender(platform.client(inbox=inbox, token_key="k" * 32))
    async with platform.serve(client):
        card = await asked_and_polling(platform, chat)
        await platform.restart(client)
        await platform.authorize(chat, card)
        assert await said(chat) == "ou_ann"
    assert (cards_in(chat), "Authorized" in card.text) == ([card], True)


@on_both
async def test_a_user_who_authorizes_while_no_bot_runs(platform, client):
    chat = platform.chat()
    async with platform.serve(as_sender(client)):
        card = await asked_and_polling(platform, chat)
    await platform.authorize(chat, card)
    async with platform.serve(client):
        assert await said(chat) == "ou_ann"
    assert cards_in(chat) == [card]


@pytest.mark.parametrize("change", ["expired", "used up", "more scopes"])
async def test_a_link_that_is_of_no_use_after_a_deploy_is_replaced(platform, change):
    chat, client, scopes = platform.chat(), platform.client(), [SCOPE]

    @client.on_message()
    async def act(message):
        await message.reply(await whoami(await message.as_user(*scopes)))

    async with platform.serve(client):
        old = await asked_and_polling(platform, chat)
    if change == "expired":
        parts_of(client).values.clock.ahead += 600
    elif change == "used up":
        await platform.authorize(chat, old)
        platform.fail(TOKEN, code=20050, status=500, after=True)
    else:
        scopes.append("wiki:node:read")
    async with platform.serve(client):
        await platform.authorize(chat, new := await chat.next_message())
        assert await said(chat) == "ou_ann"
    assert (cards_in(chat), "closed" in old.text) == ([old, new], True)


async def test_the_stored_link_is_sealed(platform):
    client = platform.client()
    async with platform.serve(as_sender(client)):
        await asked_and_polling(platform, platform.chat())
        stored = await parts_of(client).values.get("grant/link//ou_ann")
    code = dict(parse_qsl(sent_to(platform, TOKEN)[0].body))[b"device_code"]
    assert [secret for secret in (code, b"user_code") if secret in stored] == []


# Refresh


@on_both
async def test_many_calls_share_one_refresh(platform, client):
    chat, seen = platform.chat(), []
    api = await log_in(platform, client.api, chat, SCOPE)

    async def call():
        seen.append(await whoami(await client.api.as_user(chat.open_id, SCOPE)))

    for count in (1, 2):
        platform.expire_tokens()
        async with client.api, anyio.create_task_group() as tasks:
            for _ in range(8):
                tasks.start_soon(call)
        assert len(refreshes(platform)) == count
    assert [*seen, await whoami(api)] == ["ou_ann"] * 17


@on_both
async def test_a_token_near_its_end_is_refreshed_first(platform, client, monkeypatch):
    api, now = await log_in(platform, client.api, platform.chat()), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 7190)
    before = len(platform.requests)
    await whoami(api)
    assert [r.path.rpartition("/")[2] for r in platform.requests[before:]] == ["token", "user_info"]


@on_both
async def test_a_revoked_grant_asks_again(platform, client):
    chat = platform.chat()

    @client.on_message()
    async def twice(message):
        api = await message.as_user(SCOPE)
        await message.reply(await whoami(api))
        await platform.revoke(chat)
        await message.reply(await whoami(api))

    async with platform.serve(client):
        await chat.say("go")
        for _ in range(2):
            await platform.authorize(chat)
            assert await said(chat) == "ou_ann"
    assert len(cards_in(chat)) == 2


@on_both
async def test_with_nobody_to_ask_an_ended_grant_is_an_error(platform, client):
    chat = platform.chat()
    for end in (lambda: platform.revoke(chat), lambda: client.api.forget_user(chat.open_id)):
        api = await log_in(platform, client.api, chat)
        await end()
        with pytest.raises(AuthorizationError) as caught:
            await whoami(api)
        assert caught.value.reason == "missing"
    assert chat.messages == []


@on_both
async def test_a_refresh_that_fails_for_now_keeps_the_grant(platform, client):
    api = await log_in(platform, client.api, platform.chat())
    platform.expire_tokens()
    platform.fail(TOKEN, code=20072, status=503, times=4)
    with pytest.raises(ApiError, match="20072"):
        await whoami(api)
    assert await whoami(api) == "ou_ann"


@on_both
async def test_a_refresh_whose_answer_is_lost_ends_the_grant(platform, client):
    api = await log_in(platform, client.api, platform.chat())
    platform.expire_tokens()
    platform.fail(TOKEN, after=True)
    with pytest.raises(AuthorizationError, match="has ended"):
        await whoami(api)


async def test_a_dead_replicas_lock_runs_out(platform):
    client = platform.client()
    api = await log_in(platform, client.api, platform.chat())
    platform.expire_tokens()
    values, ended = parts_of(client).values, time.time() + 0.5
    await values.put("grant/refreshing//ou_ann", b"another replica", 0.5)
    assert await whoami(api) == "ou_ann"
    assert time.time() >= ended


@on_both
async def test_cancelling_a_call_does_not_lose_its_refresh(platform, client, monkeypatch):
    api = await log_in(platform, client.api, platform.chat())
    values = parts_of(client).values
    swap, held = values.swap, [True]

    async def slow(name, *args):
        while held and name.startswith("grant/user"):  # noqa: ASYNC110
            await trio.sleep(0.01)
        return await swap(name, *args)

    monkeypatch.setattr(values, "swap", slow)
    platform.expire_tokens()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(whoami, api)
        await platform.until(lambda: refreshes(platform))
        tasks.cancel_scope.cancel()
        held.clear()
    assert (await whoami(api), len(refreshes(platform))) == ("ou_ann", 1)


@pytest.mark.parametrize("was_written", [False, True])
@on_both
async def test_a_new_token_is_not_used_until_it_is_stored(
    platform, client, monkeypatch, was_written
):
    api = await log_in(platform, client.api, platform.chat())
    values = parts_of(client).values
    swap = values.swap

    async def failing(name, *args):
        if not name.startswith("grant/user"):
            return await swap(name, *args)
        if was_written:
            await swap(name, *args)
        raise InboxError("the store is down")

    platform.expire_tokens()
    with monkeypatch.context() as patch:
        patch.setattr(values, "swap", failing)
        with pytest.raises(InboxError):
            await whoami(api)
    assert platform.requests[-1] is refreshes(platform)[0]
    assert (await whoami(api), len(refreshes(platform))) == ("ou_ann", 1)


# Keys and secrecy


@pytest.mark.parametrize("token_key", [None, "a long random string"])
@on_both
async def test_grants_outlive_a_rotated_secret(platform, token_key):
    async def secret():
        return platform.app_secret

    client = platform.client(app_secret=secret, token_key=token_key)
    ann, bob = [await log_in(platform, client.api, platform.chat(n)) for n in ("Ann", "Bob")]
    platform.rotate_secret()
    platform.expire_tokens()
    assert [await whoami(ann), await whoami(bob)] == ["ou_ann", "ou_bob"]


@on_both
async def test_an_app_with_an_assertion_can_act_as_a_user(platform):
    async def assertion(audience):
        return "jwt"

    chat, options = platform.chat(), {"app_secret": None, "assertion": assertion}
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(platform.authorize, chat)
        client = platform.client(**options)
        api = await client.api.as_user(chat.open_id, ask=True)
    platform.expire_tokens()
    assert await whoami(api) == "ou_ann"


@on_both
async def test_no_token_is_in_the_store_a_log_or_an_error(platform, client, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    values, shown = parts_of(client).values, []
    put, swap = values.put, values.swap
    monkeypatch.setattr(values, "put", lambda *args: shown.append(repr(args)) or put(*args))
    monkeypatch.setattr(values, "swap", lambda *args: shown.append(repr(args)) or swap(*args))

    api = await log_in(platform, client.api, platform.chat())
    platform.expire_tokens()
    await whoami(api)
    platform.route("GET", "/quote", lambda r: Response({"msg": r.headers["authorization"]}, 400))
    platform.route("POST", TOKEN, lambda r: Response({"msg": r.body.decode()}, 400))
    for _ in range(2):
        with pytest.raises(ApiError, match=r"\*\*\*") as caught:
            await api.request("GET", "/quote")
        shown += traceback.format_exception(caught.value)
        platform.expire_tokens()

    sent = " ".join(f"{r.headers} {r.body}" for r in platform.requests)
    tokens = set(re.findall(r"\bur?-[0-9a-f]{32,}", sent))
    assert len(tokens) == 4
    everything = " ".join([*shown, caplog.text, repr(api)])
    assert [secret for secret in (*tokens, platform.app_secret) if secret in everything] == []


async def test_one_users_grant_does_not_open_under_anothers_name(platform):
    client = platform.client()
    await log_in(platform, client.api, platform.chat())
    values = parts_of(client).values
    sealed = await values.get("grant/user//ou_ann")
    assert sealed
    await values.put("grant/user//ou_eve", sealed)
    with pytest.raises(AuthorizationError):
        await client.api.as_user("ou_eve")


# The code flow, and tokens from elsewhere


@on_both
async def test_the_code_flow(platform, client):
    url, ticket = await client.api.begin_authorization(f"{BACK}?to=a b", SCOPE)
    query = dict(parse_qsl(urlsplit(url).query))
    assert url.startswith(f"{platform.domain}/open-apis/authen/v1/authorize?")
    assert (query["scope"], query["code_challenge_method"]) == (f"{SCOPE} offline_access", "S256")
    back = await platform.authorize(platform.chat(), url)
    user = await client.api.finish_authorization(back, ticket)
    assert (user.open_id, user.name) == ("ou_ann", "Ann")
    assert json.loads(sent_to(platform, TOKEN)[0].body)["code_verifier"] not in url + ticket
    assert await whoami(await client.api.as_user("ou_ann", SCOPE)) == "ou_ann"


@on_both
async def test_the_code_flows_refusals(platform, client, monkeypatch):
    api, ann, eve = client.api, platform.chat(), platform.chat("Eve")

    async def reason(back, ticket):
        with pytest.raises(AuthorizationError) as caught:
            await api.finish_authorization(back, ticket)
        return caught.value.reason

    url, ticket = await api.begin_authorization(BACK, open_id=ann.open_id)
    other_url, other_ticket = await api.begin_authorization(BACK)
    back = await platform.authorize(ann, url)
    for wrong in (None, "", "票", "x", ticket[:-4], other_ticket):
        assert await reason(back, wrong) == "wrong_user"
    assert await reason(await platform.authorize(eve, url), ticket) == "wrong_user"
    assert await reason(await platform.authorize(ann, url, allow=False), ticket) == "denied"
    stolen = (await platform.authorize(ann, other_url)).partition("&state")[0]
    assert await reason(f"{stolen}&state{back.partition('&state')[2]}", ticket) == "expired"
    await api.finish_authorization(back, ticket)
    assert await reason(back, ticket) == "expired"
    back, now = await platform.authorize(ann, url), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 901)
    assert await reason(back, ticket) == "expired"


@on_both
async def test_a_token_from_elsewhere(platform, client):
    chat = platform.chat()
    token = await platform.user_token(chat)
    platform.route("GET", "/file", lambda request: request.user.encode())
    for typed in (token, f"Bearer {token}\n"):
        api = client.api.with_user_token(typed)
        assert (await api.call(GetUserInfoRequest.builder().build()))["name"] == "Ann"
    async with api.download("/file") as chunks:
        assert [chunk async for chunk in chunks] == [b"ou_ann"]
    assert (await api.bot())["open_id"] == "ou_bot"
    with pytest.raises(ValueError, match="as_user"):
        await client.api.call(GetUserInfoRequest.builder().build())
    await platform.revoke(chat)
    with pytest.raises(ApiError, match="99991668"):
        await whoami(api)


@on_both
async def test_what_a_user_may_see_is_not_cached_for_others(platform, client):
    platform.route("GET", "/im/v1/chats/{id}", lambda request: {"name": request.user})
    ann, bob = [await log_in(platform, client.api, platform.chat(n)) for n in ("Ann", "Bob")]
    names = [(await api.chat("oc_1")).name for api in (ann, bob, client.api)]
    assert names == ["ou_ann", "ou_bob", ""]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda api: api.as_user(SCOPE), ValueError, "open id"),
        (lambda api: api.as_user("ou_1", [SCOPE]), TypeError, "unpack"),
        (lambda api: api.as_user("ou_1", "日历"), ValueError, "is no scope"),
        (lambda api: api.as_user("ou_1", *map(str, range(50))), ValueError, "49 scopes"),
        (lambda api: api.as_user("ou_1", ask=True, timeout=0), ValueError, "timeout"),
        (lambda api: api.begin_authorization("/back"), ValueError, "whole URL"),
        (lambda api: api.with_user_token("u-1\r\nx: y"), ValueError, "no spaces"),
    ],
)
async def test_bad_arguments(platform, call, error, words):
    with pytest.raises(error, match=words):
        await call(platform.client().api)
    assert platform.requests == []
