"""What every API call goes through: tokens, rate limits, the cap, connections and metrics."""

import asyncio
import itertools
import json
import math
import ssl
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
import pytest
import trio
from pages import run
from support import eventually, on_both, serve_tcp

import lark_trio
from lark_trio import ApiError, Limits, NetworkError, Timing
from lark_trio._net.server import Reply, serve_connection

OK = b'HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\n{"code": 0}'
GIVEN = {"Authorization": "Bearer u-1"}


def calls(platform, part):
    return [request for request in platform.requests if part in request.path]


def reply(status=200, headers=None, **body):
    return Reply(status, json.dumps({"code": 0, **body}).encode(), headers=headers or {})


class Slow:
    """Stands before the platform's API, and holds up requests by a part of their path."""

    def __init__(self, platform):
        self.seconds = {}
        self.in_flight = self.most = 0
        self._platform = platform

    async def client(self, nursery, **options):
        port = await serve_tcp(nursery, self._relay)
        platform = self._platform
        domain = f"http://127.0.0.1:{port}"
        return lark_trio.Client(platform.app_id, platform.app_secret, domain=domain, **options)

    async def _relay(self, client):
        port = int(self._platform.domain.rpartition(":")[2])

        async def answers():
            with suppress(trio.BrokenResourceError):
                async for data in server:
                    await client.send_all(data)

        async with (
            await trio.open_tcp_stream("127.0.0.1", port) as server,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(answers)
            with suppress(trio.BrokenResourceError):
                async for data in client:
                    line = bytes(data).partition(b"\r")[0].decode()
                    self.in_flight += 1
                    self.most = max(self.most, self.in_flight)
                    await trio.sleep(sum(s for part, s in self.seconds.items() if part in line))
                    self.in_flight -= 1
                    await server.send_all(data)
            nursery.cancel_scope.cancel()


@pytest.fixture
def slow(platform):
    return Slow(platform)


@asynccontextmanager
async def api_of(nursery, handle, **options):
    port = await serve_tcp(nursery, handle)
    domain = f"http://127.0.0.1:{port}"
    async with lark_trio.Client("cli_1", "s", domain=domain, headers=GIVEN, **options).api as api:
        yield api


@asynccontextmanager
async def served(client):
    """`platform.serve` would point the client at the platform itself."""
    async with trio.open_nursery() as nursery:
        await nursery.start(client.serve)
        yield
        client.stop()


def answering(respond):
    return lambda stream: serve_connection(stream, respond, max_body=10**8, timeout=math.inf)


async def together(count, fn, *args):
    began = trio.current_time()
    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(fn, *args)
    return trio.current_time() - began


@pytest.mark.parametrize(
    ("status", "code"),
    [(429, 190004), (429, 4242), (400, 232019), (400, 1310217), (400, 11232), (200, 1254290)],
)
async def test_every_kind_of_rate_limit_is_waited_out(clock, platform, status, code):
    client = platform.client()
    platform.fail("/bot/", code=code, status=status)
    assert "bot" in await client.api.request("GET", "/bot/v3/info", idempotent=False)
    assert 1 <= client.stats.api_rate_limited["GET /bot/v3/info"] == trio.current_time() < 1.2


@pytest.mark.parametrize("code", [1236007, 1236013])
async def test_a_quota_is_not(clock, platform, code):
    platform.fail("/bot/", code=code, status=429)
    with pytest.raises(ApiError, match=str(code)):
        await platform.client().api.bot()
    assert trio.current_time() == 0


async def test_an_endpoints_callers_slow_down_together_and_no_others(clock, nursery):
    seen = []

    async def respond(request):
        seen.append((request.path.removeprefix("/open-apis/x/v1/"), trio.current_time()))
        if len(seen) == 1:
            limit = {"x-ogw-ratelimit-reset": "1", "x-ogw-ratelimit-limit": "10"}
            return reply(429, limit, code=99991400)
        return reply()

    clock.autojump_threshold = 0.01
    async with api_of(nursery, answering(respond)) as api, trio.open_nursery() as callers:
        for path in ("docs/d0", "docs/d1", "docs/d2", "docs/d3", "other"):
            callers.start_soon(api.request, "POST", f"/x/v1/{path}")
            await trio.sleep(0.1)
    paths, times = zip(*seen, strict=True)
    assert paths == ("docs/d0", "other", "docs/d0", "docs/d1", "docs/d2", "docs/d3")
    assert times[2] >= 1
    assert all(0.1 <= b - a < 0.12 for a, b in itertools.pairwise(times[2:]))


async def test_a_crowd_at_a_limit_that_never_ends_gives_up_in_time(clock, platform):
    async def call():
        with pytest.raises(ApiError, match="99991400") as caught:
            await client.api.request("GET", "/bot/v3/info")
        assert caught.value.code == 99991400

    client, clock.autojump_threshold = platform.client(limits=Limits(requests=4)), 0.005
    platform.fail("/bot/", code=99991400, status=429, times=math.inf)
    assert await together(300, call) < 125
    assert len(calls(platform, "/bot/")) < 300
    assert client.stats.api_calls["GET /bot/v3/info", "rate_limited"] == 300


async def test_one_chats_limit_holds_up_no_other(clock, platform, nursery):
    api, ann, bob = platform.client().api, platform.chat(), platform.chat("Bob")
    platform.fail("/messages", code=230020)
    async with api:
        nursery.start_soon(api.send, ann.id, "late")
        await trio.sleep(0.1)
        await api.send(bob.id, "prompt")
        assert (trio.current_time(), list(ann.messages)) == (0.1, [])
        assert (await ann.next_message()).text == "late"


async def test_under_a_rate_limit_no_stream_is_left_behind(clock, platform):
    async def answer(chat):
        async with api.stream(chat.id) as out:
            for _ in range(16):
                await out.write("word ")
                await trio.sleep(0.25)

    clock.autojump_threshold = 0.005
    chats = [platform.chat(f"user{n}") for n in range(40)]  # they want 160 writes a second, of 50
    async with platform.client().api as api, trio.open_nursery() as nursery:
        for chat in chats:
            nursery.start_soon(answer, chat)
    shown = [[(m.kind, m.text, m.streaming) for m in chat.messages] for chat in chats]
    assert shown == [[("interactive", "word " * 16, False)]] * 40
    writes = Counter(request.path for request in calls(platform, "/content"))
    assert min(writes.values()) >= 4
    assert writes.total() < 50 * trio.current_time() + 60  # so few were refused


@pytest.mark.parametrize(("limits", "seconds"), [(Limits(), 1), (Limits(requests=25), 4)])
async def test_the_cap(clock, nursery, limits, seconds):
    async def respond(request):
        await trio.sleep(1)
        return reply()

    async with api_of(nursery, answering(respond), limits=limits) as api:
        assert await together(100, api.request, "GET", "/x") == seconds


async def test_streams_and_downloads_leave_room_for_a_reply(clock, platform, nursery, slow):
    async def answer():
        async with client.api.stream(chat.id) as out:
            await out.write("text")

    client = await slow.client(nursery, limits=Limits(requests=4))
    chat, files = platform.chat(), []

    @client.on_message()
    async def keep(message):
        files.extend(message.attachments)

    async with served(client), AsyncExitStack() as stack:
        await (await chat.send_file("a", bytes(10**6))).ack()
        for _ in range(4):
            await stack.enter_async_context(files[0].open())
        slow.seconds["/cardkit"] = 5
        async with trio.open_nursery() as streams:
            streams.start_soon(together, 8, answer)
            await trio.sleep(1)
            assert await together(1, client.api.send, chat.id, "prompt") < 1
    assert slow.most == 4


@pytest.mark.parametrize("serving", [False, True])
async def test_a_renewal_that_hangs_delays_no_call(clock, platform, nursery, slow, serving):
    platform.client_config["PingInterval"] = 3600
    client = await slow.client(nursery, timing=Timing(receive_timeout=9000))
    async with served(client) if serving else client.api:
        await client.api.bot()
        slow.seconds["/auth/"] = 20
        clock.jump(6700)
        for _ in range(3):
            assert await together(5, client.api.request, "GET", "/bot/v3/info") == 0
        await trio.sleep(21)
        await client.api.request("GET", "/bot/v3/info")
    tokens = {request.headers["authorization"] for request in calls(platform, "/bot/")}
    assert len(tokens) == (2 if serving else 1)  # only a serve can own what outlasts a call
    assert len(calls(platform, "/auth/")) == 2


@on_both
async def test_a_serve_goes_on_renewing_after_the_call_has_returned(platform, monkeypatch):
    async with platform.serve(platform.client()) as client:
        await client.api.bot()
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 6700)
        platform.fail("/auth/", times=2)
        await client.api.request("GET", "/bot/v3/info")
        assert client.stats.api_calls["login", "ok"] == 1
        await eventually(lambda: client.stats.api_calls["login", "ok"] == 2)


