"""Webhooks under the command, and under other people's servers and frameworks."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
import trio
import trio.testing
from pages import EXAMPLES
from support import CLI, codes, credentials, free_port, read_all, run_cli, spawned

import lark_trio
from lark_trio._cli.webhook import parse_address
from lark_trio._sources.webhook.server import Server

SECRETS = {"verification_token": "the-token", "encrypt_key": "the-key"}
BOT = EXAMPLES["webhooks-asgi"]
TRIO_BOT = BOT.replace("lark_trio.aio", "lark_trio")
HYPERCORN = "hypercorn --bind 127.0.0.1:{port}"
ON_TRIO = HYPERCORN + " --worker-class trio"
UVICORN = "uvicorn --host 127.0.0.1 --port {port}"
HOOK = """
@client.lifespan
async def hook(client):
    yield
    print("the hook ended", flush=True)
"""
BOTS = """
import os, anyio, lark_trio, lark_trio.aio
timing = lark_trio.Timing(grace_period=99)
one = lark_trio.Client.from_env(timing=timing)
two = lark_trio.aio.Client.from_env(app_id="cli_two", encrypt_key="another", timing=timing)

@one.on_message()
@two.on_message()
async def work(message):
    await message.reply("begun")
    while not os.path.exists("go on"):
        await anyio.sleep(0.05)
    await message.reply("done")
