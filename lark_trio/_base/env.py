"""An app's settings from the environment and from ``.env``, for the library and the commands.

Two places may describe two apps, and one app's secret must never go to the other's domain. So
they are combined only where they can be of one app.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .errors import ConfigError
from .secret_file import SecretFile, check_bare
from .settings import parse_domain

ID, SECRET, DOMAIN = "LARK_APP_ID", "LARK_APP_SECRET", "LARK_DOMAIN"
SECRET_FILE, INBOX = "LARK_APP_SECRET_FILE", "LARK_TRIO_INBOX"
#: By the constructor's argument.
VARIABLES = {"app_id": ID, "app_secret": SECRET, "domain": DOMAIN}
_KEYS = {
    "verification_token": "LARK_VERIFICATION_TOKEN",
    "encrypt_key": "LARK_ENCRYPT_KEY",
    "token_key": "LARK_TOKEN_KEY",
}
_OF_AN_APP = (*VARIABLES.values(), SECRET_FILE, *_KEYS.values())
_OURS = (*_OF_AN_APP, INBOX)
#: Set once a command has put its file in the environment, so that ``.env`` has no further say.
_LOADED = "LARK_TRIO_ENV_LOADED"

Variables = dict[str, str]


def read_credentials() -> dict[str, Any]:
    """The constructor's arguments."""
    found = _resolve({} if _LOADED in os.environ else read_env_file(), None)
    secret: str | SecretFile
    if path := found.get(SECRET_FILE):
        secret = SecretFile(os.path.abspath(os.path.expanduser(path)))
    else:
        secret = check_bare(found.get(SECRET, ""), SECRET)
    return {
        "app_id": check_bare(found.get(ID, ""), ID),
        "app_secret": secret,
        "domain": _domain(found.get(DOMAIN, "feishu")),
        "inbox": found.get(INBOX),
        **{argument: found.get(name, "") for argument, name in _KEYS.items()},
    }


def load_env_file(path: str | None = None) -> None:
    """For a command: put a file's variables in the environment, and leave one app's there."""
    saved = read_env_file(path, for_environment=True)
    found = _resolve(saved, path)
    for name, value in saved.items():
        if name not in _OURS and (path is not None or not os.environ.get(name)):
            os.environ[name] = value
    for name in _OURS:
        os.environ.pop(name, None)
    os.environ.update({name: "" for name in _OURS if name in saved} | found | {_LOADED: "1"})


def _resolve(saved: Variables, path: str | None) -> Variables:
    """Our variables, none of them blank. A named file comes first, and ``.env`` second."""
    shell = {name: value for name in _OURS if (value := os.environ.get(name, "").strip())}
    file = {name: saved[name] for name in _OURS if saved.get(name)}
    first, second = (shell, file) if path is None else (file, shell)
    claims = first
    if path is not None and saved.keys() & _OF_AN_APP:  # it speaks for the app, blank or not
        claims = {ID: ""} | {name: saved[name] for name in (SECRET,) if name in saved} | file
    clashes = [name for name in _OF_AN_APP if _differ(name, claims, second)]
    if not clashes or not _names_an_app(second) or (ID in first and first[ID] == second.get(ID)):
        return _fill(first, second)
    if _login(first) >= _login(second):
        return first
    raise ConfigError(
        f"{clashes[0]} is not the same in the environment and in {path or '.env'}, so they may be "
        "two apps: keep an app's id, secret and domain in one place, and unset them in the other"
    )


def _differ(name: str, one: Variables, other: Variables) -> bool:
    if name not in one or name not in other:
        return False
    return (
        _domain(one[name]) != _domain(other[name]) if name == DOMAIN else one[name] != other[name]
    )


def _login(place: Variables) -> set[str]:
    """Which it has of the id, the secret in either form, and the domain."""
    return {SECRET if name == SECRET_FILE else name for name in place} & {ID, SECRET, DOMAIN}


def _names_an_app(place: Variables) -> bool:
    return bool(_login(place) - {DOMAIN})


def _fill(first: Variables, second: Variables) -> Variables:
    settled = (SECRET, SECRET_FILE) if SECRET in _login(first) else ()
    return {name: value for name, value in second.items() if name not in settled} | first


def _domain(typed: str) -> str:
    try:
        return parse_domain(typed)
    except ConfigError as error:
        raise ConfigError(f"{DOMAIN}: {error}") from None


def read_env_file(path: str | None = None, *, for_environment: bool = False) -> Variables:
    """The variables in a file. Only the default one, ``.env``, may be missing."""
    file = Path(".env" if path is None else path)
    if path is None and not file.is_file():
        return {}
    from dotenv.parser import parse_stream

    try:
        with file.open(encoding="utf-8-sig") as stream:
            bindings = list(parse_stream(stream))
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text: save it again as UTF-8") from None
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    values: Variables = {}
    for binding in bindings:
        text, name, value = binding.original.string, (binding.key or "").strip(), binding.value
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        where = f"{file}, line {line}"  # never the line itself, which may hold the secret
        if "\0" in text:
            raise ConfigError(f"{file} is not UTF-8 text: save it again as UTF-8")
        is_unread = binding.error or (name and value is None) or "=" in name
        if is_unread and any(sign in text.upper() for sign in ("=", "＝", ":", "：", "LARK_")):
            raise ConfigError(
                f"{where} is not understood: write NAME=value with a plain `=`, and close any quote"
            )
        if not name or value is None:
            continue
        if name.upper() in _OURS:
            name, value = name.upper(), value.strip()
            if values.get(name, "") not in ("", value):
                raise ConfigError(f"{where} gives {name} a second value: keep one")
        if for_environment:
            _check_encodable(name + value, where)
        values[name] = value
    return values


def _check_encodable(text: str, where: str) -> None:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise ConfigError(
            f"{where} holds a character that the environment cannot take in this locale: set "
            "PYTHONUTF8=1, or a UTF-8 locale such as LC_ALL=C.UTF-8"
        ) from None
