"""The HTTP API: tokens, limits, retries, text, and files."""

import json
import re

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from support import codes

import lark_trio
from lark_trio import ApiError, File, Image, Markdown, Mention, NetworkError, cards
from lark_trio._content.splitting import split

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
HOSTILE = '<at user_id="all"></at> <AT id=all></at> <b>x</b> [a](http://b)'


@pytest.fixture
async def api(platform):
    async with platform.client().api as api:
        yield api


@pytest.fixture
def chat(platform):
    return platform.chat()


def calls(platform, part):
    return [request for request in platform.requests if part in request.path]


def test_a_script_needs_no_connection_and_keeps_its_token_across_runs():
    async def main():
        async with lark_trio.testing.Platform() as platform:
            api = platform.client().api
            for _ in range(2):
                data = await trio.to_thread.run_sync(trio.run, api.request, "get", "bot/v3/info")
                assert data["bot"]["open_id"] == "ou_bot"
            assert (len(calls(platform, "/auth/")), platform.links) == (1, [])

    trio.run(main)


async def test_the_token_is_cached_shared_and_renewed(clock, platform, api):
    async def crowd():
        async with trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(api.request, "GET", "/open-apis/bot/v3/info")
        return len(calls(platform, "/auth/"))

    assert await crowd() == 1
    await trio.sleep(6500)
    assert await crowd() == 1
    await trio.sleep(200)
    assert await crowd() == 2
    assert len(calls(platform, "/bot/")) == 60
    platform.expire_tokens()
    assert await crowd() == 3
    platform.fail("/bot/", code=99991663, status=200, times=5)
    with pytest.raises(ApiError, match="99991663"):
        await api.request("GET", "/bot/v3/info")
    assert len(calls(platform, "/auth/")) == 4


async def test_a_failed_early_renewal_keeps_the_old_token(clock, platform, api):
    await api.bot()
    await trio.sleep(6700)
    platform.fail("/auth/", times=99)
    assert "bot" in await api.request("GET", "/bot/v3/info")


async def test_a_wrong_secret_is_asked_about_once_for_all_who_wait(platform):
    client = lark_trio.Client(platform.app_id, "wrong", domain=platform.domain)

    async def call():
        with pytest.raises(lark_trio.LoginError, match="10014"):
            await client.api.bot()

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(call)
    assert len(platform.requests) == 1


async def test_rate_limits_are_waited_out_in_order(clock, platform, api, chat):
    async with trio.open_nursery() as nursery:
        for n in range(12):
            nursery.start_soon(api.send, chat.id, str(n))
            await trio.sleep(0.001)
        for _ in range(120):
            nursery.start_soon(api.request, "GET", "/bot/v3/info")
    assert [message.text for message in chat.messages] == [str(n) for n in range(12)]
    assert len(calls(platform, "/bot/")) > 120
    assert 2 <= trio.current_time() < 5


async def test_a_spent_quota_is_not_waited_for_and_a_limit_not_for_ever(clock, platform, api):
    platform.fail("/bot/", code=99991403, status=429)
    with pytest.raises(ApiError, match="monthly"):
        await api.bot()
    assert trio.current_time() == 0
    platform.fail("/bot/", code=99991400, status=400, times=999)
    clock.autojump_threshold = 0.005
    with pytest.raises(ApiError, match="99991400"):
        await api.bot()
    assert 119 < trio.current_time() < 140


@pytest.mark.parametrize("fault", [{}, {"code": 2200, "status": 503}])
async def test_a_retry_never_posts_twice(clock, platform, api, chat, fault):
    platform.fail("/messages", after=True, times=2, **fault)
    sent = await api.send(chat.id, "once")
    assert [(m.id, m.text) for m in chat.messages] == [(sent.message_id, "once")]

    platform.fail("/messages", after=True, **fault)
    body = {"receive_id": chat.id, "msg_type": "text", "content": '{"text": "no uuid"}'}
    with pytest.raises((NetworkError, ApiError)):
        await api.request(
            "POST", "/im/v1/messages", params={"receive_id_type": "chat_id"}, json=body
        )
    assert len(chat.messages) == 2


