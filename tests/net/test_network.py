"""TLS, proxies, headers, the assertion login and settings as people type them."""

import base64
import json
import re
import ssl
import subprocess
import sys

import pytest
import trio
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from scripted import answer
from support import codes, relay, serve_tcp

import lark_trio
from lark_trio.testing import Platform


async def start_proxy(
    nursery, scheme, tls=None, reply=(b"HTTP/1.1 200 OK\r\n\r\n",), login=b"me:p@ss"
):
    """A proxy that wants the password `p@ss`. Returns its URL and the ports that it reached."""
    ports = []

    async def http(stream):
        request = await stream.receive_some()
        if base64.b64encode(login) not in request:
            await stream.send_all(b"HTTP/1.1 407 Who\r\n\r\n")
            return
        ports.append(int(request.split()[1].rpartition(b":")[2]))
        for piece in reply:
            await trio.sleep(0.02 * (len(reply) > 1))
            await stream.send_all(piece)
        await relay(stream, ports[-1])

    async def socks(stream):
        await stream.receive_some()
        await stream.send_all(b"\5\2")
        assert await stream.receive_some() == b"\1\2me\4p@ss"
        await stream.send_all(b"\1\0")
        ports.append(int.from_bytes((await stream.receive_some())[-2:], "big"))
        await stream.send_all(b"\5\0\0\1" + bytes(6))
        await relay(stream, ports[-1])

    port = await serve_tcp(nursery, socks if "socks" in scheme else http, tls)
    return f"{scheme}://me:p%40ss@localhost:{port}", ports


async def works(platform, client):
    async with platform.serve(client):
        delivery = await platform.push("t", {"pad": "x" * 200_000})
        return await codes(delivery) == [200] and (await client.api.bot())["open_id"] == "ou_bot"


async def first_error(client):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.serve)
        status = await client.wait_for("waiting")
        client.stop()
    return str(status.last_error)


async def test_tls_is_verified(server_tls, client_tls, ca, monkeypatch, tmp_path):
    async with Platform(ssl_context=server_tls) as platform:
        assert "not trusted" in await first_error(platform.client())
        assert await works(platform, platform.client(ssl_context=client_tls))
        assert await platform.links[0].closed() == 1000
        ca.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert await works(platform, platform.client())
        by_address = platform.domain.replace("localhost", "127.0.0.1")
        assert "mismatch" in await first_error(lark_trio.Client("a", "s", domain=by_address))


