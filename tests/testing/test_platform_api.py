"""What apps ask of the embedded platform, with the official SDK as the referee."""

import httpx
import lark_oapi
from lark_oapi.api.contact.v3 import GetUserRequest
from lark_oapi.api.im.v1 import GetChatRequest
from support import on_asyncio

from lark_trio.testing import Platform


@on_asyncio
async def test_a_users_and_a_chats_info():
    async with Platform() as platform:
        sdk = lark_oapi.Client.builder().app_id(platform.app_id).app_secret(platform.app_secret)
        sdk = sdk.domain(platform.domain).build()
        direct, group = platform.chat(), platform.chat("Bo", group=True)
        ids = [direct.open_id, group.as_user("Cy").open_id, "ou_nobody"]
        users = [sdk.contact.v3.user.get(GetUserRequest.builder().user_id(i).build()) for i in ids]
        ids = [direct.id, group.id, "oc_nowhere"]
        chats = [sdk.im.v1.chat.get(GetChatRequest.builder().chat_id(i).build()) for i in ids]
    assert [found.success() for found in users + chats] == [True, True, False] * 2
    assert [found.data.user.name for found in users[:2]] == ["Ann", "Cy"]
    described = [(found.data.chat_mode, found.data.user_count) for found in chats[:2]]
    assert described == [("p2p", "1"), ("group", "2")]


async def test_both_tokens_and_a_trailing_slash(platform):
    login = {"app_id": platform.app_id, "app_secret": platform.app_secret}
    async with httpx.AsyncClient(base_url=f"{platform.domain}/open-apis", verify=False) as http:
        for name in ("app_access_token", "tenant_access_token"):
            path = f"/auth/v3/{name}/internal/"
            refusal = await http.post(path, json=login | {"app_secret": "wrong"})
            token = (await http.post(path, json=login)).json()[name]
            info = await http.get("/bot/v3/info/", headers={"authorization": f"Bearer {token}"})
            assert (refusal.json()["code"], info.json()["bot"]["app_name"]) == (10014, "Bot")
