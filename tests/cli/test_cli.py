import json
import os
import re
import signal
import subprocess
import sys
from contextlib import AsyncExitStack

import httpx
import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families
from support import CLI, CLICK, ROOT, codes, credentials, free_port, read_all, run_cli, spawned

import lark_trio
from lark_trio.testing import Platform

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
BOTS = """
import asyncio, trio, lark_trio, lark_trio.aio
good = lark_trio.Client.from_env()
on_asyncio = lark_trio.aio.Client.from_env(app_id="cli_aio", inbox="memory")
bad = lark_trio.Client.from_env(app_id="cli_bad", inbox="sqlite:///real.db")

@good.on_message()
async def slow(message):
    await trio.sleep(float(message.text))
    await message.reply("done")

@on_asyncio.on_message()
async def slow(message):
    await asyncio.sleep(float(message.text))
    await message.reply("done")
"""


@pytest.fixture
def bots(tmp_path):
    (tmp_path / "bots.py").write_text(BOTS)


async def get(port, path):
    async with httpx.AsyncClient(verify=False) as http:
        return await http.get(f"http://127.0.0.1:{port}{path}")


async def test_demo():
    status, out, err = await run_cli("demo")
    assert (status, err) == (0, "")
    for shown in ("One tea for Ann", "100000 characters", "reconnected", "close code 1000"):
        assert shown in out


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_listen_prints_json_lines_and_stops_gracefully(platform, stop):
    texts = ["飞书", "\x1b[2J\x9b\u2028\n", "c"]
    async with spawned(*CLI, "listen", env=credentials(platform), **PIPES) as process:
        await platform.connected(timeout=30)
        await codes(*[await platform.push("t", {"text": text}) for text in texts])
        process.send_signal(stop)
        out, err = await read_all(process.stdout), await read_all(process.stderr)
        assert (await process.wait(), await platform.links[0].closed()) == (0, 1000)
    assert [json.loads(line)["data"]["text"] for line in out.splitlines()] == texts
    assert not re.search("[\x1b\x9b]", out)
    assert "connected" in err


@pytest.mark.parametrize(("args", "code"), [([], 500), (["--ack"], 200)])
async def test_listen_prints_each_once_and_uses_up_nothing_unless_told(platform, args, code):
    async with spawned(*CLI, "listen", *args, env=credentials(platform), **PIPES) as process:
        await platform.connected(timeout=30)
        first = await platform.push("t", event_id="one")
        assert await codes(first) == [code]
        later = [await first.redeliver(), await platform.push(CLICK, event_id="two")]
        assert await codes(*later) == [code, code]
        process.terminate()
        out, err = await read_all(process.stdout), await read_all(process.stderr)
    records = [json.loads(line) for line in out.splitlines()]
    assert [(r["id"], r["type"]) for r in records] == [("one", "t"), ("two", CLICK)]
    assert all(record["created_at"].endswith("+00:00") for record in records)
    assert ("A click cannot come again" in err) == (not args)
    assert (os.listdir(), os.listdir(os.environ["XDG_STATE_HOME"])) == ([], [])


async def test_listen_leaves_a_full_pipe_at_a_second_signal(platform):
    async with spawned(*CLI, "listen", "--ack", env=credentials(platform), **PIPES) as process:
        await platform.connected(timeout=30)
        stuck = await platform.push("t", {"pad": "x" * 500_000})
        await process.stdout.receive_some(1)
        process.send_signal(signal.SIGINT)
        process.terminate()
        assert (await codes(stuck), await process.wait()) == ([500], 0)


async def test_listen_ends_quietly_on_a_closed_pipe_and_loses_nothing(platform):
    async with spawned(*CLI, "listen", "--ack", env=credentials(platform), **PIPES) as process:
        await process.stdout.aclose()
        await platform.connected(timeout=30)
        assert await codes(await platform.push("t")) == [500]
        assert (await process.wait(), await platform.links[0].closed()) == (0, 1000)
        assert "Traceback" not in await read_all(process.stderr)


async def test_a_wrong_secret_is_one_line(platform):
    env = credentials(platform) | {"LARK_APP_SECRET": "hunter2"}
    status, out, err = await run_cli("listen", env=env)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert "secret" in err
    assert "hunter2" not in err