async def test_a_stop_does_not_wait_for_a_renewal(clock, platform, nursery, slow):
    client = await slow.client(nursery)
    async with served(client):
        await client.api.bot()
        slow.seconds["/auth/"] = math.inf
        clock.jump(6700)
        await client.api.request("GET", "/bot/v3/info")
        await trio.sleep(1)
        began = trio.current_time()
    assert trio.current_time() - began < 3
    assert client.stats.api_calls["login", "cancelled"] == 1


@on_both
async def test_a_given_authorization_is_used(platform):
    with pytest.raises(ApiError, match="99991663"):
        await platform.client(headers=GIVEN).api.bot()
    assert [r.headers["authorization"] for r in platform.requests] == ["Bearer u-1"]


async def test_a_given_authorization_is_never_shown(nursery):
    async def respond(request):
        return reply(400, code=99991668, msg="u-1 is no good")

    async with api_of(nursery, answering(respond)) as api:
        with pytest.raises(ApiError, match=r"\(\*\*\* is no good"):
            await api.bot()


@on_both
async def test_calls_are_counted_by_template_and_no_id_is_a_label(platform, capsys):
    client, chat = platform.client(), platform.chat()
    sent = await client.api.send(chat.id, "hi")
    await client.api.reply(sent.message_id, "ho")
    await client.api.request("GET", "/im/v1/chats/:chat", ids={"chat": chat.id}, params={"a": 1})
    for path in (
        f"/im/v1/messages/{sent.message_id}?a=b",
        "/contact/v3/users/ann",
        "/contact/v3/users/batch_get_id",
        "/bitable/v1/apps/bascnCMII2OR/tables/{table}/records",
        "/user/v4/ou_ann/ann@example.com/123",
    ):
        with suppress(ApiError):
            await client.api.request("GET", path, ids={"table": "tbl"})
    platform.fail("/reactions")
    with pytest.raises(NetworkError):
        await client.api.react(sent.message_id, "OK")
    stats = client.stats
    assert stats.api_calls == {
        ("login", "ok"): 1,
        ("POST /im/v1/messages", "ok"): 1,
        ("POST /im/v1/messages/{message_id}/reply", "ok"): 1,
        ("GET /im/v1/chats/{chat}", "ok"): 1,
        ("GET /im/v1/messages/{id}", "ok"): 1,
        ("GET /contact/v3/users/{id}", "refused"): 1,
        ("GET /contact/v3/users/batch_get_id", "refused"): 1,
        ("GET /bitable/v1/apps/{id}/tables/{table}/records", "refused"): 1,
        ("GET /user/v4/{id}/{id}/{id}", "refused"): 1,
        ("POST /im/v1/messages/{message_id}/reactions", "network"): 1,
    }
    assert all(times.count == 1 and times.total > 0 for times in stats.api_latency.values())
    run("requests-stats", client)["report"]()
    assert "POST /im/v1/messages ok 1\n" in capsys.readouterr().out