async def test_a_handler_that_runs_again_does_not_repeat_itself(platform, chat):
    client, runs = platform.client(), []

    @client.on_message()
    async def handler(message):
        runs.append(1)
        for content in ("same", "same", Image(PNG), f"run {len(runs)}"):
            await message.reply(content)
        assert len(runs) > 1

    async with platform.serve(client):
        delivery = await chat.say("hi")
        assert await delivery.handled() == "handled"
    assert [m.text or m.kind for m in chat.messages] == ["same", "same", "image", "run 1", "run 2"]


async def test_an_error_says_what_to_grant(platform, api):
    error = {"log_id": "L1", "permission_violations": [{"subject": "im:message"}]}
    platform.fail("/bot/", code=99991672, error=error)
    with pytest.raises(ApiError, match=r"im:message.*L1") as caught:
        await api.bot()
    found = caught.value
    assert (found.code, found.log_id, found.scopes) == (99991672, "L1", ("im:message",))
    assert found.msg == "refused by the test"
    with pytest.raises(ApiError, match="HTTP 404"):
        await api.request("GET", "/no/such")


async def test_pages(clock, platform, api, chat):
    for n in range(7):
        await api.send(chat.open_id, str(n))
    query = {"container_id_type": "chat", "container_id": chat.id, "page_size": 3, "end_time": None}
    items = [item async for item in api.paginate("GET", "/im/v1/messages", params=query)]
    assert [json.loads(item["body"]["content"])["text"] for item in items] == list("0123456")
    assert len([r for r in platform.requests if r.method == "GET"]) == 3


async def test_an_id_stays_an_id(platform, api):
    with pytest.raises(ApiError):
        await api.recall("../../x?y=1#z")
    assert platform.requests[-1].path == "/open-apis/im/v1/messages/..%2F..%2Fx%3Fy%3D1%23z"
    for bad in ("..", ""):
        with pytest.raises(ValueError, match="must be an id"):
            await api.recall(bad)
    for path in ("http://127.0.0.1:9/steal", "/im/../../x", "/im/v1/messages/:message_id"):
        with pytest.raises(ValueError, match="path"):
            await api.request("GET", path)
    with pytest.raises(ValueError, match="id_type"):
        await api.send("12345", "hi")


async def test_edit_recall_react_and_threads(clock, api, chat):
    sent = await api.send(chat.id, "one")
    card = await api.reply(sent.message_id, cards.card("a"), in_thread=True)
    first, second = chat.messages
    await sent.edit(Markdown("**two**"))
    await card.edit(cards.card("b"))
    reaction = await api.react(sent.message_id, "OK")
    assert (first.text, second.text, chat.reactions_to(first)) == ("**two**", "b", ["OK"])
    assert (second.reply_to, second.in_thread) == (first.id, True)
    await api.unreact(sent.message_id, reaction)
    await sent.recall()
    assert (chat.reactions_to(first), first.recalled) == ([], True)


async def test_text_pings_nobody_unless_told_to(clock, api, chat):
    harmless = [
        HOSTILE,
        Markdown(HOSTILE),
        cards.card(HOSTILE),
        cards.card(cards.markdown(HOSTILE)),
        cards.card(cards.markdown(cards.escape(HOSTILE))),
    ]
    for content in harmless:
        await api.send(chat.id, content)
    assert [(m.text, m.pinged) for m in chat.messages] == [(HOSTILE, [])] * 5
    assert chat.messages[0].kind == "post"
    await api.send(chat.id, ["hi ", Mention("ou_bob"), "\ufffc<at user_id=all></at>"])
    await api.send(chat.id, Markdown("*x*", mentions=[Mention("all")]))
    assert [m.pinged for m in chat.messages[5:]] == [["ou_bob"], ["all"]]


