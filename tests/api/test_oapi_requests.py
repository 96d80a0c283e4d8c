"""``api.call`` sends what lark-oapi itself sends."""

import asyncio
import importlib
import inspect
import io
import pkgutil
import re
import sys
import typing

import lark_oapi as lark
import pytest
import trio
from lark_oapi.api.corehr.v2 import DownloadSignatureFileRequest
from lark_oapi.api.drive.v1 import DownloadFileRequest
from lark_oapi.api.im.v1 import CreateFileRequest, CreateFileRequestBody, GetMessageRequest
from requests_toolbelt import MultipartEncoder
from scripted import answer, scripted
from support import on_both

from lark_trio import ApiError, Client
from lark_trio.testing import Response

SERVICES = ["im.v1", "drive.v1", "bitable.v1", "sheets.v3", "docx.v1", "calendar.v4"]
SERVICES += ["contact.v3", "task.v2", "approval.v4", "wiki.v2", "directory.v1", "document_ai.v1"]
TEXT = '飞 a/b?&="+'


def example(kind, depth=0):
    """A value of a type from the SDK's annotations, with each field filled."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        return [example(arguments[0], depth + 1) for _ in range(1 if depth else 2)]
    if origin is dict:
        return {"key": example(arguments[1], depth + 1), "null": None}
    if origin is typing.IO:
        return io.BytesIO(b"\0\xff\r\n")
    if not hasattr(kind, "_types"):
        return {int: 7, float: 0.5, bool: True}.get(kind, TEXT)
    model = kind()
    for name, field in kind._types.items() if depth < 4 else ():
        setattr(model, name, example(field, depth + 1))
    return model


def build(kind):
    builder = kind.builder()
    for name, setter in vars(type(builder)).items():
        if name not in ("__init__", "build") and callable(setter):
            setter(builder, example(next(iter(setter.__annotations__.values()))))
    return builder.build()


def requests_of(service):
    package = importlib.import_module(f"lark_oapi.api.{service}.model")
    names = [m.name for m in pkgutil.iter_modules(package.__path__) if m.name.endswith("_request")]
    for name in names:
        kind = getattr(package, name.title().replace("_", ""), None)
        if kind and issubclass(kind, lark.BaseRequest):
            yield kind


def sdk_method(sdk, service, kind):
    name, version = service.split(".")
    for resource in vars(getattr(getattr(sdk, name), version)).values():
        for attribute, method in vars(type(resource)).items():
            if inspect.iscoroutinefunction(method) and method.__annotations__["request"] is kind:
                return getattr(resource, attribute)
    return None


def comparable(method, target, headers, body):
    media, _, boundary = headers.get("content-type", "").partition("; boundary=")
    body = body.replace(boundary.encode(), b"-") if boundary else body
    return method, target, headers["authorization"], body and media.partition(";")[0], body


@pytest.mark.parametrize("service", SERVICES)
async def test_our_bytes_are_the_sdks(service):
    seen = []

    def respond(*request):
        seen.append(comparable(*request))
        return answer(b'{"code": 0, "data": {}}', content_type="application/json")

    async with scripted(respond) as domain:
        sdk = lark.Client.builder().app_id("cli_1").app_secret("s").domain(domain).build()
        kinds = [
            kind
            for kind in requests_of(service)
            if lark.AccessTokenType.TENANT in kind.builder().build().token_types
            and sdk_method(sdk, service, kind)
        ]
        sample = [
            kind
            for n, kind in enumerate(kinds)
            if n % (len(kinds) // 6 + 1) == 0 or re.search("Upload|Download|CreateImage", str(kind))
        ]
        async with Client("cli_1", "s", domain=domain).api as api:
            for kind in sample:
                request = build(kind)
                await api.call(request)
                # The same object, which shows too that we left it as it was.
                await trio.to_thread.run_sync(asyncio.run, sdk_method(sdk, service, kind)(request))
    assert len(seen) == 2 * len(sample) >= 8
    assert seen[0::2] == seen[1::2]


def raw(method="GET", uri="/open-apis/a", tokens=("TENANT",)):
    kinds = {lark.AccessTokenType[name] for name in tokens}
    return (
        lark.BaseRequest.builder().http_method(lark.HttpMethod[method]).uri(uri).token_types(kinds)
    )


@on_both
async def test_data_files_and_errors(platform):
    api = platform.client().api
    for file in (io.BytesIO(b"data"), b"data", ("a.txt", io.BytesIO(b"data"), "text/plain")):
        body = CreateFileRequestBody.builder().file_type("stream").file_name("a").file(file).build()
        request = CreateFileRequest.builder().request_body(body).build()
        key = (await api.call(request))["file_key"]
        assert (await api.call(request))["file_key"] != key
        assert b"\r\n\r\ndata\r\n" in platform.requests[-1].body
    with pytest.raises(ApiError, match="230001"):
        await api.call(GetMessageRequest.builder().message_id("om_none").build())

    request = DownloadFileRequest.builder().file_token("box").build()
    content = b'{"code": 1, "msg": "a file that looks like a refusal"}'
    for name in ("filename*=UTF-8''%E9%A3%9E.json", 'filename="%E9%A3%9E.json"'):
        platform.route(
            "GET",
            "/drive/v1/files/box/download",
            lambda request, name=name: Response(
                content, headers={"content-disposition": f"attachment; {name}"}
            ),
        )
        assert await api.call(request) == {"file": content, "file_name": "飞.json"}
    async with api.download(request) as chunks:
        assert [chunk async for chunk in chunks] == [content]


async def test_a_bare_request_with_its_headers_and_form(platform):
    platform.route("POST", "/a", lambda r: {"seen": [r.headers["x-a"], r.form, r.files["f"][0]]})
    form = MultipartEncoder({"k": "v", "f": ("a.txt", io.BytesIO(b"data"))})
    headers = {"X-A": "1", "Content-Type": form.content_type, "Authorization": "Bearer t-stale"}
    data = await platform.client().api.call(raw("POST").headers(headers).body(form).build())
    assert data == {"seen": ["1", {"k": "v"}, "a.txt"]}


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        (raw(tokens=["USER"]).build(), ValueError, "only the user access token"),
        (raw(tokens=["APP"]).build(), ValueError, "only the app access token"),
        (raw(tokens=[]).headers({"Authorization": "u-1"}).build(), ValueError, "remove it"),
        (raw().headers({"a": "b\r\nc: d"}).build(), ValueError, "one line"),
        (raw(uri="http://127.0.0.1:9/a").build(), ValueError, "not a URL"),
        (GetMessageRequest.builder().build(), ValueError, r"\.message_id\("),
        (GetMessageRequest.builder(), TypeError, r"\.build\(\)"),
        (build(DownloadSignatureFileRequest), ValueError, "only a GET"),
        ("/im/v1/chats", TypeError, "api.request"),
    ],
)
async def test_what_cannot_be_called_is_refused_before_any_request(
    platform, request_, error, words
):
    with pytest.raises(error, match=words):
        await platform.client().api.call(request_)
    assert platform.requests == []


async def test_the_sdk_is_not_imported():
    program = "import sys, lark_trio; lark_trio.Api.call; sys.exit('lark_oapi' in sys.modules)"
    await trio.run_process([sys.executable, "-c", program])