async def test_the_number_of_labels_has_a_bound(platform):
    client = platform.client()
    async with client.api as api:
        for letters in itertools.product("abcdefg", repeat=3):
            with suppress(ApiError):
                await api.request("GET", "/" + "".join(letters))
    assert len(client.stats.api_latency) == 257
    assert sum(client.stats.api_calls.values()) == 7**3 + 1


@on_both
async def test_many_small_writes_all_arrive(platform):
    chat, pieces = platform.chat(), [f"{n} " for n in range(50_000)]  # past where a write waits
    async with platform.client().api.stream(chat.id) as out:
        await out.write("first ")
        card = await chat.next_message()
        await anyio.sleep(0.3)  # until the pump is idle, and must be woken
        await out.write("second ")
        await platform.until(lambda: card.text == "first second ")
        for piece in pieces:
            await out.write(piece)
    assert "".join(m.text for m in chat.messages) == "first second " + "".join(pieces)


def test_sends_made_in_order_on_asyncio_arrive_in_order():
    async def main():
        async with lark_trio.testing.Platform() as platform:
            chat = platform.chat()
            async with platform.client().api as api:
                await asyncio.gather(*(api.send(chat.id, str(n)) for n in range(10)))
            assert [message.text for message in chat.messages] == list("0123456789")

    asyncio.run(main())