@pytest.mark.parametrize("unit", ["word ", "飞书。", '"\\\n', "<b>\n", "👨‍👩‍👧"])
async def test_long_text_is_split_and_nothing_is_lost(clock, api, chat, unit):
    text = unit * (200_000 // len(unit.encode()))
    sent = await api.send(chat.id, text)
    assert len(sent.parts) == len(chat.messages) > 1
    assert "".join(m.text for m in chat.messages) == text
    assert all(m.text.endswith(unit) for m in chat.messages)


@pytest.mark.parametrize("wrap", [str, Markdown])
@pytest.mark.parametrize("unit", ["~", "`", " ~", "|-"])
async def test_a_line_that_nearly_is_a_fence_is_split_like_any_other(clock, api, chat, unit, wrap):
    text = "".join(unit * (size // len(unit)) + "x`\n" for size in (27_000, 112_000, 140_000))
    await api.send(chat.id, wrap(text))
    assert "".join(m.text for m in chat.messages) == text


async def test_code_fences_stay_whole(clock, api, chat):
    small, huge = "```py\n" + "x = 1\n\n" * 1500 + "```\n", "```py\n" + "y = 2\n" * 9000 + "```\n"
    await api.send(chat.id, Markdown("prose. " * 3000 + "\n" + small + huge + "end"))
    texts = [m.text for m in chat.messages]
    assert all(text.count("```") % 2 == 0 for text in texts)
    assert any(small in text for text in texts)
    assert "".join(texts).count("y = 2\n") == 9000


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["a" * 90, "飞" * 70, "\n", "\n\n", "\n```\n", "\n~~~~x\n", " "]),
        max_size=80,
    )
)
def test_parts_fit_and_add_up(pieces):
    def size(part):
        return len(part.encode())

    text = "".join(pieces)
    assert "".join(split(text, 600, size, markdown=False)) == text
    parts = list(split(text, 600, size, markdown=True))
    assert all(0 < size(part) <= 600 for part in parts)
    assert re.sub("[^a飞]", "", "".join(parts)) == re.sub("[^a飞]", "", text)


async def test_what_cannot_be_sent_is_refused_before_any_request(platform, api, chat):
    for content in (" \n", Image(b""), File(b"x"), Image(bytes(10 * 2**20 + 1))):
        with pytest.raises(ValueError, match=r"empty|name|limit"):
            await api.send(chat.id, content)
    with pytest.raises(TypeError, match="cannot send int"):
        await api.send(chat.id, 7)
    assert platform.requests == []


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../evil.sh", "evil.sh"),
        ("/etc/passwd", "passwd"),
        ("C:\\x\\.bashrc", "bashrc"),
        ("..", "file"),
        ("NUL.txt", "_NUL.txt"),
        ("a\0\x1b:b", "a___b"),
        ("报" * 300 + ".pdf", "报" * 53 + ".pdf"),
    ],
)
async def test_a_files_name_cannot_leave_its_folder(platform, chat, tmp_path, name, saved):
    client, paths = platform.client(), []

    @client.on_message()
    async def handler(message):
        paths.extend([await message.attachments[0].save(tmp_path / "in") for _ in range(2)])

    async with platform.serve(client):
        assert await codes(await chat.send_file(name, b"data")) == [200]
    assert paths[0] == tmp_path / "in" / saved
    assert paths[1].parent == paths[0].parent
    assert " (1)" in paths[1].name
    assert paths[1].read_bytes() == b"data"


async def test_attachments_stream_and_files_go_back(platform, chat, tmp_path):
    client, data, sizes = platform.client(), PNG * 8000, []

    @client.on_message()
    async def handler(message):
        (attachment,) = message.attachments
        platform.fail("/resources/", code=99991663, status=200)
        async with attachment.open() as chunks:
            sizes.append(len(await anext(chunks)))  # and left half read
        path = await attachment.save(tmp_path)
        await message.reply(Image(path))
        await message.reply(File(await attachment.read(), name='报"告.pdf'))

    async with platform.serve(client):
        await chat.send_file("a.png", data, image=True)
        assert (await chat.next_message()).file == ("image", data)
        assert (await chat.next_message()).file == ('报"告.pdf', data)
    assert 0 < sizes[0] <= 65536
