"""Who gets in by webhook, and who does not."""

import base64
import hashlib
import json
import logging
import os
import socket
import sqlite3
import struct
import threading
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import lark_oapi
import pytest
import trio
from Crypto.Cipher import AES
from Crypto.Util.Padding import pad
from hypothesis import given, settings
from hypothesis import strategies as st
from lark_oapi.core.model import RawRequest
from support import (
    CLICK,
    MESSAGE,
    codes,
    eventually,
    every_inbox,
    on_both,
    outcomes,
    recorder,
    run_cli,
)

import lark_trio
from lark_trio import Limits, Timing
from lark_trio._sources.webhook.server import Server
from lark_trio._wire.webhook import Refused, verify

TOKEN, KEY = "the-verification-token", "the-encrypt-key"
BOTH = {"verification_token": TOKEN, "encrypt_key": KEY}
EACH_WAY = [BOTH, {"encrypt_key": KEY}, {"verification_token": TOKEN}]
HOUR = 3600
#: From an event's first sending to each of its retries.
RETRIES = [15, 15 + 300, 15 + 300 + HOUR, 15 + 300 + 7 * HOUR]


def event(event_id="e1", kind="t", **header):
    header = {"event_id": event_id, "event_type": kind, "token": TOKEN, **header}
    return json.dumps({"schema": "2.0", "header": header, "event": {}}).encode()


def challenge(token=TOKEN):
    return json.dumps({"type": "url_verification", "challenge": 'a"b', "token": token}).encode()


def encrypted(plain, key=KEY, padded=True):
    """By the library that lark-oapi uses, which is not ours."""
    iv = os.urandom(16)
    cipher = AES.new(hashlib.sha256(key.encode()).digest(), AES.MODE_CBC, iv)
    data = iv + cipher.encrypt(pad(plain, 16) if padded else plain)
    return json.dumps({"encrypt": base64.b64encode(data).decode()}).encode()


def signed(body, key=KEY, stamp=None):
    stamp, nonce = str(time.time() if stamp is None else stamp), os.urandom(4).hex()
    signature = hashlib.sha256(f"{stamp}{nonce}{key}".encode() + body).hexdigest()
    headers = {"X-Lark-Request-Timestamp": stamp, "X-Lark-Request-Nonce": nonce}
    return body, headers | {"X-Lark-Signature": signature}


def sealed(plain, stamp=None):
    return signed(encrypted(plain), stamp=stamp)


class Door:
    def __init__(self, port, http):
        self.port, self.http, self.url = port, http, f"http://127.0.0.1:{port}/"

    async def post(self, body, headers=None):
        return await self.http.post(self.url, content=body, headers=headers)

    async def status(self, request):
        return (await self.post(*request)).status_code

    async def open(self, data=b""):
        stream = await trio.open_tcp_stream("127.0.0.1", self.port)
        await stream.send_all(data)
        return stream


@asynccontextmanager
async def served(client):
    app = client.asgi()
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    options = {
        "verify": False,
        "timeout": None,
        "limits": httpx.Limits(max_keepalive_connections=0),
    }
    async with trio.open_nursery() as nursery, httpx.AsyncClient(**options) as http:
        nursery.start_soon(Server({"": app}).serve, listeners)
        async with app.lifespan():
            yield Door(listeners[0].socket.getsockname()[1], http)
        nursery.cancel_scope.cancel()


@pytest.fixture
def client(platform):
    return platform.client(**BOTH)


@pytest.fixture
def later(monkeypatch):
    """The wall clock, for `move_to`."""
    clock, real = SimpleNamespace(moved=0), time.time
    monkeypatch.setattr(time, "time", lambda: real() + clock.moved)
    return clock


def move_to(clock, seconds):
    clock.moved = seconds


# The official SDK as the referee


