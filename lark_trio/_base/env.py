"""Credentials from the environment and from ``.env``."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Any

from .errors import ConfigError
from .secret_file import SecretFile, check_bare
from .settings import parse_domain

log = logging.getLogger("lark_trio")

VARIABLES = {"app_id": "LARK_APP_ID", "app_secret": "LARK_APP_SECRET", "domain": "LARK_DOMAIN"}
#: What only some programs use. These are free text, and nothing about them stops the others.
OPTIONAL = {
    "verification_token": "LARK_VERIFICATION_TOKEN",
    "encrypt_key": "LARK_ENCRYPT_KEY",
    "token_key": "LARK_TOKEN_KEY",
    "secret_file": "LARK_APP_SECRET_FILE",
}


def read_env_file(path: str | None = None) -> dict[str, str]:
    """The variables in a file. Only the default one, ``.env``, may be missing."""
    file = Path(path or ".env")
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
    values: dict[str, str] = {}
    for binding in bindings:
        text, name = binding.original.string, (binding.key or "").strip()
        ours = name.upper() in VARIABLES.values()
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        where = f"{file}, line {line}"  # never the line itself, which may hold the secret
        if "\0" in text:
            raise ConfigError(f"{file} is not UTF-8 text: save it again as UTF-8")
        if (binding.error or (name and binding.value is None)) and "LARK_" in text.upper():
            raise ConfigError(f"{where} is not understood: write NAME=value, with a plain `=`")
        if name and binding.value is not None:
            known = ours or name.upper() in OPTIONAL.values()
            name, value = (name.upper(), binding.value.strip()) if known else (name, binding.value)
            if ours and values.get(name, "") not in ("", value):
                raise ConfigError(f"{where} gives {name} a second value: keep one")
            values[name] = value
    return values


def read_credentials() -> dict[str, Any]:
    """The constructor's arguments. A variable in the environment beats the file's."""
    names = VARIABLES | OPTIONAL
    found = {key: os.environ.get(name, "").strip() for key, name in names.items()}
    has_secret = found["app_secret"] or found["secret_file"]
    try:
        saved = read_env_file()
    except ConfigError as error:
        if not (found["app_id"] and has_secret and found["domain"]):
            raise
        log.warning("%s. The environment has the credentials, so the file is left out", error)
        saved = {}
    if found["app_id"] and saved.get(VARIABLES["app_id"], "") not in ("", found["app_id"]):
        names = VARIABLES  # the file's keys are another app's
    if has_secret:
        names = {key: name for key, name in names.items() if "secret" not in key}
    found |= {key: found[key] or saved.get(name, "") for key, name in names.items()}
    check_bare(found["app_id"], VARIABLES["app_id"])
    secret: str | SecretFile
    if path := found.pop("secret_file"):
        secret = SecretFile(os.path.abspath(os.path.expanduser(path)))
    else:
        secret = check_bare(found["app_secret"], VARIABLES["app_secret"])
    try:
        return {**found, "app_secret": secret, "domain": parse_domain(found["domain"] or "feishu")}
    except ConfigError as error:
        raise ConfigError(f"LARK_DOMAIN: {error}") from None
