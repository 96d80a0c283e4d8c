"""What a bot may store, as state or with a timer."""

from __future__ import annotations

import math
from datetime import timedelta

from ..._base.json import dump

MAX_BYTES = 64 * 1024
MAX_DEPTH = 64
MAX_KEY = 1024


def encode(value: object, limit: int = MAX_BYTES) -> bytes:
    """Only what will read back as it was, except that a tuple becomes a list."""
    if _check(value, 0, limit) < 0 or len(encoded := dump(value).encode()) > limit:
        raise ValueError(
            f"this value takes more than {limit:,} bytes as JSON, which is the most: trim it, or "
            "split it over several keys"
        )
    return encoded


def _check(value: object, depth: int, room: int) -> int:
    """Returns what is left of `room` at most. It stops at none, as shared parts can be vast."""
    if depth > MAX_DEPTH:
        raise ValueError(f"this value holds itself, or is nested over {MAX_DEPTH} deep: flatten it")
    if isinstance(value, dict):
        if stray := [name for name in value if not isinstance(name, str)]:
            raise TypeError(f"JSON's keys are str, not {type(stray[0]).__name__}: convert them")
        room -= sum(map(len, value))
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            if (room := _check(item, depth + 1, room)) < 0:
                break
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"JSON has no {value}: store None or a str in its place")
    elif not isinstance(value, str | int | float | None):
        raise TypeError(
            f"a {type(value).__name__} is not JSON: store a dict, a list, a str, a number, a bool "
            "or None"
        )
    return room - 1 - (len(value) if isinstance(value, str) else 0)


def check_key(key: object) -> str:
    """An id is often a number, and 7 is the same key as "7"."""
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise TypeError(f"a key is a str or an int, not {type(key).__name__}")
    if len(text := key if isinstance(key, str) else str(key)) > MAX_KEY:
        raise ValueError(f"a key has {MAX_KEY} characters at most, not {len(text)}: use its hash")
    return text


def check_seconds(name: str, value: object) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{name} is a number of seconds or a timedelta, not {type(value).__name__}")
    if isinstance(seconds, int) and seconds.bit_length() > 1000:
        raise ValueError(f"{name} is far too large to be a number of seconds")
    if math.isnan(seconds):
        raise ValueError(f"{name} is a number of seconds, not nan")
    return seconds