@pytest.mark.parametrize("secrets", [BOTH, {"verification_token": TOKEN}])
async def test_the_official_dispatcher_takes_what_the_platform_posts(platform, secrets):
    seen, bodies = [], []
    dispatcher = (
        lark_oapi.EventDispatcherHandler.builder(secrets.get("encrypt_key", ""), TOKEN)
        .register_p2_im_message_receive_v1(lambda data: seen.append(data.event.message.content))
        .register_p1_customized_event("p2p_chat", lambda data: seen.append(data.event["n"]))
        .register_p2_card_action_trigger(lambda data: {"toast": {"content": "好"}})
        .build()
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = RawRequest()
            request.uri, request.headers = self.path, dict(self.headers)
            request.body = self.rfile.read(int(self.headers["content-length"]))
            bodies.append(json.loads(request.body))
            response = dispatcher.do(request)
            self.send_response(response.status_code)
            self.end_headers()
            self.wfile.write(response.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/event"
        try:
            for name in secrets:
                with pytest.raises(ConnectionError, match="failed the challenge: it gave 500"):
                    await platform.webhook(url, **secrets | {name: "wrong"})
            await platform.webhook(url, **secrets)
            assert await codes(await platform.chat().say("飞书")) == [200]
            assert await codes(await platform.push("p2p_chat", {"n": 1}, schema=1)) == [200]
            click = await (await platform.push(CLICK, {"action": {}})).ack()
        finally:
            await trio.to_thread.run_sync(server.shutdown)
    assert (json.loads(seen[0]), seen[1:]) == ({"text": "飞书"}, [1])
    assert (click.code, click.result) == (200, {"toast": {"content": "好"}})
    assert {list(body) == ["encrypt"] for body in bodies} == {"encrypt_key" in secrets}


async def test_we_and_the_official_dispatcher_believe_the_same_requests(client):
    builder = lark_oapi.EventDispatcherHandler.builder(KEY, TOKEN)
    dispatcher = builder.register_p2_customized_event("t", lambda data: None).build()
    requests = [
        (True, (encrypted(challenge()), {})),
        (True, sealed(event("e1"))),
        (True, sealed(event("e2", token=None))),
        (False, (encrypted(challenge("wrong")), {})),
        (False, (encrypted(challenge(None)), {})),
        (False, sealed(event(token="wrong"))),
        (False, sealed(event(token=""))),
        (False, signed(encrypted(event()), key="wrong")),
        (False, signed(encrypted(event(), key="wrong"))),
        (False, (encrypted(event()), {})),
    ]
    async with served(client) as door:
        for believed, request in requests:
            theirs = RawRequest()
            theirs.body, theirs.headers = request
            assert (dispatcher.do(theirs).status_code == 200) is believed
            assert await door.status(request) == (200 if believed else 403)


# Letting in


@pytest.mark.parametrize("secrets", EACH_WAY)
@on_both
async def test_a_token_or_a_key_is_enough_and_no_link_is_opened(platform, secrets):
    client = platform.client(**secrets)
    seen, changes = recorder(client), client.status_changes()
    async with platform.serve(client, webhook=True):
        big = {"text": "长" * 100_000}
        await outcomes(await platform.push("t", big), await platform.push("old", schema=1))
    states = [(await anext(changes)).state for _ in range(5)]
    assert " ".join(states) == "stopped connecting connected stopping stopped"
    assert sorted(event.type for event in seen) == ["old", "t"]
    assert big in [event.data for event in seen]
    assert client.status.last_event is not None
    assert [r.path for r in platform.requests if "/auth/" not in r.path] == platform.links == []


async def test_the_challenge_is_answered_and_runs_nothing(client):
    seen = recorder(client)
    async with served(client) as door:
        answer = await door.post(encrypted(challenge()))
    assert (answer.json(), seen) == ({"challenge": 'a"b'}, [])


async def test_with_no_token_and_no_key_it_does_not_start(platform):
    with pytest.raises(lark_trio.ConfigError, match="LARK_ENCRYPT_KEY"):
        async with platform.client(verification_token=" ", encrypt_key="").asgi().lifespan():
            pass
    assert platform.requests == []


async def test_a_wrong_secret_ends_the_start_and_an_outage_does_not(platform, client):
    wrong = lark_trio.Client(platform.app_id, "wrong", domain=platform.domain, **BOTH)
    with pytest.raises(lark_trio.LoginError):
        async with wrong.asgi().lifespan():
            pass
    platform.fail("/auth/", times=99)
    async with platform.serve(client, webhook=True):
        assert await codes(await platform.push("t")) == [200]


async def test_replicas_share_an_apps_events(platform):
    one, other = platform.client(), platform.client()
    seen = [recorder(one), recorder(other)]
    async with platform.serve(one, webhook=True):
        async with platform.serve(other, webhook=True):
            await outcomes(*[await platform.push("t") for _ in range(40)])
        await outcomes(await platform.push("t"))
    assert all(seen)
    assert sum(map(len, seen)) == 41


async def test_an_event_that_a_starting_client_asks_for_reaches_it(platform, client, nursery):
    seen = recorder(client)

    @client.lifespan
    async def ask(client):
        nursery.start_soon(platform.push, "t")
        await trio.testing.wait_all_tasks_blocked()
        yield

    async with platform.serve(client, webhook=True):
        await eventually(lambda: seen)


async def test_in_memory_cancelling_answers_500_to_what_is_running(platform):
    client = platform.client(inbox="memory", **BOTH)

    @client.on("t")
    async def handler(event):
        scope.cancel()
        await trio.sleep_forever()

    app, listeners = client.asgi(), await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(Server({"": app}).serve, listeners)
        url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        with trio.CancelScope() as scope:
            async with app.lifespan():
                await platform.webhook(url, **BOTH)
                delivery = await platform.push("t")
                await trio.sleep_forever()
        assert await codes(delivery, await delivery.redeliver()) == [500, 503]
        nursery.cancel_scope.cancel()


# Keeping out


async def test_every_refusal_with_a_key_looks_the_same(client, caplog):
    caplog.set_level(logging.DEBUG, "lark_trio")
    seen, (body, headers) = recorder(client), sealed(event())
    requests = [
        (event(), {}),
        signed(event()),
        (challenge(), {}),
        (body, {}),
        (body + b" ", headers),
        (body, headers | {"X-Lark-Request-Nonce": "other"}),
        (body, headers | {"X-Lark-Signature": b"\xff"}),
        (encrypted(b"x" * 15 + b"\x00", padded=False), {}),
        (encrypted(b"x" * 14 + b"\x01\x02", padded=False), {}),
        (encrypted(challenge().ljust(127) + b"\x11", padded=False), {}),
        (encrypted(b"well padded, and no JSON"), {}),
        (encrypted(challenge("wrong")), {}),
        (encrypted(challenge(), key="wrong"), {}),
        (encrypted(challenge().ljust(5000)), {}),
        *[signed(junk) for junk in (b"", b"[" * 99999, b'{"encrypt": 1}', b'{"encrypt": "A"}')],
        sealed(event(token="wrong")),
        sealed(event(app_id="cli_other")),
        sealed(event(), stamp=1),
        sealed(event(), stamp=time.time() + 8 * HOUR),
        sealed(event(), stamp="nan"),
    ]
    async with served(client) as door:
        answers = [await door.post(*request) for request in requests * 2]
        assert seen == []
        assert await door.status((body, headers)) == 200
    looks = {
        (a.status_code, a.text, *(h for h in a.headers.raw if h[0] != b"date")) for a in answers
    }
    assert [look[:2] for look in looks] == [(403, '{"msg":"refused"}')]
    assert client.stats.events["unknown", "forbidden"] == len(answers)
    assert caplog.text.count("not encrypted and signed") == caplog.text.count("another app") == 1
    assert TOKEN not in caplog.text
    assert KEY not in caplog.text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        *[(event(token=t), "lacks verification_token") for t in ("", None, 1, "飞", TOKEN + "x")],
        (challenge("wrong"), "lacks verification_token"),
        (b"junk", "lacks verification_token"),
        (encrypted(event()), "set encrypt_key"),
        (b'{"token": "c-1", "action": {}}', "subscribe to card.action.trigger"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
async def test_with_a_token_alone_the_log_says_what_is_wrong(platform, caplog, body, reason):
    client = platform.client(verification_token=TOKEN)
    seen = recorder(client)
    async with served(client) as door:
        assert (await door.post(body)).status_code == 403
    assert (seen, reason in caplog.text) == ([], True)


JSON = st.recursive(
    st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(
            st.sampled_from(["header", "token", "type", "encrypt", "ts", "app_id", "create_time"]),
            inner,
        )
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(value=JSON, stamp=st.text())
def test_no_body_raises_anything_but_a_refusal(value, stamp):
    plain = json.dumps(value).encode()
    for key, body in (("", plain), (KEY, plain), (KEY, encrypted(plain))):
        with pytest.raises(Refused):
            verify({"x-lark-signature": stamp}, body, app_id="a", token=TOKEN, key=key)
    body, headers = sealed(plain, stamp)
    headers = {name.lower(): text for name, text in headers.items()}
    with suppress(Refused):
        assert verify(headers, body, app_id="a", token="", key=KEY).payload


@pytest.mark.parametrize("webhook", [False, True])
async def test_the_token_is_in_no_log_and_no_listing(platform, caplog, tmp_path, webhook):
    caplog.set_level(logging.DEBUG, "lark_trio")
    client = platform.client(inbox="sqlite:///bot.db", **BOTH)

    @client.on("*")
    async def fail(event):
        raise lark_trio.DoNotRetry(f"{event!r} {event.raw if webhook else event.data}")

    old = {"uuid": "e2", "token": TOKEN, "event": {"type": "old", "token": "the event's own"}}
    async with platform.serve(client, webhook=webhook):
        await platform.push_raw(event())
        await platform.push_raw(json.dumps(old).encode())
        await eventually(lambda: sum(o == "dead" for _, o in client.stats.events) == 2)
    _, shown, _ = await run_cli("inbox", "show", "--all", "--inbox", "sqlite:///bot.db")
    assert len(shown.splitlines()) == 2
    assert "the event's own" in shown
    assert TOKEN not in shown + caplog.text + repr(client)
    with closing(sqlite3.connect("bot.db")) as db:
        assert (TOKEN.encode().hex().upper() in "".join(db.iterdump())) is not webhook


# Replays


@every_inbox
@pytest.mark.parametrize("retry", ["signed anew", "as it was"])
async def test_retries_run_for_seven_hours_and_replays_never(later, platform, inbox, retry):
    client = platform.client(inbox=inbox, timing=Timing(dedupe_window=0.001, lease=1e6), **BOTH)
    seen = recorder(client)
    firsts = [sealed(event(f"e{n}")) for n in range(len(RETRIES))]
    captured = []

    async def replay():
        async with served(client) as door:
            return {await door.status(request) for request in captured}

    for n, seconds in enumerate(RETRIES):
        move_to(later, seconds)
        request = firsts[n] if retry == "as it was" else sealed(event(f"e{n}"))
        async with served(client) as door:
            assert await door.status(request) == 200
        captured += [firsts[n], request]
        assert await replay() == {200}
    for hours in (7.4, 8.1, 14.5, 17):
        move_to(later, hours * HOUR)
        statuses = await replay()
    assert statuses == {403}
    assert [event.id for event in seen] == ["e0", "e1", "e2", "e3"]


async def test_the_memory_inbox_keeps_an_id_for_as_long_as_its_retry_is_believed(later, platform):
    client = platform.client(timing=Timing(dedupe_window=1), **BOTH)
    seen = recorder(client)
    async with served(client) as door:
        assert await door.status(sealed(event())) == 200
        move_to(later, RETRIES[-1])
        last = sealed(event())
        for hours, status in ((7.1, 200), (14.5, 200), (14.7, 403), (99, 403)):
            move_to(later, hours * HOUR)
            assert await door.status(last) == status
    assert len(seen) == 1


@every_inbox
async def test_a_restart_lets_no_replay_in(platform, inbox):
    runs, requests = [], []
    for _ in range(2):
        client = platform.client(inbox=inbox, timing=Timing(dedupe_window=0.001), **BOTH)
        runs.append(recorder(client))
        async with served(client) as door:
            if not requests:
                made = str(int(time.time() * 1e6) + 1)
                requests.append(sealed(event("c1", CLICK, create_time=made), stamp=made[:10]))
                requests += [sealed(event())] if inbox != "memory" else []
            statuses = [await door.status(request) for request in requests]
    assert statuses == [403, 200][: len(requests)]
    assert [len(seen) for seen in runs] == [len(requests), 0]


async def test_a_callback_runs_once_on_any_replica_and_needs_the_store(platform, redis_server):
    clients = [
        platform.client(inbox=redis_server.url, limits=Limits(state_bytes=1), **BOTH)
        for _ in range(2)
    ]
    runs = [recorder(client) for client in clients]
    async with served(clients[0]) as first, served(clients[1]) as second:
        request = sealed(event("c1", CLICK))
        assert [await first.status(request), await second.status(request)] == [200, 403]
        redis_server.kill()
        assert await second.status(sealed(event("c2", CLICK))) == 500
        redis_server.start()
    assert [len(seen) for seen in runs] == [1, 0]


async def test_a_callback_runs_once_even_if_it_fails(later, platform, client):
    runs = []

    @client.on(CLICK)
    async def fail(click):
        runs.append(click.id)
        raise KeyError

    async with served(client) as door:
        request, stale = sealed(event("c1", CLICK)), sealed(event("c2", CLICK))
        assert [await door.status(request) for _ in range(2)] == [500, 403]
        move_to(later, 310)
        assert await door.status(stale) == 403
        move_to(later, 700)
        assert await door.status(request) == 403
    assert runs == ["c1"]


async def test_moving_the_signed_time_into_the_nonce_makes_no_replay_fresh(client):
    seen, then = recorder(client), int(time.time()) - 9 * HOUR
    body, headers = sealed(event(kind=MESSAGE, create_time=f"{then}000"), stamp=then)
    both = headers["X-Lark-Request-Timestamp"] + headers["X-Lark-Request-Nonce"]
    async with served(client) as door:
        for cut in range(len(both) + 1):
            moved = {"X-Lark-Request-Timestamp": both[:cut], "X-Lark-Request-Nonce": both[cut:]}
            assert await door.status((body, headers | moved)) == 403
    assert seen == []


# Oversized, slow and malformed requests

HEAD = b"POST / HTTP/1.1\r\nhost: a\r\n"
CHUNK = b"800\r\n" + b"x" * 0x800 + b"\r\n"


@pytest.mark.parametrize(
    ("data", "status", "seconds"),
    [
        (HEAD + b"content-length: 99999999999\r\n\r\n", b"413", 0),
        (HEAD + b"transfer-encoding: chunked\r\n\r\n" + CHUNK * 30, b"413", 0),
        (HEAD + b"content-length: 9\r\n\r\n{", b"408", 2),
        (HEAD + b"content-length: -1\r\n\r\n", b"400", 0),
        (HEAD + b"x: " + b"y" * 30000, b"431", 0),
        (HEAD, b"", 5),
        (b"\x16\x03\x01 junk\r\n\r\n", b"400", 0),
        (b"GET / HTTP/1.1\r\nhost: a\r\n\r\n", b"405", 0),
        (b"POST /other HTTP/1.1\r\nhost: a\r\n\r\n", b"404", 0),
    ],
    ids=range(9),
)
async def test_a_bad_request_is_refused_quickly(clock, platform, caplog, data, status, seconds):
    client = platform.client(limits=Limits(webhook_bytes=4096), **BOTH)
    async with served(client) as door, await door.open(data) as stream:
        began = trio.current_time()
        assert (await stream.receive_some())[9:12] == status
        assert trio.current_time() - began == pytest.approx(seconds, abs=0.1)
        assert await door.status(sealed(event())) == 200
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


async def test_a_peer_that_resets_at_any_moment_logs_no_error(client, caplog):
    async with served(client) as door:
        for request in (b"GET / HTTP/1.1\r\nhost: a\r\n\r\n", HEAD + b"\r\n"):
            for steps in range(60):
                async with await door.open(request * 3) as stream:
                    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    for _ in range(steps):
                        await trio.lowlevel.checkpoint()
        assert await door.status(sealed(event())) == 200
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


async def test_stalled_connections_hold_up_nobody(mock_clock, platform, client):
    async with served(client) as door, AsyncExitStack() as stack:
        stalled = []
        for n in range(300):
            data = [b"", HEAD, HEAD + b"content-length: 9\r\n\r\n{"][n % 3]
            stalled.append(await stack.enter_async_context(await door.open(data)))
        assert await door.status(sealed(event())) == 200
        assert await stalled[0].receive_some() == b""
    assert trio.current_time() == 0


async def test_unfinished_bodies_share_a_bound_that_spares_small_ones(mock_clock, platform, client):
    start = HEAD + b"content-length: 1048576\r\n\r\n" + b"x" * 1_048_000
    refusals = []

    async def watch(stream):
        refusals.append((await stream.receive_some())[9:12])

    async with served(client) as door, AsyncExitStack() as stack, trio.open_nursery() as nursery:
        for _ in range(72):
            nursery.start_soon(watch, await stack.enter_async_context(await door.open(start)))
        while not refusals:
            await trio.testing.wait_all_tasks_blocked(0.01)
        assert await door.status(sealed(event())) == 200
        assert set(refusals) == {b"503"}
        nursery.cancel_scope.cancel()
