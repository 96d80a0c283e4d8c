"""A secret that changes while the client runs."""

import logging

import httpx
import pytest
import trio
from support import CLI, credentials, eventually, free_port, on_both, run_cli, spawned

from lark_trio import Client, ConfigError, LoginError, NetworkError, aio


class Vault:
    def __init__(self, secret):
        self.secret, self.asked = secret, 0

    async def read(self):
        self.asked += 1
        if isinstance(self.secret, Exception):
            raise self.secret
        return self.secret


def echoing(client):
    @client.on_message()
    async def echo(message):
        await message.reply(message.text)

    return client


async def echoes(chat, text):
    await chat.say(text)
    return (await chat.next_message()).text == text


@on_both
async def test_a_provider_is_asked_again_only_after_a_refusal(platform):
    vault, chat = Vault(platform.app_secret), platform.chat()
    async with platform.serve(echoing(platform.client(app_secret=vault.read))) as client:
        assert await echoes(chat, "one")
        platform.expire_tokens()
        await platform.drop()
        assert await echoes(chat, "two")
        assert vault.asked == 1

        vault.secret = platform.rotate_secret()
        platform.expire_tokens()
        assert await echoes(chat, "three")
        vault.secret = platform.rotate_secret()
        await platform.drop()
        assert await echoes(chat, "four")
        assert (vault.asked, client.status.credentials_error) == (3, None)


@on_both
async def test_the_status_tells_of_refused_credentials_and_clears_unasked(platform, caplog):
    caplog.set_level(logging.DEBUG)
    old, vault = platform.app_secret, Vault(platform.app_secret)
    async with platform.serve(platform.client(app_secret=vault.read)) as client:
        changes = client.status_changes()
        assert (await anext(changes)).credentials_error is None
        new = platform.rotate_secret()
        with pytest.raises(LoginError, match="10014"):
            await client.api.bot()
        status = await anext(changes)
        assert (status.state, status.credentials_error.code) == ("connected", 10014)

        vault.secret = new
        assert (await anext(changes)).credentials_error is None
    assert "takes the credentials again" in caplog.text
    assert old not in caplog.text + repr(status)
    assert new not in caplog.text


@on_both
async def test_a_fixed_secret_that_is_refused_shows_too(platform, client):
    async with platform.serve(client):
        platform.rotate_secret()
        with pytest.raises(LoginError):
            await client.api.bot()
        assert client.status.state == "connected"
        assert "app id and secret" in str(client.status.credentials_error)


@on_both
async def test_the_link_waits_for_a_provider_that_is_behind(platform):
    vault = Vault(platform.app_secret)
    async with platform.serve(echoing(platform.client(app_secret=vault.read))) as client:
        new = platform.rotate_secret()
        await platform.drop()
        await eventually(lambda: "waiting for a new secret" in str(client.status.last_error))
        vault.secret = new
        await platform.connected(timeout=60)
        assert await echoes(platform.chat(), "back")


@on_both
async def test_a_secret_that_never_worked_is_fatal(platform):
    vault = Vault("wrong")
    with pytest.raises(LoginError):
        await platform.client(app_secret=vault.read).serve()
    assert vault.asked == 2


@on_both
async def test_a_provider_that_fails(platform, caplog):
    vault = Vault(KeyError("hunter2"))
    api = platform.client(app_secret=vault.read).api
    with pytest.raises(NetworkError, match=r"^the secret provider raised KeyError$"):
        await api.bot()
    for vault.secret in (None, b"bytes", " "):
        with pytest.raises(LoginError, match="return it as a str"):
            await api.bot()
    vault.secret = f" {platform.app_secret}\n"
    await api.request("GET", "/bot/v3/info")

    platform.rotate_secret()
    platform.expire_tokens()
    vault.secret = KeyError("hunter2")
    with pytest.raises(LoginError, match="10014"):
        await api.request("GET", "/bot/v3/info")
    assert "cannot get a newer secret" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_rotation_is_noticed_with_no_call(platform, clock):
    vault = Vault(platform.app_secret)
    async with platform.serve(platform.client(app_secret=vault.read)):
        vault.secret = platform.rotate_secret()
        await platform.until(lambda: vault.asked > 1, timeout=3600)


