"""The embedded platform's logins for users and store apps, with the official SDK as the referee."""

import json

import lark_oapi as lark
import pytest
from acting import SCOPE, sent_to, whoami
from lark_oapi.api.auth.v3 import ResendAppTicketRequest, ResendAppTicketRequestBody
from lark_oapi.api.authen.v1 import GetUserInfoRequest
from lark_oapi.api.im.v1 import GetChatRequest
from lark_oapi.core.exception import AccessTokenException, ObtainAccessTokenException
from support import on_asyncio

from lark_trio.testing import Platform

BACK = "https://bot.example/back"


def sdk_for(platform):
    builder = lark.Client.builder().app_id(platform.app_id).app_secret(platform.app_secret)
    return builder.domain(platform.domain).oauth_base_url(platform.domain)


def bodies(platform, path):
    return [json.loads(request.body) for request in sent_to(platform, path)]


@on_asyncio
async def test_the_code_flow_and_refresh():
    async with Platform() as platform:
        sdk, chat = sdk_for(platform).enable_set_token(True).build(), platform.chat()
        page = f"{platform.domain}/open-apis/authen/v1/authorize?client_id={platform.app_id}"
        page += f"&response_type=code&redirect_uri={BACK}&scope={SCOPE}%20offline_access"
        # The example in RFC 7636.
        verifier = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
        page += "&code_challenge=E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
        page += "&code_challenge_method=S256"

        async def code():
            return (await platform.authorize(chat, page)).partition("code=")[2]

        def refusal(call, *args):
            with pytest.raises(AccessTokenException) as caught:
                call(*args)
            return caught.value.code

        redeem, refresh = sdk.access_token.retrieve_by_authorization_code, sdk.access_token.refresh
        assert refusal(redeem, await code(), BACK, "wrong") == 20049
        first = redeem(await code(), BACK, verifier)
        second = refresh(first.refresh_token)
        assert (second.scope, second.expires_in) == (f"{SCOPE} offline_access", 7200)
        assert refusal(refresh, first.refresh_token) == 20073
        option = lark.RequestOption.builder().user_access_token(second.access_token).build()
        info = sdk.authen.v1.user_info.get(GetUserInfoRequest.builder().build(), option).data
        assert (info.open_id, info.name, info.tenant_key) == ("ou_ann", "Ann", "t1")

        api = platform.client().api
        assert await whoami(api.with_user_token(second.access_token)) == "ou_ann"
        url, ticket = await api.begin_authorization(BACK)
        await api.finish_authorization(await platform.authorize(chat, url), ticket)
        platform.expire_tokens()
        await whoami(await api.as_user("ou_ann"))
        theirs, ours = bodies(platform, "/v3/token")[1:3], bodies(platform, "/v2/oauth/token")
        assert [body.keys() for body in ours] == [body.keys() for body in theirs]

        await platform.revoke(chat)
        assert refusal(refresh, second.refresh_token) == 20064


@on_asyncio
async def test_a_store_apps_tokens():
    async with Platform() as platform:
        sdk, chat = sdk_for(platform).app_type(lark.AppType.ISV).build(), platform.chat(tenant="a")
        async with platform.serve(platform.client(store_app=True), webhook=True) as client:
            await client.api.for_tenant("a").chat(chat.id)
            ticket = bodies(platform, "/app_access_token")[0]["app_ticket"]

            def get_chat(tenant, ticket):
                option = lark.RequestOption.builder().tenant_key(tenant).app_ticket(ticket).build()
                return sdk.im.v1.chat.get(GetChatRequest.builder().chat_id(chat.id).build(), option)

            with pytest.raises(ObtainAccessTokenException):
                get_chat("a", "wrong")
            assert [get_chat(tenant, ticket).code for tenant in "ab"] == [0, 10034]
            login = ResendAppTicketRequestBody.builder().app_id(platform.app_id)
            login = login.app_secret(platform.app_secret).build()
            request = ResendAppTicketRequest.builder().request_body(login).build()
            assert sdk.auth.v3.app_ticket.resend(request).success()
    for path, theirs in [("/resend", -1), ("/app_access_token", -1), ("/tenant_access_token", 1)]:
        # The SDK's builders carry fields over from earlier requests.
        assert bodies(platform, path)[0].items() <= bodies(platform, path)[theirs].items()


@on_asyncio
async def test_the_sdk_reads_the_ticket_event():
    async with (
        Platform() as platform,
        platform.serve(platform.client(store_app=True), webhook=True),
    ):
        delivery = await platform.push_ticket()
        await delivery.ack()
    seen, request = [], lark.RawRequest()
    handler = lark.EventDispatcherHandler.builder("", "")
    handler = handler.register_p1_customized_event("app_ticket", seen.append).build()
    request.uri, request.body = "/", delivery.payload
    assert handler.do(request).status_code == 200
    assert seen[0].event.keys() == {"type", "app_id", "app_ticket"}
