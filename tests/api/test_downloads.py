"""A download is one whole version of a file, or an error."""

import gzip
import random
import re
import zlib

import anyio
import httpx
import pytest
from scripted import answer, scripted
from support import on_both, serve_tcp

import lark_trio.aio
from lark_trio import ApiError, NetworkError
from lark_trio.testing import Response

OLD, NEW = (random.Random(seed).randbytes(1000) for seed in (1, 2))


def serving(data, *, keep=None, ranges=True, **headers):
    """One answer of a file server, which breaks off after `keep` bytes of the body."""

    def respond(asked):
        found = re.fullmatch(r"bytes=(\d+)-", asked.get("range", "")) if ranges else None
        start = int(found[1]) if found else 0
        span = {"content_range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if found else {}
        all_headers = {"content_length": len(data) - start, **span, **headers}
        return answer(data[start:][:keep], 206 if found else 200, **all_headers)

    return respond


def chunked(data, *, ends, **headers):
    body = b"%x\r\n%s\r\n" % (len(data), data) + b"0\r\n\r\n" * ends
    return lambda asked: answer(body, content_length=None, transfer_encoding="chunked", **headers)


async def fetch(*steps, kind=lark_trio.Client):
    """What arrived, the error if any, and each request's range. The last step repeats."""
    asked, got, error = [], b"", None

    def respond(method, target, headers, body):
        asked.append(headers.get("range"))
        return steps[min(len(asked), len(steps)) - 1](headers)

    async with scripted(respond) as domain:
        try:
            async with kind("cli_1", "secret", domain=domain).api.download("/f") as chunks:
                async for chunk in chunks:
                    got += chunk
        except lark_trio.LarkError as caught:
            error = caught
    return got, error, asked


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_it_resumes_for_as_long_as_bytes_come(loop):
    kind = lark_trio.Client if loop == "trio" else lark_trio.aio.Client
    result = anyio.run(lambda: fetch(serving(OLD, keep=150, etag='"1"'), kind=kind), backend=loop)
    assert result == (OLD, None, [None, *(f"bytes={n}-" for n in range(150, 1000, 150))])


WHOLE = {
    "no etag": ([serving(OLD, keep=400), serving(OLD)], "bytes=0-"),
    "weak etag": ([serving(OLD, keep=400, etag='W/"1"'), serving(OLD, etag='W/"1"')], "bytes=0-"),
    "no ranges": ([serving(OLD, keep=400, etag='"1"'), serving(OLD, ranges=False)], "bytes=400-"),
    "chunked": (
        [chunked(OLD[:400], ends=False, etag='"1"'), serving(OLD, etag='"1"')],
        "bytes=399-",
    ),
    "unmarked end": ([serving(OLD, content_length=None), serving(OLD)], "bytes=0-"),
    "unmarked cut": ([serving(OLD, keep=400, content_length=None), serving(OLD)], "bytes=0-"),
    "new before any byte": ([serving(NEW[:9], keep=0, etag='"0"'), serving(OLD)], None),
}


@pytest.mark.parametrize("case", WHOLE)
async def test_it_comes_whole(clock, case):
    steps, second = WHOLE[case]
    assert await fetch(*steps) == (OLD, None, [None, second])


async def test_an_unbroken_download_is_one_request():
    assert await fetch(chunked(OLD, ends=True)) == (OLD, None, [None])
    assert await fetch(serving(b"")) == (b"", None, [None])


ZIPPED, LARGE = gzip.compress(OLD), OLD * 3000
COMPRESSED = {
    "gzip": serving(gzip.compress(LARGE), content_encoding="GZip"),
    "deflate": serving(zlib.compress(LARGE), content_encoding="deflate"),
    "members": chunked(ZIPPED * 3000, ends=True, content_encoding="identity, x-gzip"),
    "unmarked end": serving(gzip.compress(LARGE), content_length=None, content_encoding="gzip"),
    "no compression": serving(LARGE, content_encoding="utf-8"),
}


@pytest.mark.parametrize("case", COMPRESSED)
async def test_a_compressed_answer_gives_the_file(case):
    got, error, asked = await fetch(COMPRESSED[case])
    assert (got == LARGE, error, asked) == (True, None, [None])


@pytest.mark.parametrize("length", [len(ZIPPED), None])
@pytest.mark.parametrize("keep", [0, 400, len(ZIPPED) - 1])
async def test_a_compressed_file_that_breaks_off_starts_over(clock, keep, length):
    headers = {"etag": '"1"', "content_encoding": "gzip", "content_length": length}
    steps = serving(ZIPPED, keep=keep, **headers), serving(ZIPPED, **headers)
    assert await fetch(*steps) == (OLD, None, [None, None])


@pytest.mark.parametrize(
    ("body", "encoding", "words"),
    [(OLD, "br", "with br"), (ZIPPED, "gzip, gzip", "gzip, gzip"), (OLD, "gzip", "bad HTTP")],
    ids=["br", "twice", "corrupt"],
)
async def test_what_cannot_be_decompressed_is_not_handed_out(clock, body, encoding, words):
    got, error, _ = await fetch(serving(body, content_encoding=encoding))
    assert (got, words in str(error)) == (b"", True)


async def test_calls_and_refusals_are_decompressed_within_a_bound():
    bodies = {
        "fine": b'{"code": 0, "data": {"a": 1}}',
        "refused": b'{"code": 7, "msg": "no"}',
        "bomb": bytes(33 << 20),
    }

    def respond(method, target, headers, body):
        zipped = gzip.compress(bodies[target.rpartition("/")[2]])
        return answer(zipped, content_encoding="gzip", content_type="application/json")

    async with scripted(respond) as domain:
        api = lark_trio.Client("cli_1", "secret", domain=domain).api
        assert await api.request("GET", "/fine") == {"a": 1}
        with pytest.raises(NetworkError, match="more than"):
            await api.request("POST", "/bomb")
        with pytest.raises(ApiError, match="code 7"):
            async with api.download("/refused"):
                pass


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_is_followed_without_credentials_and_resumed(status):
    asked = []

    def store(method, target, headers, body):
        asked.append((target, headers))
        if target == "/?first":
            return answer(b"", status, location="b c/飞?sign=a%2Fb#x")
        return serving(OLD, keep=600, etag='"1"')(headers)

    async with (
        scripted(store) as elsewhere,
        scripted(lambda *_: answer(b"moved", status, location=f"{elsewhere}?first")) as domain,
    ):
        options = {"headers": {"x-key": "mine"}, "limits": lark_trio.Limits(requests=1)}
        api = lark_trio.Client("cli_1", "secret", domain=domain, **options).api
        async with api.download("/f") as chunks:
            assert b"".join([chunk async for chunk in chunks]) == OLD
    assert [target for target, _ in asked] == ["/?first", "/b%20c/%E9%A3%9E?sign=a%2Fb"] * 2
    names = {name for _, headers in asked for name in headers}
    assert names == {"host", "accept-encoding", "user-agent", "range", "if-range"}


@pytest.mark.parametrize(
    ("location", "words", "requests"),
    [
        ("/again?hunter2", "more than 5", 6),
        ("file:///hunter2", "no plain HTTP", 1),
        ("http://me:hunter2@127.0.0.1:9/", "no plain HTTP", 1),
        ("http://127.0.0.1:hunter2/", "no plain HTTP", 1),
        (None, "302", 1),
    ],
)
async def test_a_redirect_that_leads_nowhere(location, words, requests):
    _, error, asked = await fetch(lambda _: answer(b"", 302, location=location))
    assert (type(error), len(asked)) == (ApiError, requests)
    assert (words in str(error), "hunter2" in str(error)) == (True, False)


async def test_a_redirect_cannot_drop_tls(nursery, server_tls, client_tls):
    async def redirect(stream):
        await stream.receive_some()
        await stream.send_all(answer(b"", 302, location=f"{plain}/f"))

    domain = f"https://localhost:{await serve_tcp(nursery, redirect, server_tls)}"
    options = {"domain": domain, "ssl_context": client_tls, "headers": {"authorization": "t"}}
    async with scripted(lambda *_: answer(OLD)) as plain:
        with pytest.raises(ApiError, match="without TLS"):
            async with lark_trio.Client("cli_1", "secret", **options).api.download("/f"):
                pass


CUT, TAGGED = serving(OLD, keep=400), serving(OLD, keep=400, etag='"1"')
FAILS = {
    "new etag": ([TAGGED, serving(NEW, etag='"2"')], ApiError, "changed"),
    "lost etag": ([TAGGED, serving(NEW)], ApiError, "changed"),
    "same size": ([CUT, serving(NEW)], ApiError, "changed"),
    "new size": ([TAGGED, serving(NEW * 2, etag='"1"')], ApiError, "changed"),
    "shorter": ([chunked(OLD[:400], ends=False), chunked(OLD[:9], ends=True)], ApiError, "changed"),
    "gap": ([TAGGED, serving(OLD, content_range="bytes 500-999/1000")], ApiError, "another range"),
    "compressed range": ([TAGGED, serving(OLD, content_encoding="gzip")], ApiError, "compressed"),
    "gone": ([TAGGED, lambda asked: answer(b"", 404)], ApiError, "404"),
    "stuck": ([serving(OLD, keep=400, ranges=False)], NetworkError, "after 400 bytes"),
    "unmarked": ([serving(OLD[:400], ranges=False, content_length=None)], NetworkError, "whole"),
}


@pytest.mark.parametrize("case", FAILS)
async def test_or_else_it_raises(clock, case):
    steps, kind, words = FAILS[case]
    got, error, asked = await fetch(*steps)
    assert (got, type(error)) == (OLD[:400], kind)
    assert words in str(error)
    assert len(asked) <= 5


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_reading_goes_on_after_a_cancelled_read(loop):
    def respond(method, target, headers, body):
        if "range" in headers:
            return serving(OLD)(headers)
        return [chunked(OLD[:400], ends=False)(headers), anyio.sleep_forever]

    async def main():
        kind = lark_trio.Client if loop == "trio" else lark_trio.aio.Client
        async with (
            scripted(respond) as domain,
            kind("cli_1", "secret", domain=domain).api.download("/f") as chunks,
        ):
            first = await anext(chunks)
            with anyio.move_on_after(0.05):
                await anext(chunks)
            return first + b"".join([chunk async for chunk in chunks])

    assert anyio.run(main, backend=loop) == OLD


async def attachment_of(platform, data):
    client, found = platform.client(), []

    @client.on_message()
    async def keep(message):
        found.extend(message.attachments)

    async with platform.serve(client):
        await (await platform.chat().send_file("big.bin", data)).ack()
    return found[0]


@on_both
async def test_an_attachment_over_100_mb_comes_in_ranges(platform, tmp_path):
    data = OLD * 105_000
    path = await (await attachment_of(platform, data)).save(tmp_path)
    is_same = path.read_bytes() == data  # a diff of this size would take minutes
    path.unlink()
    assert is_same
    asked = [r.headers.get("range") for r in platform.requests if "/resources/" in r.path]
    assert asked == [None, *(f"bytes={n << 25}-{((n + 1) << 25) - 1}" for n in range(4))]


async def test_an_attachment_resumes_with_no_etag_and_leaves_no_short_file(
    clock, platform, tmp_path
):
    attachment, limit = await attachment_of(platform, b"x"), 1000

    def in_pieces(request):
        start = int(request.headers.get("range", "bytes=0-")[6:-1])
        piece = OLD[:limit][start : start + 400]
        return Response(piece, 206, {"content-range": f"bytes {start}-{start + 399}/1000"})

    platform.route("GET", "/im/v1/messages/{id}/resources/{key}", in_pieces)
    assert await attachment.read() == OLD
    limit = 500
    with pytest.raises(NetworkError, match="after 500 bytes"):
        await attachment.save(tmp_path / "in")
    assert list((tmp_path / "in").iterdir()) == []


@pytest.mark.parametrize(
    ("headers", "status", "body"),
    [
        ({"range": "bytes=2-3"}, 206, b"23"),
        ({"range": "bytes=4-99"}, 206, b"45"),
        ({"range": "bytes=-1"}, 206, b"5"),
        ({"range": "bytes=6-"}, 416, b""),
        ({"range": "bytes=2-", "if-range": '"other"'}, 200, b"012345"),
    ],
)
async def test_the_platforms_ranges(platform, headers, status, body):
    platform.route("GET", "/f", lambda request: b"012345")
    await platform.client().api.bot()
    token = {"authorization": platform.requests[-1].headers["authorization"]}
    async with httpx.AsyncClient(verify=False) as http:
        response = await http.get(f"{platform.domain}/open-apis/f", headers=headers | token)
    assert (response.status_code, response.content) == (status, body)