async def test_a_ca_that_strict_checks_refuse_is_named_as_the_cause():
    sound = trustme.CA()
    key = serialization.load_pem_private_key(sound.private_key_pem.bytes(), None)
    old = x509.load_pem_x509_certificate(sound.cert_pem.bytes())
    times = old.not_valid_before_utc, old.not_valid_after_utc
    builder = x509.CertificateBuilder(old.issuer, old.subject, key.public_key(), 1, *times)
    for extension in old.extensions:
        if not isinstance(extension.value, x509.KeyUsage):  # as `openssl req -x509` makes one
            builder = builder.add_extension(extension.value, extension.critical)
    lax = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    sound.issue_cert("localhost").configure_cert(server)
    context = ssl.create_default_context(cadata=lax.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13 on
    async with Platform(ssl_context=server) as platform:
        error = await first_error(platform.client(ssl_context=context))
        assert re.search("key usage.*VERIFY_X509_STRICT", error)
        assert "SSL_CERT_FILE" not in error
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        assert await works(platform, platform.client(ssl_context=context))


async def test_an_upload_that_is_refused_early_says_why_under_tls(nursery, server_tls, client_tls):
    async def refuse(stream):
        await stream.receive_some()
        await stream.send_all(answer(b'{"code": 7}', 413))
        await trio.sleep(0.05)  # and then it hangs up, with most of the body unread

    domain = f"https://localhost:{await serve_tcp(nursery, refuse, server_tls)}"
    options = {"domain": domain, "ssl_context": client_tls, "headers": {"authorization": "t"}}
    with pytest.raises(lark_trio.ApiError, match="code 7"):
        await lark_trio.Client("a", "s", **options).api.request("POST", "/up", json="x" * 2 * 10**7)


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h"])
async def test_a_proxy_carries_discovery_the_socket_and_the_api(
    nursery, server_tls, client_tls, scheme, secure
):
    url, ports = await start_proxy(nursery, scheme, server_tls if scheme == "https" else None)
    async with Platform(ssl_context=server_tls if secure else None) as platform:
        assert await works(platform, platform.client(proxy=url, ssl_context=client_tls))
    assert ports[0] == ports[2] != ports[1]


@pytest.mark.parametrize(
    ("variable", "no_proxy", "trust_env", "proxied"),
    [
        ("http_proxy", "", True, True),
        ("ALL_PROXY", "example.com,27.0.0.1", True, True),
        ("HTTPS_PROXY", "", True, False),
        ("HTTP_PROXY", "", False, False),
        ("HTTP_PROXY", "a.example, 127.0.0.1", True, False),
        ("HTTP_PROXY", "127.0.0.0/8", True, False),
        ("HTTP_PROXY", "*", True, False),
    ],
)
async def test_proxy_variables(
    platform, nursery, monkeypatch, variable, no_proxy, trust_env, proxied
):
    url, ports = await start_proxy(nursery, "http")
    monkeypatch.setenv(variable, url.removeprefix("http://"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert await works(platform, platform.client(trust_env=trust_env))
    assert len(ports) == (3 if proxied else 0)


async def test_a_proxys_refusal_names_it_without_the_password(platform, nursery):
    url, _ = await start_proxy(nursery, "http")
    error = await first_error(platform.client(proxy=url.replace("p%40ss", "hunter2")))
    assert "the proxy http://localhost" in error
    assert "407" in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    "reply",
    [
        (b"HTTP/1.1 200 Connection established\r\n", b"Via: 1.1 a\r\n", b"\r\n"),
        (b"HTT", b"P/1.0 200\r\n\r", b"\n"),
        (b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 204 Fine\n\n"),
        (b"HTTP/1.1 200 \xd2\xd1\r\nContent-Length: 5\r\nX: " + b"x" * 20_000 + b"\r\n\r\n",),
    ],
    ids=["in lines", "in pieces", "interim", "odd head"],
)
async def test_a_proxys_reply_as_proxies_send_it(platform, nursery, reply):
    url, _ = await start_proxy(nursery, "http", reply=reply)
    assert await works(platform, platform.client(proxy=url))


@pytest.mark.parametrize(
    ("typed", "login"),
    [
        ("token", b"token:"),
        (":pw", b":pw"),
        ("me:密码", "me:密码".encode()),
        ("me:%E9", b"me:\xe9"),
    ],
)
async def test_a_proxys_login_as_people_type_it(platform, nursery, typed, login):
    url, _ = await start_proxy(nursery, "http", login=login)
    url = url.replace("me:p%40ss", typed).replace("http:", " HTTP:") + "/"
    assert await works(platform, platform.client(proxy=url))


@pytest.mark.parametrize(
    "reply", [b"SSH-2.0\r\n\r\n", b"HTTP/1.1 403 Basic bWU6cEBzcw== p@ss\x1b\r\n\r\n"]
)
async def test_a_proxys_odd_reply_is_named_without_the_login(platform, nursery, reply):
    url, _ = await start_proxy(nursery, "http", reply=[reply])
    error = await first_error(platform.client(proxy=url))
    assert "the proxy http://localhost" in error
    assert not re.search("bWU6|p@ss|\x1b", error)


async def test_extra_headers_go_everywhere(platform):
    assert await works(platform, platform.client(headers={"X-Team": "blue"}))
    assert {r.headers["x-team"] for r in [*platform.requests, *platform.links]} == {"blue"}
    assert platform.requests[0].headers["locale"] == "zh"


@pytest.mark.parametrize("relayed", [False, True])
async def test_the_assertion_login(clock, platform, relayed):
    audiences = []

    async def provider(audience):
        audiences.append(audience)
        token = f"jwt{len(audiences)}"
        return lark_trio.Assertion(token, platform.domain) if relayed else token

    domain = "http://127.0.0.1:9" if relayed else platform.domain
    client = lark_trio.Client(platform.app_id, domain=domain, assertion=provider)
    async with trio.open_nursery() as nursery:
        await nursery.start(client.serve)
        await platform.drop()
        await platform.connected()
        if not relayed:
            assert (await client.api.bot())["app_name"] == "Bot"
            assert json.loads(platform.requests[2].body)["client_assertion"] == "jwt3"
        client.stop()
    assert set(audiences) == {domain.removeprefix("http://")}
    for number, request in enumerate(platform.requests[:2], 1):
        login = {"AppID": platform.app_id, "AppSecret": "", "ClientAssertion": f"jwt{number}"}
        assert json.loads(request.body) == login
        assert request.headers.get("x-target-service") == ("127.0.0.1:9" if relayed else None)


async def test_an_empty_assertion_is_fatal(platform):
    async def provider(audience):
        return ""

    with pytest.raises(lark_trio.LoginError) as caught:
        await platform.client(assertion=provider).serve()
    assert caught.value.code == 7101
    with pytest.raises(TypeError, match="async def"):
        platform.client(assertion=lambda audience: "token")


@pytest.mark.parametrize(
    ("typed", "domain"),
    [
        ("Feishu", "https://open.feishu.cn"),
        (" LARK\n", "https://open.larksuite.com"),
        ("HTTPS://Open.LarkSuite.com/", "https://open.larksuite.com"),
        ("open.feishu.cn/open-apis/", "https://open.feishu.cn"),
        ("https://open.feishu.cn/app?lang=zh", "https://open.feishu.cn"),
        ("Lark.Corp.example/Base/", "https://lark.corp.example/Base"),
        ("http://[::1]:8080/open-apis", "http://[::1]:8080"),
    ],
)
def test_domains_as_people_type_them(typed, domain):
    assert f" at {domain}," in repr(lark_trio.Client("a", "s", domain=typed))


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"domain": d}
            for d in ("feishuu", "", "wss://a.b", "http://a:x", "https://u:hunter2@a.b")
        ),
        {"proxy": "ftp://u:hunter2@host"},
        *({"proxy": p} for p in ("u:12?hunter2@host", "host:0", "a b", "socks5://u:hunter2é@host")),
        {"headers": {"X": "hunter2\r\nHost: evil"}},
        {"headers": {"Host": "a"}},
        {"timing": {"grace_period": 1}},
        *({"inbox": i} for i in ("bot.db", "sqlite://bot.db", "redis://:hunter2@host:port")),
    ],
    ids=str,
)
def test_bad_settings_are_refused_without_their_secrets(options):
    with pytest.raises(lark_trio.ConfigError) as caught:
        lark_trio.Client("a", "s", **{"domain": "http://127.0.0.1:9", **options})
    assert "hunter2" not in str(caught.value)


