"""Credentials from the environment and from ``.env``."""

from __future__ import annotations

import os
from pathlib import Path

from .errors import ConfigError
from .settings import parse_domain

VARIABLES = {"app_id": "LARK_APP_ID", "app_secret": "LARK_APP_SECRET", "domain": "LARK_DOMAIN"}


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
            name, value = (name.upper(), binding.value.strip()) if ours else (name, binding.value)
            if ours and values.get(name, "") not in ("", value):
                raise ConfigError(f"{where} gives {name} a second value: keep one")
            values[name] = value
    return values


def read_credentials() -> dict[str, str]:
    """The constructor's arguments. A variable in the environment beats the file's."""
    found = {key: os.environ.get(name, "").strip() for key, name in VARIABLES.items()}
    if not all(found.values()):
        saved = read_env_file()
        found = {key: found[key] or saved.get(name, "") for key, name in VARIABLES.items()}
    for key in ("app_id", "app_secret"):
        if not all("!" <= c <= "~" and c not in "\"'" for c in found[key]):
            raise ConfigError(
                f"{VARIABLES[key]} holds a space, a quote or a character outside ASCII: copy the "
                "bare value from the developer console"
            )
    try:
        return found | {"domain": parse_domain(found["domain"] or "feishu")}
    except ConfigError as error:
        raise ConfigError(f"LARK_DOMAIN: {error}") from None
