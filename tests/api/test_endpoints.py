"""Forms, paging, and the routes that answer them."""

import io
import threading

import anyio
import pytest
import trio
from pages import run
from support import on_both

from lark_trio import ApiError, File, NetworkError
from lark_trio.testing import Platform, Response

BINARY = bytes(range(256)) + b"\r\n--\r\n\r\r\n\n"


def recording(platform, method, path, *answers):
    """A route that gives `answers` in turn, and the requests that it gets."""
    seen = []

    def handler(request):
        seen.append(request)
        return answers[len(seen) - 1] if answers else None

    platform.route(method, path, handler)
    return seen


@on_both
async def test_a_form_takes_each_kind_of_file(platform, tmp_path):
    seen, path = recording(platform, "POST", "/up"), tmp_path / "报告.pdf"
    path.write_bytes(BINARY)
    readers = []

    class Watched(io.BytesIO):
        def read(self, size=-1):
            readers.append(threading.current_thread().name)
            return super().read(size)

    files = {"a": File(path), "b": File(BINARY, name="b"), "c": BINARY, "d": path}
    files |= {"e": Watched(BINARY), "f": ("f.bin", BINARY, "x/y")}
    data = {"size": 7, "ok": True, "none": None, "extra": {"k": "飞"}, "text": "a\r\nb"}
    assert await platform.client().api.request("POST", "/up", data=data, files=files) == {}
    assert seen[0].form == {"size": "7", "ok": "true", "extra": '{"k":"飞"}', "text": "a\r\nb"}
    names = ["报告.pdf", "b", "upload", "报告.pdf", "upload", "f.bin"]
    assert list(seen[0].files.values()) == [(name, BINARY) for name in names]
    assert readers
    assert not {"MainThread", "lark-trio"} & set(readers)


async def test_a_form_is_repeated_whole_and_only_when_that_is_safe(clock, platform):
    api, seen = platform.client().api, recording(platform, "POST", "/up")
    platform.fail("/up", code=99991400, status=429)
    await api.request("POST", "/up", files={"f": ('a"\r\nx: y', io.BytesIO(b"data"))})
    assert seen[0].files == {"f": ("a%22%0D%0Ax: y", b"data")}
    platform.fail("/up", code=1, status=500)
    with pytest.raises(ApiError):
        await api.request("POST", "/up", data={"a": "b"})
    platform.fail("/up", code=1, status=500)
    await api.request("POST", "/up", data={"a": "b"}, idempotent=True)
    assert [request.form for request in seen[1:]] == [{"a": "b"}]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"json": {}, "data": {"a": 1}}, ValueError, "one body"),
        ({"files": {}}, ValueError, "empty"),
        ({"data": b"raw"}, TypeError, "dicts"),
        ({"data": {"f": b"x"}}, TypeError, "files="),
        ({"files": {"f": "a.pdf"}}, TypeError, r"File\(path\)"),
        ({"files": {"f": File("missing.pdf")}}, FileNotFoundError, "missing.pdf"),
    ],
)
async def test_a_bad_form_is_refused_before_any_request(platform, options, error, words):
    with pytest.raises(error, match=words):
        await platform.client().api.request("POST", "/up", **options)
    assert platform.requests == []


def beside(data, **marks):
    return Response({"code": 0, "data": data, **marks})


PAGES = {
    "plain": [{"items": [1], "has_more": True, "page_token": "7"}, {"items": [2]}],
    "next": [{"items": [1], "next_page_token": "7"}, {"items": [2], "next_page_token": ""}],
    "integer": [{"items": [1], "has_more": True, "page_token": 7}, {"items": [2], "page_token": 0}],
    "beside": [beside({"items": [1]}, has_more=True, page_token="7"), beside({"items": [2]})],
    "bare list": [beside([1], has_more=True, page_token="7"), beside([2], has_more=False)],
    "empty page": [{"has_more": True, "page_token": "7"}, {"items": [1, 2]}],
    "stale token": [
        {"items": [1], "has_more": True, "page_token": "7"},
        {"items": [2], "has_more": False, "page_token": "8"},
    ],
}


@pytest.mark.parametrize("shape", PAGES)
@on_both
async def test_each_shape_of_paging(platform, shape):
    seen = recording(platform, "GET", "/list", *PAGES[shape])
    pages = platform.client().api.paginate("GET", "/list", params={"q": "x"})
    assert [item async for item in pages] == [1, 2]
    assert [request.query for request in seen] == [{"q": "x"}, {"q": "x", "page_token": "7"}]


@pytest.mark.parametrize("size", [{}, {"page_size": 1}])
async def test_the_token_goes_in_page_request(platform, size):
    first = {"employees": [1], "page_response": {"has_more": True, "page_token": "t"}}
    last = {"employees": [2], "page_response": {"has_more": False}}
    seen = recording(platform, "POST", "/filter", first, last)
    body = {"q": 1, **({"page_request": dict(size)} if size else {})}
    pages = platform.client().api.paginate("POST", "/filter", json=body, items="employees")
    assert [item async for item in pages] == [1, 2]
    assert (seen[1].json, seen[1].query) == (
        {"q": 1, "page_request": size | {"page_token": "t"}},
        {},
    )
    assert body == seen[0].json


async def test_an_echoed_token_is_passed_over_and_a_body_that_pages_gets_the_next(platform):
    first = {"r": {"rows": [1]}, "has_more": True, "page_token": "a", "next_page_token": "b"}
    seen = recording(platform, "POST", "/search", first, {"r": {"rows": [2]}})
    api = platform.client().api
    pages = api.paginate("POST", "/search", json={"page_token": "a"}, items="r.rows")
    assert [item async for item in pages] == [1, 2]
    assert seen[1].json == {"page_token": "b"}


