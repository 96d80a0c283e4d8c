import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import aclosing
from urllib.parse import parse_qsl, urlsplit

import lark_oapi
import pytest
import segno
import trio
from dotenv import dotenv_values
from support import ROOT, credentials, needs, relay, run_cli, serve_tcp
from terminal import at_terminal

import lark_trio
from lark_trio._api.auth import login
from lark_trio._api.registration import Registration
from lark_trio._base.settings import FEISHU, LARK
from lark_trio._bot.routing.manifest import manifest_of
from lark_trio._cli import init, starter, starter_agent
from lark_trio._net.dial import Dialer
from lark_trio._net.http import Http
from lark_trio._wire.needs import Needs
from lark_trio._wire.registration import NewApp, link_for

FILES = {"bot.py", "test_bot.py", ".env", ".gitignore"}
LINK = r"(http://\S+addons=\S+)\n"
REGISTRATION = "/oauth/v1/app/registration"


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def local(platform):
    return {"LARK_DOMAIN": platform.domain}


async def scan(terminal, answer="\n"):
    await terminal.expect("by QR code")
    await terminal.type(answer)
    return (await terminal.expect(LINK))[1]


async def test_with_no_terminal_it_writes_a_project_and_asks_nobody(platform):
    status, out, err = await run_cli("init", "my bots/飞书", env=local(platform), stdin=b"y\n")
    assert (status, err, platform.requests) == (0, "", [])
    assert set(os.listdir("my bots/飞书")) == FILES
    assert mode("my bots/飞书/.env") == 0o600
    assert "cd 'my bots/飞书'" in out


