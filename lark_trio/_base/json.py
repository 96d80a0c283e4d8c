"""Reading JSON whose shape nobody promised: a missing or mistyped field reads as empty."""

from __future__ import annotations

from typing import Any

import msgspec

Object = dict[str, Any]


def load_object(data: bytes | str) -> Object | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        value = msgspec.json.decode(data)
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