@pytest.mark.parametrize(
    ("answers", "error", "words"),
    [
        ([{"items": [1], "has_more": True}], ApiError, "no new page_token"),
        ([{"has_more": True, "page_token": t} for t in "aba"], ApiError, "no new page_token"),
        ([{"items": [1], "next_cursor": "c"}], ApiError, "next_cursor"),
        ([{"files": [1]}], ValueError, "items='files'"),
        ([{"result": {"rows": [1]}}], ValueError, "items='result.rows'"),
        ([{"items": {"a": 1}}], ValueError, "not a list"),
    ],
)
async def test_paging_does_not_stop_early_in_silence(platform, answers, error, words):
    recording(platform, "GET", "/list", *answers)
    with pytest.raises(error, match=words):
        [item async for item in platform.client().api.paginate("GET", "/list")]


@on_both
async def test_routes(platform):
    api, released = platform.client().api, anyio.Event()
    with pytest.raises(ApiError, match=r'HTTP 404.*platform\.route\("PUT", "/a/b", handler\)'):
        await api.request("PUT", "/a/b")

    async def waits(request):
        await released.wait()  # which works only on the test's loop
        return {"id": request.ids["id"], "json": request.json}

    async def ask():
        assert await api.request("PUT", "/a/{x}", ids={"x": "飞/"}, json=[1]) == {
            "id": "飞/",
            "json": [1],
        }

    platform.route("put", "/open-apis/a/:id", waits)
    platform.route("GET", "/release", lambda request: released.set())
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask)
        await api.request("GET", "/release")

    platform.route("PUT", "/a/b", lambda request: Response({"code": 5}, 403, {"X-Tt-Logid": "L"}))
    with pytest.raises(ApiError) as caught:
        await api.request("PUT", "/a/b")
    assert (caught.value.code, caught.value.status, caught.value.log_id) == (5, 403, "L")
    platform.route("GET", "/bot/v3/info", lambda request: {"bot": {"open_id": "ou_other"}})
    assert await api.bot() == {"open_id": "ou_other"}


async def test_a_route_checks_the_token(platform):
    api, seen = platform.client().api, recording(platform, "GET", "/a")
    await api.request("GET", "/a")
    platform.expire_tokens()
    await api.request("GET", "/a")
    assert len({request.headers["authorization"] for request in seen}) == len(seen) == 2


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
@pytest.mark.parametrize(
    ("handler", "error"),
    [
        (lambda request: {}["x"], KeyError),
        (lambda request: [1], TypeError),
        (lambda request: Response(headers={"a": "飞"}), ValueError),
    ],
)
def test_a_broken_handler_fails_the_test(loop, handler, error):
    async def main():
        async with Platform() as platform:
            platform.route("GET", "/a", handler)
            with pytest.raises(ApiError, match=f"handler raised {error.__name__}"):
                await platform.client().api.request("GET", "/a")

    with pytest.raises(error):
        anyio.run(main, backend=loop)


async def test_the_bot_in_the_docs(clock, platform):
    stored = recording(platform, "POST", "/drive/v1/files/upload_all", {"file_token": "box1"})
    rows = recording(platform, "POST", "/bitable/v1/apps/{app}/tables/{table}/records")
    recording(platform, "POST", "/drive/v1/export_tasks", {"ticket": "9"})
    states = [{"result": {"job_status": status, "file_token": "box2"}} for status in (2, 0)]
    recording(platform, "GET", "/drive/v1/export_tasks/9", *states)
    recording(platform, "GET", "/drive/v1/export_tasks/file/box2/download", b"sheet")
    chat = platform.chat()
    async with platform.serve(run("endpoints-bot", platform.client())["client"]):
        await chat.send_file("taxi.pdf", BINARY)
        assert (await chat.next_message()).text == "Stored taxi.pdf"
        await chat.say("/export")
        assert (await chat.next_message()).file == ("receipts.xlsx", b"sheet")
    assert stored[0].files == {"file": ("taxi.pdf", BINARY)}
    assert stored[0].form["size"] == str(len(BINARY))
    assert rows[0].json == {"fields": {"Name": "taxi.pdf", "Token": "box1"}}


async def test_the_other_examples(platform, capsys):
    client, chat = platform.client(), platform.chat()
    await client.api.send(chat.id, "hi")
    await run("endpoints-pages", client)["history"](chat.id)
    assert capsys.readouterr().out == "text\n"

    path = "/bitable/v1/apps/a/tables/t/records"
    recording(platform, "POST", path, {"record": {"record_id": "rec1"}})
    example = await trio.to_thread.run_sync(run, "endpoints-call", client)
    assert await example["add_row"]("a", "t", "Ann") == "rec1"

    run("testing-routes")["add_drive"](platform)
    assert await client.api.request("GET", "/drive/v1/files") == {"files": [{"name": "a.csv"}]}
    async with client.api.download("/drive/v1/files/box/download") as chunks:
        assert [chunk async for chunk in chunks] == [b"a,b\n"]
    with pytest.raises(ApiError, match="1061004"):
        async with client.api.download("/drive/v1/files/secret/download"):
            pass


async def test_a_page_by_post_is_asked_for_again_only_if_that_is_idempotent(clock, platform):
    api = platform.client().api
    platform.route("POST", "/rows", lambda request: {"items": [1], "has_more": False})
    platform.fail("/rows")
    assert [row async for row in api.paginate("POST", "/rows", idempotent=True)] == [1]
    platform.fail("/rows")
    with pytest.raises(NetworkError):
        await anext(api.paginate("POST", "/rows"))