"""


@pytest.fixture
def env(platform):
    return credentials(platform) | {f"LARK_{k.upper()}": v for k, v in SECRETS.items()}


async def until_status(url, status):
    async with httpx.AsyncClient(verify=False) as http:
        with trio.fail_after(60):
            while True:
                with suppress(httpx.TransportError):
                    if (await http.get(url)).status_code == status:
                        return
                await trio.sleep(0.05)


@asynccontextmanager
async def server(command, env):
    port = free_port()
    words = command.format(port=port).split()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    async with spawned(sys.executable, "-m", *words, env=env, **options) as process:
        try:
            yield process, f"http://127.0.0.1:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Hypercorn's workers too


@pytest.mark.parametrize(
    ("command", "bot", "site", "path"),
    [
        (ON_TRIO, TRIO_BOT, None, "/"),
        (HYPERCORN, BOT, None, "/any/path"),
        (UVICORN, BOT, "webhooks-fastapi", "/lark/"),
        (ON_TRIO, TRIO_BOT, "webhooks-fastapi", "/lark/"),
        (HYPERCORN, BOT, "webhooks-quart", "/lark"),
    ],
    ids=["trio", "asyncio", "fastapi", "fastapi on trio", "quart"],
)
async def test_the_asgi_app_serves_and_stops(platform, env, tmp_path, command, bot, site, path):
    (tmp_path / "bot.py").write_text(bot + HOOK)
    (tmp_path / "web.py").write_text(EXAMPLES.get(site, "from bot import webhook as app"))
    async with server(f"{command} web:app", env) as (process, base):
        await until_status(base + path, 405)
        await platform.webhook(base + path, **SECRETS)
        chat = platform.chat()
        assert await codes(await chat.say("hi")) == [200]
        assert (await chat.next_message()).text == "You said: hi"
        process.terminate()
        output = await read_all(process.stdout)
    assert "the hook ended" in output
    assert "Traceback" not in output
    assert platform.links == []


async def test_a_mount_with_no_lifespan_says_what_to_add(platform, env, tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    site = EXAMPLES["webhooks-fastapi"].replace("lifespan=webhook.lifespan", "")
    (tmp_path / "web.py").write_text(site)
    async with server(f"{UVICORN} web:app", env) as (process, base):
        await until_status(f"{base}/lark/", 405)
        with pytest.raises(ConnectionError, match="it gave 503"):
            await platform.webhook(f"{base}/lark/", **SECRETS)
        process.terminate()
        assert "FastAPI(lifespan=webhook.lifespan)" in await read_all(process.stdout)


@pytest.mark.parametrize(
    ("command", "bot", "words"),
    [
        (HYPERCORN, TRIO_BOT, "--worker-class trio"),
        (ON_TRIO, BOT, "make the bot a lark_trio.Client"),
        (UVICORN, BOT, "anyone could post"),
    ],
    ids=["on asyncio", "on trio", "no key"],
)
async def test_a_failed_start_ends_the_server(platform, tmp_path, command, bot, words):
    (tmp_path / "bot.py").write_text(bot)
    async with server(f"{command} bot:webhook", credentials(platform)) as (process, _):
        assert words in await read_all(process.stdout)
        await process.wait()


async def test_run_gives_each_bot_a_path_and_drains(platform, env, tmp_path):
    (tmp_path / "bots.py").write_text(BOTS)
    platform.client(app_id="cli_two")
    chats, health = [platform.chat(), platform.chat(app_id="cli_two")], free_port()
    ready = f"http://127.0.0.1:{health}/readyz"
    command = f"lark_trio run bots:one bots:two --health {health} --log-level debug"
    async with server(command + " --webhook 127.0.0.1:{port}", env) as (process, base):
        await until_status(ready, 200)
        for path, status in (("/", 404), ("/cli_two", 403)):
            with pytest.raises(ConnectionError, match=f"it gave {status}"):
                await platform.webhook(base + path, **SECRETS)
        await platform.webhook(f"{base}/{platform.app_id}", **SECRETS)
        other = SECRETS | {"encrypt_key": "another", "app_id": "cli_two"}
        await platform.webhook(f"{base}/cli_two/", **other)
        for chat in chats:
            await chat.say("hi")
            await chat.next_message()
        process.terminate()
        await until_status(ready, 503)
        assert await codes(await platform.chat().say("too late")) == [500]
        (tmp_path / "go on").touch()
        for chat in chats:
            assert (await chat.next_message()).text == "done"
        output = await read_all(process.stdout)
        assert await process.wait() == 0
    assert f"{base}/cli_two" in output
    assert not re.search("the-token|the-key|Traceback", output)
    assert platform.links == []


async def test_a_lone_bot_is_at_the_root_and_the_log_says_where(platform, env, tmp_path):
    (tmp_path / "bot.py").write_text(TRIO_BOT)
    command = (*CLI, "run", "bot", "--webhook", "0", "--json-logs")
    async with spawned(*command, env=env, stderr=subprocess.PIPE) as process:
        log = b""
        while b"taking webhooks" not in log:
            log += await process.stderr.receive_some() or pytest.fail(log.decode())
        url = json.loads(log.splitlines()[0])["message"].split()[-1]
        assert re.fullmatch(r"http://127.0.0.1:\d+/", url)
        await platform.webhook(url, **SECRETS)
        chat = platform.chat()
        await chat.say("hi")
        assert (await chat.next_message()).text == "You said: hi"


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


@pytest.mark.parametrize(
    "said",
    [
        b"",
        b"POST / HTTP/1.1\r\n",
        PREFACE[:-6],
        PREFACE,
        PREFACE + b"\0\0\0\4\0\0\0\0\0",  # and its settings
        b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n",
    ],
)
async def test_a_silent_connection_is_closed_in_five_seconds(clock, nursery, said):
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    nursery.start_soon(Server({}).serve, listeners)
    async with await trio.testing.open_stream_to_socket_listener(listeners[0]) as stream:
        await stream.send_all(said)
        with trio.fail_after(5.5):
            async for _ in stream:
                pass


async def test_run_explains_why_it_cannot_start(platform, env, tmp_path):
    (tmp_path / "bot.py").write_text(TRIO_BOT)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, variables, words in (
            ("0", credentials(platform), "LARK_ENCRYPT_KEY"),
            (taken.getsockname()[1], env, "change --webhook"),
            ("", env, "HOST:PORT"),
        ):
            status, _, error = await run_cli("run", "bot", "--webhook", address, env=variables)
            assert (status, len(error.splitlines()), words in error) == (2, 1, True)


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        *[(typed, "127.0.0.1") for typed in ("8000", ":8000", " 8000\r\n", "８０００")],
        *[(t, "0.0.0.0") for t in ("0.0.0.0:8000", "0.0.0.0：8000", "HTTP://0.0.0.0:8000/")],
        ("localhost:8000", "localhost"),
        ("[::1]:8000", "::1"),
    ],
)
def test_an_address_as_people_type_it(typed, host):
    assert parse_address(typed) == (host, 8000)


@pytest.mark.parametrize(
    "typed", ["localhost", "0.0.0.0", "::1:8000", "65536", "https://a:8000", "a:8000/lark", "a:-1"]
)
def test_an_address_that_cannot_be_listened_on(typed):
    with pytest.raises(lark_trio.ConfigError, match=r"such as 0\.0\.0\.0:8000"):
        parse_address(typed)


def test_the_manuals_test(tmp_path):
    (tmp_path / "bot.py").write_text(EXAMPLES["readme-bot"])
    (tmp_path / "test_bot.py").write_text(EXAMPLES["webhooks-testing"])
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in done.stdout