@pytest.mark.usefixtures("bots")
async def test_run_serves_many_survives_one_and_drains(platform):
    platform.client(app_id="cli_aio")
    chats, port = [platform.chat(), platform.chat(app_id="cli_aio")], free_port()
    args = ("bots:good", "bots:on_asyncio", "bots:bad", "--json-logs", "--health", port)
    async with spawned(*CLI, "run", *args, env=credentials(platform), **PIPES) as process:
        await platform.connected(2, timeout=30)
        assert (await get(port, "/readyz")).status_code == 503
        for chat in chats:
            await chat.say("1")
        await trio.sleep(0.3)
        process.send_signal(signal.SIGTERM)
        logs = [json.loads(line) for line in (await read_all(process.stderr)).splitlines()]
        assert await process.wait() == 1
    assert [chat.messages[0].text for chat in chats] == ["done", "done"]
    assert [await link.closed() for link in platform.links] == [1000, 1000]
    (error,) = [entry["message"] for entry in logs if entry["level"] == "error"]
    assert error.startswith("cli_bad has stopped")
    assert await trio.Path(os.environ["XDG_STATE_HOME"], "lark-trio").exists()


@pytest.mark.usefixtures("bots")
@pytest.mark.parametrize("bot", ["good", "on_asyncio"])
async def test_a_second_signal_skips_the_grace(platform, bot):
    app_id = platform.client(app_id="cli_aio" if bot == "on_asyncio" else None).app_id
    async with spawned(*CLI, "run", f"bots:{bot}", env=credentials(platform), **PIPES) as process:
        await platform.connected(timeout=30)
        await codes(await platform.chat(app_id=app_id).say("99"))
        for _ in range(2):
            process.send_signal(signal.SIGTERM)
            await trio.sleep(0.2)
        assert await platform.links[0].closed(timeout=5) == 1000
        assert await process.wait() == 130


@pytest.mark.usefixtures("bots")
async def test_health_and_metrics(platform):
    async def until_ready(code):
        with trio.fail_after(20):
            while (await get(port, "/readyz")).status_code != code:  # noqa: ASYNC110
                await trio.sleep(0.05)

    port = free_port()
    args = ("run", "bots.py:good", "--health", f"127.0.0.1:{port}", "--inbox", "memory")
    async with spawned(*CLI, *args, env=credentials(platform), **PIPES) as process:
        await platform.connected(timeout=30)
        await until_ready(200)
        await codes(await platform.chat().say("0"), await platform.chat().say("not a number"))
        while b"aside as dead" not in await process.stderr.receive_some():
            pass
        platform.refuse_login(1)
        await platform.drop()
        await until_ready(503)
        assert (await get(port, "/livez")).status_code == 200
        platform.refuse_login(times=0)
        await until_ready(200)
        families = list(text_string_to_metric_families((await get(port, "/metrics")).text))
    found = {(s.name, s.labels.get("outcome")): s.value for f in families for s in f.samples}
    assert found["lark_events_total", "handled"] == found["lark_events_total", "dead"] == 1
    assert found["lark_ack_latency_seconds_count", None] == 2
    assert found["lark_handler_seconds_count", None] == 4
    assert (found["lark_reconnects_total", None], found["lark_queue_depth", None]) == (1, 0)
    assert found["lark_api_calls_total", "ok"] == found["lark_api_latency_seconds_count", None] == 1
    assert found["lark_api_rate_limited_seconds_total", None] == 0
    assert {
        s.labels["endpoint"] for f in families for s in f.samples if "endpoint" in s.labels
    } == {
        "login",
        "POST /im/v1/messages/{message_id}/reply",
    }


@pytest.mark.usefixtures("bots")
async def test_no_visitor_of_the_health_port_harms_the_bot_or_a_probe(platform):
    port = free_port()
    args = ("run", "bots.py:good", "--health", port, "--inbox", "memory")
    requests = {
        b"CONNECT /healthz HTTP/1.1\r\nHost: a\r\n\r\n": b"HTTP/1.1 405",
        b"GET /livez HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\n\r\n": b"HTTP/1.1 200",
        b"HEAD /metrics?%ff=%zz HTTP/1.0\r\n\r\n": b"HTTP/1.1 200",
        b"POST /livez HTTP/1.1\r\nHost: a\r\nContent-Length: 2000\r\n\r\n" + bytes(2000): b"",
        b"\x16\x03\x01\r\n\r\n": b"",
    }
    async with (
        spawned(*CLI, *args, env=credentials(platform), **PIPES),
        AsyncExitStack() as visitors,
    ):
        await platform.connected(timeout=30)
        for _ in range(300):  # and they say nothing
            await visitors.enter_async_context(await trio.open_tcp_stream("127.0.0.1", port))
        for request, answer in requests.items():
            async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
                await stream.send_all(request)
                assert (await stream.receive_some())[:12] == answer
        assert (await get(port, "/livez")).status_code == 200
        assert await codes(await platform.chat().say("0")) == [200]