@pytest.mark.parametrize(
    ("answer", "idle", "connections"),
    [
        (OK, 29, 1),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, 1, 1),
        (OK, 31, 3),
        (OK.replace(b"OK\r\n", b"OK\r\nconnection: close\r\n"), 1, 3),
        (OK + OK.replace(b"0}", b"1}"), 1, 3),
    ],
)
async def test_a_connection_is_used_again_only_if_fit(clock, nursery, answer, idle, connections):
    opened = []

    async def handle(stream):
        opened.append(stream)
        async for _ in stream:
            await stream.send_all(answer)

    async with api_of(nursery, handle) as api:
        for _ in range(3):
            await api.request("POST", "/x")
            await trio.sleep(idle)
    assert len(opened) == connections


async def test_a_connection_closed_while_idle_fails_no_request(clock, nursery):
    async def handle(stream):
        await stream.receive_some()
        await stream.send_all(OK)

    async with api_of(nursery, handle) as api:
        for _ in range(3):
            await api.request("POST", "/x")
            await trio.sleep(1)


async def test_a_cancelled_calls_answer_goes_to_nobody_else(clock, nursery):
    async def respond(request):
        await trio.sleep(2)
        return reply(data={"path": request.path})

    async with api_of(nursery, answering(respond), limits=Limits(requests=1)) as api:
        with trio.move_on_after(1):
            await api.request("POST", "/first")
        assert await api.request("POST", "/second") == {"path": "/open-apis/second"}


@pytest.mark.parametrize(
    ("answer", "words"), [(b"", "in time"), (OK[:-1], "in time"), (b"u-1 ?\r\n\r\n", "bad HTTP")]
)
async def test_an_answer_that_is_late_or_garbage(clock, nursery, answer, words):
    async def handle(stream):
        await stream.receive_some()
        await stream.send_all(answer)
        await trio.sleep_forever()

    async with api_of(nursery, handle) as api:
        with pytest.raises(NetworkError, match=words) as caught:
            await api.request("POST", "/x")
    assert trio.current_time() <= 30
    assert "u-1" not in str(caught.value)


async def test_a_slow_upload_has_time_while_it_moves_and_an_early_refusal_is_read(clock, nursery):
    async def handle(stream):
        size = 0
        while size < 2 * 10**7:
            size += len(data := await stream.receive_some(1 << 20))
            if data.startswith(b"POST /open-apis/refused"):
                await stream.send_all(OK.replace(b"0}", b"7}"))
                return
            await trio.sleep(len(data) / 10**5)
        await stream.send_all(OK)
        await trio.sleep_forever()

    clock.autojump_threshold = 0.005
    async with api_of(nursery, handle, timing=Timing(request_timeout=120)) as api:
        with pytest.raises(ApiError, match="code 7"):
            await api.request("POST", "/refused", json="x" * 2 * 10**7)
        await api.request("POST", "/taken", json="x" * 2 * 10**7)
    assert trio.current_time() > 150


@pytest.fixture
def tls_api(nursery, server_tls, client_tls):
    async def make(handle):
        domain = f"https://localhost:{await serve_tcp(nursery, handle, server_tls)}"
        options = {"domain": domain, "headers": GIVEN, "ssl_context": client_tls}
        return lark_trio.Client("cli_1", "s", **options).api

    return make


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_tls_carries_any_size_on_one_connection(tls_api, server_tls, version):
    opened, server_tls.maximum_version = [], version

    async def echo(request):
        return reply(data=json.loads(request.body))

    async def handle(stream):
        opened.append(stream)
        await answering(echo)(stream)

    async with await tls_api(handle) as api:
        for size in (1, 16_384, 65_536, 5_000_000, 1):
            body = {"text": "x" * size}
            assert await api.request("POST", "/x", json=body) == body
    assert len(opened) == 1


@pytest.mark.parametrize("end", ["announced", "bare", "forged"])
async def test_a_tls_answer_that_stops_short_is_an_error(tls_api, end):
    async def handle(stream):
        await stream.receive_some()
        await stream.send_all(OK[:-1])
        if end == "forged":
            await stream.transport_stream.send_all(b"\x17\x03\x03\x00\x20" + b"}" * 32)
            await trio.sleep_forever()
        if end == "announced":
            await stream.aclose()

    async with await tls_api(handle) as api:
        with pytest.raises(NetworkError, match="broke off"):
            await api.request("POST", "/x")


async def test_a_peer_that_hangs_up_in_the_tls_handshake(clock, nursery, client_tls):
    async def handle(stream):
        await stream.receive_some()

    domain = f"https://127.0.0.1:{await serve_tcp(nursery, handle)}"
    client = lark_trio.Client("cli_1", "s", domain=domain, ssl_context=client_tls)
    with pytest.raises(NetworkError, match=r"TLS with 127\.0\.0\.1 failed"):
        await client.api.bot()
