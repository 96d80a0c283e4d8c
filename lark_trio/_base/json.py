"""Reading JSON whose shape nobody promised: a missing or mistyped field reads as empty."""

from __future__ import annotations

import re
from typing import Any

import msgspec

Object = dict[str, Any]


_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# Half of a pair. It is for text in which every backslash begins an escape.
_HALF = re.compile(
    rb"\\u(?i:d(?:[89ab][\da-f]{2}(?!\\ud[c-f])|[c-f][\da-f]{2}(?<!\\ud[89ab]..\\u....)))"
)


def _without_halves(raw: bytes) -> bytes:
    """With no Python call for each escape, as a stranger may send a megabyte of them."""
    return _HALF.sub("\ufffd".encode(), raw.replace(b"\\\\", rb"\u005c"))


def load_object(data: bytes | str) -> Object | None:
    """The JSON object in `data`, or None if it holds anything else.

    Half of a character, as a client leaves when it cuts text inside an emoji, reads as U+FFFD.
    """
    try:
        try:
            value = msgspec.json.decode(data)
        except msgspec.DecodeError:
            raw = data.encode() if isinstance(data, str) else data
            if not _SURROGATE.search(raw):
                raise
            value = msgspec.json.decode(_without_halves(raw))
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
