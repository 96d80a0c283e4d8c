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
    return msgspec.json.encode(value).decode()


def as_object(value: object) -> Object:
    return value if type(value) is dict else {}


def as_list(value: object) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: object) -> str:
    return value if type(value) is str else ""
