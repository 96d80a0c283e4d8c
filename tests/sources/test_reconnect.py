import itertools
import json
import logging

import pytest
import trio
from support import codes, free_port, serve_tcp

import lark_trio
from lark_trio import Timing


async def waits(client, count, after_connect=None):
    """The lengths of the next waits between attempts."""
    found, since = [], None
    async for status in client.status_changes():
        if status.state == "waiting":
            since = trio.current_time()
        elif status.state == "connecting" and since is not None:
            found.append(trio.current_time() - since)
            if len(found) == count:
                return found
        elif status.state == "connected" and after_connect:
            await after_connect()


@pytest.mark.parametrize("close_code", [None, 1001])
async def test_a_stable_link_is_replaced_within_a_second(clock, platform, close_code):
    async with platform.serve(platform.client()) as client:
        await trio.sleep(10)
        start = trio.current_time()
        await platform.drop(close_code)
        assert await codes(await platform.push("t")) == [200]
        assert trio.current_time() - start < 1
        assert [r.path for r in platform.requests] == ["/callback/ws/endpoint"] * 2
        assert client.stats.reconnects == 1


@pytest.mark.parametrize("fault", ["busy", "internal", "http", "handshake", "flapping"])
async def test_waits_double_with_jitter_up_to_the_interval(clock, platform, fault):
    platform.client_config["ReconnectInterval"] = 10
    async with platform.serve(platform.client()) as client:
        if fault in ("busy", "internal"):
            platform.refuse_login(1 if fault == "busy" else 1000040343)
        elif fault == "http":
            platform.fail("/endpoint", code=9, status=502, times=99)
        elif fault == "handshake":
            platform.refuse_handshake(514, 1, times=99)
        found = await waits(client, 7, platform.drop)
    for wait, base in zip(found, [1, 2, 4, 8, 10, 10, 10], strict=True):
        assert 0.74 * base <= wait <= base
    assert len(set(found[-3:])) == 3


@pytest.mark.parametrize(("server", "own", "attempts"), [(3, None, 3), (0, None, 0), (9, 1, 1)])
async def test_running_out_of_attempts_is_fatal(clock, platform, server, own, attempts):
    platform.client_config["ReconnectCount"] = server
    platform.refuse_handshake(500, times=99)
    client = platform.client(timing=Timing(reconnect_count=own))
    with pytest.raises(lark_trio.GaveUpError, match="reconnect_count=-1"):
        await client.serve()
    assert len(platform.requests) == 1 + attempts
    assert isinstance(client.status.last_error, lark_trio.GaveUpError)


async def test_too_many_connections_is_fatal_only_at_first(clock, platform):
    client = platform.client()
    platform.refuse_handshake(514, 1000040350)
    with pytest.raises(lark_trio.TooManyConnectionsError, match="stop some") as caught:
        await client.serve()
    assert caught.value.code == 1000040350
    async with platform.serve(client):
        platform.refuse_handshake(514, 1000040350, times=2)
        await platform.drop()
        assert await codes(await platform.push("t")) == [200]


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize(
    ("code", "kind", "fix"),
    [
        (1000040345, lark_trio.LoginError, "check the app id and secret"),
        (1000040351, lark_trio.WrongDomainError, "set the domain to"),
        (403, lark_trio.LoginError, "enabled"),
    ],
)
async def test_a_fatal_error_is_one_plain_exception(clock, platform, later, code, kind, fix):
    client = platform.client()

    async def refuse():
        if later:
            await platform.connected()
        platform.refuse_handshake(403) if code == 403 else platform.refuse_login(code)
        await platform.drop()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(refuse)
        with pytest.raises(kind, match=fix) as caught:
            await client.serve()
    assert (caught.value.code, client.status.state) == (code, "stopped")


async def test_missing_credentials_say_which(platform):
    with pytest.raises(lark_trio.LoginError, match="LARK_APP_SECRET") as caught:
        await lark_trio.Client("cli_a", "", domain=platform.domain).serve()
    assert (caught.value.code, platform.requests) == (1000040344, [])


REFUSED = b"HTTP/1.1 403 No\r\nHandshake-Status: 403\r\nHandshake-Msg: bad SECRETTICKET\r\n\r\nbody"
UPGRADE = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"


async def scripted(nursery, answer, discovery=None):
    """A client whose gateway sends `answer` and hangs up, or says nothing for None."""

    async def gateway(stream):
        await stream.receive_some()
        if answer is None:
            await trio.sleep_forever()
        await stream.send_all(answer)

    url = f"ws://127.0.0.1:{await serve_tcp(nursery, gateway)}/ws?ticket=SECRETTICKET"
    body = (
        json.dumps({"code": 0, "data": {"URL": url}}).encode() if discovery is None else discovery
    )

    async def discover(stream):
        await stream.receive_some()
        if body != b"hang":
            await stream.send_all(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body
            )
        async for _ in stream:
            pass

    return lark_trio.Client(
        "a", "s3cret", domain=f"http://127.0.0.1:{await serve_tcp(nursery, discover)}"
    )


@pytest.mark.parametrize(
    ("answer", "discovery", "seconds", "said"),
    [
        (b"", None, 0, "did not answer the handshake"),
        (b"SSH-2.0\r\n\r\n", None, 0, "refused the handshake"),
        (UPGRADE + b"Sec-WebSocket-Accept: wrong\r\n\r\n", None, 0, "gateway"),
        (None, None, 10, "in 10 s"),
        (None, b"hang", 10, "did not answer in"),
        (None, b"<html>", 0, "does not answer like the platform"),
        (None, b'{"code": 0}', 0, "no usable WebSocket URL"),
    ],
)
async def test_a_broken_peer_is_retried_in_time(clock, nursery, answer, discovery, seconds, said):
    client = await scripted(nursery, answer, discovery)
    nursery.start_soon(client.serve)
    status = await client.wait_for("waiting")
    assert trio.current_time() == pytest.approx(seconds, abs=0.2)
    assert said in str(status.last_error)


async def test_a_refusal_ended_by_eof_is_still_read(nursery):
    with pytest.raises(lark_trio.LoginError, match=r"bad \*\*\*"):
        await (await scripted(nursery, REFUSED)).serve()


async def test_a_closed_port_is_retried(clock, nursery):
    client = lark_trio.Client("a", "s", domain=f"http://127.0.0.1:{free_port()}")
    nursery.start_soon(client.serve)
    assert all(a < b for a, b in itertools.pairwise(await waits(client, 3)))
    assert "cannot connect to 127.0.0.1" in str(client.status.last_error)


async def test_no_secret_reaches_a_log_or_a_repr(clock, platform, caplog):
    caplog.set_level(logging.DEBUG)
    client = platform.client(headers={"X-Key": "header-secret"})
    async with platform.serve(client):
        await client.api.bot()
        platform.refuse_handshake(514)
        await platform.drop()
        await platform.connected()
    token = platform.requests[2].headers["authorization"].split()[1]
    everything = caplog.text + repr([client, client.status, vars(client), vars(client._parts)])
    for secret in (platform.app_secret, token, "ticket", "access_key", "header-secret"):
        assert secret not in everything
