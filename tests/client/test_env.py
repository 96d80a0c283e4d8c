"""The variables that only some programs use."""

import pytest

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


@pytest.mark.parametrize(
    "saved",
    [
        "NAME=value".encode("utf-16"),
        b"LARK_OTHER: 1",
        b"LARK_APP_ID=cli_other\nLARK_ENCRYPT_KEY=theirs",
    ],
)
def test_an_unrelated_dotenv_changes_nothing(tmp_path, saved):
    (tmp_path / ".env").write_bytes(saved)
    assert webhook_keys() == ("", "")
