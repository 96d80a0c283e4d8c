"""What each kind of error code leads to, and that none costs a user a grant that still works."""

import logging

import pytest
from acting import SCOPE, log_in, refreshes, whoami
from support import on_both

import lark_trio
from lark_trio import ApiError, AuthorizationError, File
from lark_trio._api import codes
from lark_trio._api.answers import is_final, may_be_outage
from lark_trio.testing import Response
from lark_trio.testing._rules import json_reply

TOKEN = "/authen/v2/oauth/token"
BACK = "https://bot.example/back"


def refusing(platform, path, body, times=1):
    """Like `platform.fail`, with a whole body."""
    platform.fail(path, code=1, times=times)
    platform._service.faults[-1].reply = json_reply(body, 400)


def test_no_code_has_two_rows():
    assert sum(len(list(codes._each(row.codes))) for row in codes._TABLE) == len(codes.MEANINGS)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (230053, "blocked the bot"),
        (230018, "ask its owner"),
        (230027, "external chat"),
        (230029, "has left"),
        (99992402, "check the request"),
        (230006, "Bot feature"),
    ],
)
async def test_a_final_refusal_runs_its_handler_once(platform, tmp_path, code, advice):
    timing = lark_trio.Timing(retry_delay=0.01)
    client = platform.client(inbox=f"sqlite:///{tmp_path}/bot.db", timing=timing)
    chat, errors = platform.chat(), []

    @client.on_message()
    async def answer(message):
        try:
            await message.reply(message.text)
        except ApiError as error:
            errors.append(str(error))
            raise

    platform.fail("/reply", code=code)
    async with platform.serve(client, raise_errors=False):
        await chat.say("refused")
        await chat.say("next")
        assert (await chat.next_message()).text == "next"
    assert [advice in error for error in errors] == [True]


@pytest.mark.parametrize("code", [11247, 230047, 1470450, 2221163, 232096, 1254291, 1061045])
async def test_what_did_not_run_is_repeated_though_it_is_a_post(clock, platform, code):
    platform.route("POST", "/thing", lambda request: {"done": True})
    platform.fail("/thing", code=code, times=2)
    assert await platform.client().api.request("POST", "/thing") == {"done": True}


@pytest.mark.parametrize("code", [2200, 1069301, 1069399, 1254607, 1310235])
async def test_what_may_have_run_is_repeated_only_if_that_is_safe(clock, platform, code):
    api = platform.client().api
    platform.route("POST", "/thing", lambda request: {"done": True})
    platform.fail("/thing", code=code, times=2)
    with pytest.raises(ApiError) as caught:
        await api.request("POST", "/thing")
    assert not is_final(caught.value)
    assert await api.request("POST", "/thing", idempotent=True) == {"done": True}


async def test_an_upload_is_tried_again(clock, platform):
    platform.fail("/files", code=232096)
    assert await platform.client().api.upload(File(b"x", name="a.txt"))


@pytest.mark.parametrize(
    ("error", "final", "outage"),
    [
        (ApiError("", code=123456789, status=400), False, False),
        (ApiError("", code=230001, status=503), False, True),
        (ApiError("", code=230001, status=429), False, False),
        (ApiError("", code=99991403, status=429), True, False),
        (ApiError("", code=99991662, status=400), False, True),
        (ApiError("", code=230099, status=400), True, False),
        (ApiError("", code=230099, status=400, msg="ErrMsg: cardid is invalid;"), False, False),
        (ApiError("", code=9499, status=400, msg="too many request"), False, False),
    ],
)
def test_the_status_and_the_words_count_too(error, final, outage):
    assert (is_final(error), may_be_outage(error)) == (final, outage)


# Grants


@on_both
async def test_an_endpoint_for_bots_only_costs_no_token(platform, client):
    chat = platform.chat()
    api = await log_in(platform, client.api, chat)
    with pytest.raises(ApiError, match=r"99991668.*client\.api") as caught:
        await api.send(chat.id, "hi")
    assert is_final(caught.value)
    platform.route("GET", "/x", lambda _: Response({"code": 99991663, "msg": "invalid"}, 400))
    with pytest.raises(ApiError, match="99991663"):
        await api.request("GET", "/x")
    assert (await whoami(api), refreshes(platform)) == ("ou_ann", [])


@pytest.mark.parametrize(
    ("code", "raised"),
    [
        *((code, AuthorizationError) for code in (20010, 20066, 20074)),
        *((code, ApiError) for code in (20009, 20069, 20068)),
    ],
)
async def test_a_refresh_that_is_refused_for_another_reason_keeps_the_grant(platform, code, raised):
    api = await log_in(platform, platform.client().api, platform.chat())
    platform.expire_tokens()
    refusing(platform, TOKEN, {"code": code, "error": "invalid_grant"})
    with pytest.raises(raised):
        await whoami(api)
    assert await whoami(api) == "ou_ann"


@pytest.mark.parametrize(
    ("path", "code"), [(TOKEN, 20010), (TOKEN, 20008), (TOKEN, 20066), ("/user_info", 20021)]
)
async def test_a_user_who_may_not_use_the_app(platform, path, code):
    platform.fail(path, code=code)
    with pytest.raises(AuthorizationError, match=f"may not use the app.*{code}") as caught:
        await log_in(platform, platform.client().api, platform.chat())
    assert caught.value.reason == "denied"


async def test_grants_with_no_refresh_token_get_one_warning(platform, caplog):
    api = platform.client().api
    for name in ("Ann", "Bob"):
        url, ticket = await api.begin_authorization(BACK, SCOPE)
        back = await platform.authorize(platform.chat(name), url.replace("%20offline_access", ""))
        await api.finish_authorization(back, ticket)
    (warning,) = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert "offline_access" in warning


@on_both
async def test_the_code_flow_by_assertion_has_no_pkce(platform):
    async def assertion(audience):
        return "signed"

    client = platform.client(assertion=assertion, token_key="k" * 32)
    url, _ = await client.api.begin_authorization(BACK)
    assert "code_challenge" not in url
    assert await whoami(await log_in(platform, client.api, platform.chat())) == "ou_ann"
