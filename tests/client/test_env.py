"""Where an app's settings come from, for the library and for the commands."""

import json
import sys

import pytest
from support import run_cli

import lark_trio

CREDENTIALS = {"LARK_APP_ID": "cli_a", "LARK_APP_SECRET": "s", "LARK_DOMAIN": "http://127.0.0.1:9"}


@pytest.fixture(autouse=True)
def _credentials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)


def webhook_keys():
    settings = lark_trio.Client.from_env()._parts.settings
    return settings.verification_token, settings.encrypt_key


def test_an_encrypt_key_is_free_text(tmp_path, monkeypatch):
    assert webhook_keys() == ("", "")
    saved = 'lark_verification_token = token\nLARK_ENCRYPT_KEY="it\'s 我的 #1 ${key}"\n'
    (tmp_path / ".env").write_text(saved, encoding="utf-8")
    assert webhook_keys() == ("token", "it's 我的 #1 ${key}")
    monkeypatch.setenv("LARK_ENCRYPT_KEY", 'a "b" c\n')
    assert webhook_keys() == ("token", 'a "b" c')


def app(name, *parts):
    every = {
        "id": ("LARK_APP_ID", f"cli_{name}"),
        "secret": ("LARK_APP_SECRET", f"secret-{name}"),
        "domain": ("LARK_DOMAIN", f"http://127.0.0.1:9/{name}"),
        "key": ("LARK_ENCRYPT_KEY", f"key-{name}"),
        "inbox": ("LARK_TRIO_INBOX", f"sqlite:///{name}.db"),
    }
    return dict(every[part] for part in parts or every)


LOGIN = ("id", "secret", "domain")
BLANK = {"LARK_APP_ID": "", "LARK_APP_SECRET": ""}
SHOW = """
import json, os, sys
from lark_trio._base.env import read_credentials
print(json.dumps({"found": read_credentials(), "chat": os.environ.get("ALERT_CHAT")}))
sys.exit()
"""


@pytest.fixture
def places(tmp_path, monkeypatch):
    def put(shell, dotenv, named=None):
        for name in CREDENTIALS:
            monkeypatch.delenv(name)
        for name, value in shell.items():
            monkeypatch.setenv(name, value)
        for path, saved in ((".env", dotenv), ("named.env", named or {})):
            text = "".join(f"{name}={value}\n" for name, value in saved.items())
            (tmp_path / path).write_text(text, encoding="utf-8")
        (tmp_path / "show.py").write_text(SHOW)

    return put


def as_variables(found):
    arguments = ("app_id", "app_secret", "domain", "encrypt_key", "inbox")
    return {name: found[key] for name, key in zip(app("a"), arguments, strict=True) if found[key]}


async def check_a_command(expected, *args):
    status, out, err = await run_cli("run", "show", *args)
    if isinstance(expected, str):
        assert (status, expected in err, "secret-" in err) == (2, True, False)
    else:
        assert as_variables(json.loads(out)["found"]) == expected


@pytest.mark.parametrize(
    ("shell", "dotenv", "expected"),
    [
        ({}, app("b"), app("b")),
        (app("a", *LOGIN), app("b"), app("a", *LOGIN)),
        (app("a", *LOGIN), BLANK | app("b", "domain"), app("a", *LOGIN)),
        (app("a", "secret"), app("a", "id", "domain", "key", "inbox"), app("a")),
        (app("b", "inbox"), app("a"), app("a") | app("b", "inbox")),
        (app("a", "id") | app("new", "secret"), app("a"), app("a") | app("new", "secret")),
        (app("a", "id", "secret"), app("b"), "LARK_APP_ID is not the same"),
        (app("a", "id"), app("b"), "LARK_APP_ID is not the same"),
        (app("a", "secret"), app("b"), "LARK_APP_SECRET is not the same"),
        (app("a", "domain"), app("b"), "LARK_DOMAIN is not the same"),
        (app("a", "key"), app("b"), "LARK_ENCRYPT_KEY is not the same"),
    ],
)
async def test_two_apps_are_never_mixed(places, shell, dotenv, expected):
    places(shell, dotenv)
    if isinstance(expected, str):
        with pytest.raises(lark_trio.ConfigError, match=expected):
            lark_trio.Client.from_env()
    else:
        assert as_variables(vars(lark_trio.Client.from_env()._parts.settings)) == expected
    await check_a_command(expected)


@pytest.mark.parametrize(
    ("shell", "named", "expected"),
    [
        (app("live"), app("b", *LOGIN), app("b", *LOGIN)),
        ({}, app("b", *LOGIN), app("b", *LOGIN)),
        ({}, BLANK | app("b", "domain"), app("b", "domain")),
        (app("live", "domain"), app("b"), app("b")),
        (app("b", "secret"), app("b", "id", "domain"), app("b", *LOGIN)),
        (app("live"), {"ALERT_CHAT": "oc_ops"}, app("live")),
        (app("live"), BLANK, "named.env"),
        (app("live"), app("b", "domain"), "named.env"),
        (app("live"), app("b", "id", "secret"), "named.env"),
        (app("live", "secret"), BLANK | app("b", "id", "domain"), "named.env"),
    ],
)
async def test_a_named_file_or_an_error_and_dotenv_has_no_say(places, shell, named, expected):
    places(shell, app("dotenv"), named)
    await check_a_command(expected, "--env-file", "named.env")


@pytest.mark.parametrize(("args", "chat"), [([], "shell"), (["--env-file", "named.env"], "named")])
async def test_the_bots_own_variables_have_the_same_order(places, args, chat):
    places({"ALERT_CHAT": "shell"}, {"ALERT_CHAT": "dotenv"}, {"ALERT_CHAT": "named"})
    assert json.loads((await run_cli("run", "show", *args))[1])["chat"] == chat


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the environment takes any text")
async def test_text_that_the_locale_cannot_hold_names_its_line(places):
    places({"LC_ALL": "C", "PYTHONUTF8": "0"}, {"A": "1", "GREETING": "你好"})
    await check_a_command(".env, line 2 holds a character")