@pytest.mark.parametrize("kind", [(), ("--asyncio",), ("--agent",)], ids=str)
def test_the_project_passes_its_test_with_no_plugin_and_is_typed(tmp_path, kind):
    def run(*command):
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "MYPYPATH": str(ROOT)}
        done = subprocess.run([sys.executable, *command], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("-m", "lark_trio", "init", *kind)
    assert ("aio.Client" in (tmp_path / "bot.py").read_text()) == bool(kind)
    assert "1 passed" in run("-c", "import pytest; raise SystemExit(pytest.main())", "-W", "error")
    if kind != ("--agent",):  # whose model is a stand-in, and so has no one type
        run("-m", "mypy", "--strict", "--follow-imports=silent", "bot.py", "test_bot.py")


async def test_the_agents_app_is_made_before_its_model_client_is_installed(platform, tmp_path):
    (tmp_path / "openai.py").write_text("raise ImportError")
    async with at_terminal("init", "--agent", env=local(platform)) as terminal:
        await terminal.expect("by QR code")
        await terminal.type("\n")
        await terminal.expect("cardkit:card:write")
    assert dotenv_values(".env")["MODEL_NAME"] == ""


def test_the_agent_needs_what_init_asks_for():
    exec(starter.AGENT.bot, names := {"__name__": "bot"})
    assert manifest_of(names["client"]) == starter_agent.needs()


async def test_a_project_inside_the_clone_passes_without_the_clones_plugins(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    await run_cli("init", "mybot")
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest"]
    done = await trio.run_process(command, cwd="mybot", env=env, capture_stdout=True)
    assert b"1 passed in" in done.stdout
    await run_cli("init")
    assert not (tmp_path / "pytest.ini").exists()  # it would outrank the folder's own settings


async def test_it_overwrites_nothing(tmp_path):
    for name in FILES - {"test_bot.py"}:
        (tmp_path / name).write_text("# mine\n")
    (tmp_path / "test_bot.py").symlink_to("elsewhere")
    status, out, _ = await run_cli("init")
    assert (status, out.count("kept ")) == (0, 4)
    assert {(tmp_path / name).read_text() for name in ("bot.py", ".env")} == {"# mine\n"}
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    "mine", [None, b"", b"dist", b".env*\r\n*.db\r\n", b".env/\n# *.db\n*.db-*\n!*.db-*\n\xff"]
)
async def test_git_ignores_the_credentials_and_the_inbox(tmp_path, mine):
    git, ignore = needs(shutil.which("git"), "git"), tmp_path / ".gitignore"
    if mine is not None:
        ignore.write_bytes(mine)
    await run_cli("init")
    once = ignore.read_bytes()
    await run_cli("init")
    assert (once.startswith(mine or b""), ignore.read_bytes()) == (True, once)
    for inbox in ("lark-trio.db", "bot.db", "bot.sqlite3"):
        for end in ("", "-wal", "-shm", "-lock-0a1b", "-key"):
            (tmp_path / f"{inbox}{end}").touch()
    (tmp_path / ".env.new-x").touch()
    await trio.run_process([git, "init", "-q"], capture_stderr=True)
    listed = await trio.run_process([git, "ls-files", "-o", "-X", ignore], capture_stdout=True)
    assert set(listed.stdout.decode().split()) == FILES - {".env"}


@pytest.mark.parametrize(
    ("args", "said"), [(["taken"], "another directory"), (["--domain", "lrak"], '"lark"')]
)
async def test_a_mistake_writes_nothing(tmp_path, args, said):
    (tmp_path / "taken").touch()
    status, _, err = await run_cli("init", *args)
    assert (status, said in err, os.listdir()) == (2, True, ["taken"])


@pytest.mark.parametrize("keys", [None, "n\n", "\x04"])
async def test_the_app_can_be_done_without(platform, keys):
    async with at_terminal("init", *["--no-app"] * (not keys), env=local(platform)) as terminal:
        if keys:
            await terminal.expect("by QR code")
            await terminal.type(keys)
        assert (await terminal.status(), platform.requests) == (0, [])
    assert "need an app" in terminal.shown


@pytest.mark.parametrize("second_time", [False, True])
async def test_from_nothing_to_a_bot_that_answers(platform, monkeypatch, second_time):
    if second_time:
        await run_cli("init", "new", env=local(platform))
    async with at_terminal("init", "new", env=local(platform)) as terminal:
        link = await scan(terminal)
        platform.fail(REGISTRATION, times=2)
        await terminal.expect("still waiting")
        app_id = await platform.create_app(link)
        assert await terminal.status() == 0
    monkeypatch.chdir("new")
    monkeypatch.delenv("LARK_DOMAIN")
    saved = dotenv_values(".env")
    assert (saved["LARK_APP_ID"], saved["LARK_DOMAIN"]) == (app_id, platform.domain)
    assert (set(os.listdir()), mode(".env")) == (FILES, 0o600)
    assert saved["LARK_APP_SECRET"] not in terminal.shown

    # The light modules of the code on the screen are those of the link's.
    rows = [row[8:-4] for row in terminal.shown.splitlines() if row.startswith("\x1b[97;40m")]
    light = [[c in halves for c in row] for row in rows for halves in ("█▀", "█▄")]
    modules = [[not m for m in row] for row in segno.make_qr(link, error="L").matrix_iter(border=2)]
    assert light[: len(modules)] == modules
    assert len(rows[0]) <= 80

    manifest = json.loads((await run_cli("manifest", "bot:client", "--json"))[1])
    assert platform._service.console.published[app_id].json() == manifest
    status, out, _ = await run_cli("doctor", "bot:client")
    assert (status, "ok    scopes" in out) == (0, True)
    async with at_terminal("run", "bot:client"):
        await platform.connected(timeout=60)
        await (chat := platform.chat(app_id=app_id)).say("hi")
        assert (await chat.next_message()).text == "You said: hi"


@pytest.mark.parametrize("mine", ["OTHER_KEY=1\n", "LARK_APP_ID=cli_old\nLARK_APP_SECRET=old\n"])
async def test_new_credentials_go_beside_a_file_of_the_users(platform, tmp_path, mine):
    (tmp_path / ".env").write_text(mine)
    async with at_terminal("init", env=credentials(platform)) as terminal:
        app_id = await platform.create_app(await scan(terminal, "Yes\n"))
        path = (await terminal.expect(r"credentials are in (.+)\n"))[1]
        assert await terminal.status() == 0
    assert "Unset LARK_APP_ID" in terminal.shown
    assert ("[y/N]" in terminal.shown) == ("cli_old" in mine)
    assert ((tmp_path / ".env").read_text(), mode(path)) == (mine, 0o600)
    status, out, _ = await run_cli("doctor", "--env-file", path, env=local(platform))
    assert (status, app_id in out) == (0, True)


def test_credentials_are_saved_even_if_the_project_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    path = init._save(starter.ON_TRIO, NewApp("cli_a", 's"e #c\\ret', "http://127.0.0.1:9"), [])
    assert dotenv_values(path)["LARK_APP_SECRET"] == 's"e #c\\ret'


@pytest.mark.parametrize(
    ("how", "status", "said"),
    [("decline", 1, "declined"), ("interrupt", 130, ""), ("refuse", 1, "does not offer")],
)
async def test_with_no_app_the_project_stays(platform, how, status, said):
    platform.fail(REGISTRATION, code=1, times=how == "refuse")
    async with at_terminal("init", env=local(platform)) as terminal:
        await terminal.expect("by QR code")
        await terminal.type("\n")
        if how == "decline":
            await platform.create_app((await terminal.expect(LINK))[1], allow=False)
        elif how == "interrupt":
            await terminal.expect(LINK)
            await terminal.type("\x03")
        assert await terminal.status() == status
    assert (said in terminal.shown, "Traceback" in terminal.shown) == (True, False)
    assert (set(os.listdir()), dotenv_values(".env")["LARK_APP_ID"]) == (FILES, "")


def http_for(platform):
    return aclosing(Http(Dialer(platform.client()._parts.settings)))


@pytest.mark.parametrize("configured", [FEISHU, LARK])
@pytest.mark.parametrize("lark", [False, True])
async def test_the_tenant_decides_the_brand(platform, nursery, monkeypatch, configured, lark):
    port = await serve_tcp(nursery, lambda stream: relay(stream, urlsplit(platform.domain).port))
    hosts = {FEISHU: platform.domain, LARK: f"http://127.0.0.1:{port}"}
    monkeypatch.setattr(login, "_ACCOUNTS", hosts)
    async with http_for(platform) as http:
        offer = await Registration.begin(http, configured, Needs())
        app_id = await platform.create_app(offer.link, lark=lark)
        app = await offer.app()
    assert (app.app_id, app.domain) == (app_id, LARK if lark else FEISHU)
    assert f"http://{platform.requests[-1].headers['host']}" == hosts[app.domain]
    assert app.secret not in repr(app)


async def test_the_code_expires(clock, platform):
    async with http_for(platform) as http:
        offer = await Registration.begin(http, platform.domain, Needs())
        clock.jump(offer.lifetime)
        with pytest.raises(lark_trio.LarkError, match="expired"):
            await offer.app()
    with pytest.raises(LookupError):
        await platform.create_app(offer.link)


NEEDS = Needs(
    *(frozenset([name]) for name in ("im:message", "a:b", "x.y_v1", "card.action.trigger"))
)


def test_the_link_asks_in_the_official_sdks_words():
    from lark_oapi.scene.registration import _encode_addons

    query = dict(parse_qsl(urlsplit(link_for("http://127.0.0.1:9/p?user_code=7", NEEDS)).query))
    assert query["addons"] == _encode_addons({"preset": False, **NEEDS.json()})
    assert (query["user_code"], query["createOnly"]) == ("7", "true")


@pytest.mark.parametrize("lark", [False, True])
async def test_the_official_sdk_creates_an_app_on_the_embedded_platform(platform, lark):
    statuses = []

    def register():
        return lark_oapi.register_app(
            lambda qr: trio.from_thread.run(lambda: platform.create_app(qr["url"], lark=lark)),
            lambda change: statuses.append(change["status"]),
            domain=platform.domain,
            lark_domain=platform.domain,
            addons=NEEDS.json(),
        )

    app = await trio.to_thread.run_sync(register)
    assert ("domain_switched" in statuses) == lark
    api = lark_trio.Client(app["client_id"], app["client_secret"], domain=platform.domain).api
    scopes = (await api.request("GET", "/application/v6/scopes"))["scopes"]
    assert [scope["scope_name"] for scope in scopes] == ["im:message", "a:b"]


def test_no_other_command_loads_what_init_and_reload_need():
    program = "import sys, lark_trio._cli.main, lark_trio._cli.run, lark_trio._cli.chat\n"
    program += "assert not {'segno', 'watchfiles'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