def test_a_provider_must_be_async():
    with pytest.raises(TypeError, match="async"):
        Client("cli_1", lambda: "secret", domain="http://127.0.0.1:9")


def from_file(platform, monkeypatch, path):
    for name, value in credentials(platform).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("LARK_APP_SECRET")
    monkeypatch.setenv("LARK_APP_SECRET_FILE", str(path))
    return (Client if trio.lowlevel.in_trio_run() else aio.Client).from_env()


@on_both
async def test_a_file_is_read_again(platform, monkeypatch, tmp_path):
    file = tmp_path / "secret"
    api = from_file(platform, monkeypatch, file).api
    for form in ("{}", "{}\n", "\ufeff{}\r\n", "  {}\n\n"):
        file.write_text(form.format(platform.rotate_secret()), encoding="utf-8")
        platform.expire_tokens()
        assert (await api.request("GET", "/bot/v3/info"))["bot"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot read"),
        (b"", "nothing else"),
        (b"LARK_APP_SECRET=hunter2", "nothing else"),
        (b"hunter2" * 1000, "nothing else"),
        (b'"hunter2"', "a quote"),
        ("hunter2".encode("utf-16"), "outside ASCII"),
    ],
    ids=range(6),
)
async def test_a_bad_file(platform, monkeypatch, tmp_path, content, words):
    file = tmp_path / "hunter2"
    if content is not None:
        file.write_bytes(content)
    with pytest.raises(ConfigError, match=words) as caught:
        await from_file(platform, monkeypatch, file).serve()
    assert "LARK_APP_SECRET_FILE" in str(caught.value)
    assert "hunter2" not in str(caught.value)


async def test_the_file_beats_the_variable_and_doctor_reads_it(platform, tmp_path):
    (tmp_path / "secret").write_text(platform.app_secret)
    env = credentials(platform) | {"LARK_APP_SECRET": "old", "LARK_APP_SECRET_FILE": "secret"}
    status, out, _ = await run_cli("doctor", env=env)
    assert (status, "FAIL" in out) == (0, False)


BOT = """
import lark_trio
client = lark_trio.{}Client.from_env()

@client.on_message()
async def echo(message):
    await message.reply(message.text)
"""


@pytest.mark.parametrize("module", ["", "aio."])
async def test_readyz_follows_the_credentials(platform, tmp_path, module):
    file, port, chat = tmp_path / "secret", free_port(), platform.chat()
    file.write_text(platform.app_secret)
    (tmp_path / "bot.py").write_text("import lark_trio.aio" + BOT.format(module))
    env = credentials(platform) | {"LARK_APP_SECRET": "", "LARK_APP_SECRET_FILE": str(file)}
    command = (*CLI, "run", "bot:client", "--health", f"127.0.0.1:{port}")
    http = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", verify=False)

    async def readyz(status):
        with trio.fail_after(60):
            while (answer := await http.get("/readyz")).status_code != status:  # noqa: ASYNC110
                await trio.sleep(0.05)
        return answer.text

    async with spawned(*command, env=env), http:
        link = await platform.connected(timeout=60)
        await readyz(200)
        new = platform.rotate_secret()
        await chat.say("lost for now")
        assert "connected, credentials refused" in await readyz(503)
        assert (await http.get("/livez")).status_code == 200
        refused = f'lark_credentials_refused{{app="{platform.app_id}"}} 1.0'
        assert refused in (await http.get("/metrics")).text

        file.write_text(new)
        await readyz(200)
        await chat.say("hello")
        await platform.until(lambda: any(m.text == "hello" for m in chat.messages))
        assert (link.open, len(platform.links)) == (True, 1)
