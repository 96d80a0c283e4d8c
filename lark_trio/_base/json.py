"""Reading JSON whose shape nobody promised: a missing or mistyped field reads as empty."""

from __future__ import annotations

import re
from typing import Any

import msgspec

Object = dict[str, Any]


# An escaped backslash, a whole surrogate pair, or half of one.
_ESCAPES = re.compile(
    rb"(\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})|\\ud[89a-f][\da-f]{2}", re.IGNORECASE
)


def load_object(data: bytes | str) -> Object | None:
    """The JSON object in `data`, or None if it holds anything else.

    Half of a character, as a client leaves when it cuts text inside an emoji, reads as U+FFFD.
    """
    try:
        try:
            value = msgspec.json.decode(data)
        except msgspec.DecodeError:
            raw = data.encode() if isinstance(data, str) else data
            value = msgspec.json.decode(_ESCAPES.sub(lambda found: found[1] or rb"\ufffd", raw))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return value if type(value) is dict else None


def dump(value: object) -> str:
    """`value` as JSON. Half of a character, which UTF-8 cannot carry, goes as U+FFFD."""
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return msgspec.json.encode(_mended(value)).decode()


def _mended(value: object) -> object:
    if isinstance(value, str):  # by way of UTF-16, so that two halves side by side become one
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_mended(name): _mended(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return value


def as_object(value: object) -> Object:
    return value if type(value) is dict else {}


def as_list(value: object) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: object) -> str:
    return value if type(value) is str else ""
