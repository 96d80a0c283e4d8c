"""The documents that a message links to."""

import time

import pytest
from pages import run
from support import on_both

from lark_trio import ApiError, DocumentLink, cards

AT = "https://acme.feishu.cn"


async def links_in(platform, content, kind="text"):
    content = {"text": content} if isinstance(content, str) else content
    sent = await platform.chat().send(kind, content, deliver=False)
    return (await platform.client().api.message(sent.message_id)).links


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"看{AT}/docx/Ab1总结一下", [("docx", "Ab1", "")]),
        (
            f"[Plan]({AT}/wiki/Ab1?from=copy#h1), and ({AT}/docs/Cd2/).",
            [("wiki", "Ab1", ""), ("doc", "Cd2", "")],
        ),
        ("HTTPS://A.SG.LARKSUITE.COM/sheets/Ab1?from=x&sheet=9f", [("sheet", "Ab1", "9f")]),
        ("see a.larkoffice.com/base/Ab1?table=tbl1&view=v.", [("bitable", "Ab1", "tbl1")]),
        (f"{AT}/docx/Ab1 {AT}/docx/Ab1?x=1", [("docx", "Ab1", "")]),
        (f"{AT}/wiki/space/123 {AT}/share/base/form/Ab1 {AT}/docx/", []),
        ("https://en.wikipedia.org/wiki/Python https://notfeishu.cn/docx/Ab1", []),
        ("https://feishu.cn.example.com/docx/Ab1 https://example.com/a.feishu.cn/docx/Ab1", []),
    ],
)
async def test_links_as_people_type_them(platform, text, expected):
    assert [(it.kind, it.token, it.part) for it in await links_in(platform, text)] == expected


async def test_links_in_a_post_and_a_card(platform):
    url = f"{AT}/docx/Ab1?from=copy"
    post = {"content": [[{"tag": "a", "text": "Plan", "href": url}]]}
    for kind, content in [("post", post), ("interactive", cards.card(cards.link_button("a", url)))]:
        assert await links_in(platform, content, kind) == (DocumentLink("docx", "Ab1", url),)


@pytest.mark.parametrize("unit", ["a.", "a ", "http://", "x.feishu.cn/docx/a?", "a-"])
async def test_odd_text_is_searched_quickly(platform, unit):
    start = time.process_time()
    assert len(await links_in(platform, unit * (150_000 // len(unit)))) <= 1
    assert time.process_time() - start < 2


@pytest.mark.parametrize(("wiki", "code"), [(False, 1770032), (True, 131006)])
@on_both
async def test_a_document_is_read_with_the_readers_rights(platform, wiki, code):
    api, ann = platform.client().api, platform.chat()
    hers, bots = (
        platform.document("hers", ann, wiki=wiki),
        platform.document("bot's", bot=True, wiki=wiki),
    )
    as_ann = api.with_user_token(await platform.user_token(ann))
    assert (await as_ann.document(f" <{hers}>\n"), await api.document(bots)) == ("hers", "bot's")
    for reader, url in [(as_ann, bots), (api, hers)]:
        with pytest.raises(ApiError) as refusal:
            await reader.document(url)
        assert refusal.value.code == code


async def test_what_has_no_text(platform):
    api, node = platform.client().api, {"obj_token": "Ab1", "obj_type": "sheet"}
    platform.route("GET", "/wiki/v2/spaces/get_node", lambda request: {"node": node})
    platform.route("GET", "/doc/v2/{token}/raw_content", lambda request: {"content": "old"})
    assert await api.document(f"{AT}/docs/Ab1") == "old"
    for link, said in [
        (f"{AT}/wiki/Ab1", "leads to a sheet"),
        (f"{AT}/base/Ab1", "leads to a bitable"),
        ("Ab1", "holds 0 links"),
        (f"{AT}/docx/Ab1 {AT}/docx/Cd2", "holds 2 links"),
    ]:
        with pytest.raises(ValueError, match=said):
            await api.document(link)
    with pytest.raises(TypeError, match=r"one of message\.links"):
        await api.document(())
    for path, scope in [("docx", "docx:document:readonly"), ("wiki", "wiki:node:read")]:
        platform.fail(f"/{path}/", code=99991672)
        with pytest.raises(ApiError, match=scope):
            await api.document(f"{AT}/{path}/Ab1")


async def test_the_example(platform):
    chat = platform.chat()
    async with platform.serve(run("context-document", platform.client())["client"]):
        await chat.say(platform.document("one two three", chat, wiki=True))
        await platform.authorize(chat, await chat.next_message())
        assert (await chat.next_message()).text == "It has 3 words."
        await chat.say(platform.document("salaries", bot=True))
        assert "not a document which you can read" in (await chat.next_message()).text