@pytest.mark.usefixtures("bots")
@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["run", "nope:client"], "no module 'nope'"),
        (["run", "bots"], "bots:good or bots:on_asyncio"),
        (["run", "bots:good", "--health", "here"], "HOST:PORT"),
        (["run", "bots:good", "--inbox", "bot.db"], "sqlite:///"),
        (["listen"], "LARK_APP_ID"),
        (["listen", "--env-file", "nope"], "cannot read nope"),
        (["inbox", "list"], "name it with --inbox"),
    ],
)
async def test_a_mistake_is_one_line_with_the_fix(args, said):
    status, _, err = await run_cli(*args)
    assert status != 0
    assert said in err
    assert len(err.splitlines()) == 1


@pytest.mark.parametrize(
    ("fault", "step", "fix"),
    [
        (None, None, "no long connection was opened"),
        ("proxy", "proxy", "NO_PROXY"),
        ("certificate", "tls", "SSL_CERT_FILE"),
        ("secret", "credentials", "developer console"),
        ("brand", "brand", "set the domain"),
        ("brand and token", "brand", "set the domain"),
        ("bot", "bot", "Bot capability"),
        ("gateway", "gateway", "firewall"),
    ],
)
async def test_doctor_names_the_first_step_that_fails(server_tls, ca, tmp_path, fault, step, fix):
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with Platform(ssl_context=server_tls) as platform:
        env = credentials(platform) | {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
        if fault == "proxy":
            env["HTTPS_PROXY"] = "127.0.0.1:9"
        elif fault == "certificate":
            del env["SSL_CERT_FILE"]
        elif fault == "secret":
            env["LARK_APP_SECRET"] = "wrong"
        elif fault == "bot":
            platform.fail("/bot/", code=11205)
        elif fault == "gateway":
            platform._service.gateway_base = "wss://127.0.0.1:9"
        elif fault:
            platform.refuse_login(1000040351)
            platform.fail("/auth/", code=10003, times="token" in fault)
        status, out, _ = await run_cli("doctor", env=env)
    assert (status, platform.links) == (int(bool(fault)), [])
    assert re.findall(r"^FAIL +(\w+)", out, re.MULTILINE) == ([step] if step else [])
    assert fix in out


async def test_doctor_when_the_name_does_not_resolve():
    program = """
import socket, sys
from lark_trio._cli.main import main
def unknown(*args, **kwargs):
    raise socket.gaierror("unknown")
socket.getaddrinfo = unknown
sys.exit(main(["doctor"]))
"""
    env = {"LARK_APP_ID": "a", "LARK_APP_SECRET": "s"}
    async with spawned(sys.executable, "-c", program, env=env, **PIPES) as process:
        assert re.search(r"FAIL +dns.*check the name", await read_all(process.stdout))


@pytest.mark.parametrize(
    ("example", "script", "expected"),
    [
        ("echo", "hi \x1b[2J\n", "bot> hi \\u001b[2J\n"),
        (
            "approval",
            "/approve\n:1\n:1 subject=tea approver=ou_ann\n",
            "decide)\nyou> :1 subject=tea approver=ou_ann\nbot (edited)> Waiting for approval",
        ),
        (
            "approval",
            "/approve\n:1 subject=tea approver=ou_ann\n:skip 1\n:skip 1h\n:skip 3600\n",
            "as in :skip 3600)\nyou> :skip 3600\nbot (to Ann)> Still waiting for your approval",
        ),
        ("streaming", "one two three four five six\n", "six five four three two one \n"),
        ("files", ":file missing\n:file .env\n", "bot> [file: .env.gz,"),
        ("fastapi_app", "hi\n:quit\nignored\n", "bot> hi\n"),
    ],
)
async def test_chat(tmp_path, example, script, expected):
    (tmp_path / ".env").write_text("LARK_APP_ID=cli_real\n")
    target = ROOT / f"examples/{example}.py:client"
    status, out, err = await run_cli("chat", target, stdin=script.encode())
    assert (status, err) == (0, "")
    assert expected in out
    assert "ignored" not in out


async def test_a_module_that_serves_on_import_does_not_connect(platform, tmp_path):
    (tmp_path / "eager.py").write_text(BOTS + "trio.run(good.serve)")
    status, _, err = await run_cli("chat", "eager:good", env=credentials(platform))
    assert (status, "__main__" in err, platform.requests) == (2, True, [])


@pytest.mark.usefixtures("bots")
async def test_chat_never_touches_the_real_inbox(tmp_path):
    assert (await run_cli("chat", "bots:bad", stdin=b"hi\n"))[0] == 0
    assert not (tmp_path / "real.db").exists()


CLEAN = "LARK_APP_ID=cli_a\nLARK_APP_SECRET=s3${c}ret\nLARK_DOMAIN=http://127.0.0.1:9\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "# 飞书\n\n" + CLEAN.replace("LARK", "  export LARK").replace("\n", "  # note\n"),
        CLEAN.replace("=", ' = "').replace("\n", '"\n').rstrip(),
        CLEAN.replace("LARK_APP_ID", "lark_app_id").replace("\n", "\u00a0\n"),
        "LARK_APP_ID=\nsome other tool's line\n" + CLEAN + CLEAN,
    ],
)
def test_dotenv_as_people_save_it(tmp_path, monkeypatch, saved):
    monkeypatch.delenv("LARK_DOMAIN")
    (tmp_path / ".env").write_bytes(saved.encode())
    settings = lark_trio.Client.from_env()._parts.settings
    assert (settings.app_id, settings.app_secret) == ("cli_a", "s3${c}ret")
    assert settings.domain == "http://127.0.0.1:9"


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (b"\n\nLARK_APP_SECRET: hunter2\n", "line 3"),
        ("LARK_APP_SECRET＝hunter2".encode(), "plain `=`"),
        (b'LARK_APP_SECRET="hunter2\n', "line 1"),
        (b'# ops\nALERT_CHAT="hunter2\nOTHER=1\n', "line 2.*close any quote"),
        (b"ALERT_CHAT: hunter2", "line 1"),
        (b"'A=B'=hunter2", "line 1"),
        (b"LARK_TOKEN_KEY=hunter2\nLARK_TOKEN_KEY=other", "second value"),
        ("LARK_APP_SECRET=“hunter2”".encode(), "a quote"),
        (b"LARK_APP_SECRET=hunter2\nLARK_APP_SECRET=other", "second value"),
    ],
)
def test_an_ambiguous_dotenv_is_named_without_its_secret(tmp_path, saved, said):
    (tmp_path / ".env").write_bytes(saved)
    with pytest.raises(lark_trio.ConfigError, match=said) as caught:
        lark_trio.Client.from_env()
    assert "hunter2" not in str(caught.value)