def test_bad_numbers_are_refused():
    for value in (0, -1, "5", True, float("nan")):
        with pytest.raises(lark_trio.ConfigError, match=r"Limits\.concurrency"):
            lark_trio.Limits(concurrency=value)
        with pytest.raises(lark_trio.ConfigError, match=r"Timing\.ping_interval"):
            lark_trio.Timing(ping_interval=value)


def test_importing_and_constructing_have_no_side_effect():
    program = """
import logging, sys, threading, lark_trio
lark_trio.Client("a", "s", domain="http://127.0.0.1:9", inbox="sqlite:///never.db")
heavy = {"asyncio", "sqlite3", "coredis", "httpx", "python_socks", "lark_trio.testing"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
import lark_trio.compat, os
lark_trio.compat.Client("a", "s", domain="http://127.0.0.1:9")
logger = logging.getLogger("lark_trio")
assert (logger.handlers, logger.level, logging.root.handlers) == ([], 0, [])
assert (threading.active_count(), os.listdir(), lark_trio.compat.loop) == (1, [], None)
assert not {"lark_oapi", "lark_channel"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_the_platform_overrides_all_that_could_reach_production(platform, tmp_path):
    client = lark_trio.Client(
        "cli_real", "real", domain="http://127.0.0.1:9", proxy="127.0.0.1:9", inbox="sqlite:///r.db"
    )
    assert await works(platform, client)
    assert list(await trio.Path(tmp_path).iterdir()) == []