MAIN_THREAD_BOT = """
import asyncio, os, signal, time, lark_trio.aio
client = lark_trio.aio.Client.from_env(inbox="memory")

@client.on_message()
async def handle(message):
    if message.text == "block":
        print("blocking", flush=True)
        while client.status.state != "stopping":
            time.sleep(0.01)
    came = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, came.set)
    os.kill(os.getpid(), signal.SIGUSR1)
    await came.wait()
    await message.reply("got the signal")
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_run_gives_aio_the_main_thread_and_hears_a_signal_while_it_is_blocked(
    platform, tmp_path, stop
):
    (tmp_path / "bot.py").write_text(MAIN_THREAD_BOT)
    async with spawned(*CLI, "run", "bot", env=credentials(platform), **PIPES) as process:
        await platform.connected(timeout=30)
        chat = platform.chat()
        await chat.say("block")
        await process.stdout.receive_some()
        process.send_signal(stop)
        assert (await chat.next_message()).text == "got the signal"
        assert (await process.wait(), await platform.links[0].closed()) == (0, 1000)


async def test_chat_gives_aio_the_main_thread_and_leaves_at_ctrl_c(tmp_path):
    (tmp_path / "bot.py").write_text(MAIN_THREAD_BOT)
    async with spawned(*CLI, "chat", "bot", stdin=subprocess.PIPE, **PIPES) as process:
        await process.stdin.send_all(b"hi\n")
        out = b""
        with trio.fail_after(30):
            while b"bot> got the signal" not in out:
                out += await process.stdout.receive_some()
        process.send_signal(signal.SIGINT)
        assert (await process.wait(), "Traceback" in await read_all(process.stderr)) == (0, False)
