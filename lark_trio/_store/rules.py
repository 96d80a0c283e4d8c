"""What a change makes of a value. Nothing here waits."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._base.values import Change, Special


class Kept(NamedTuple):
    value: bytes
    expires: float
    due: float


def size_of(name: str, kept: Kept | None) -> int:
    return 0 if kept is None else len(name.encode()) + len(kept.value)


def changed(change: Change, before: Kept | None, now: float) -> Kept | None:
    """For a change that applies, to a value that has not expired."""
    if change.value is None:
        return None
    if change.ttl is Special.SAME:
        return Kept(change.value, before.expires if before else math.inf, change.due)
    return Kept(change.value, now + change.ttl, change.due)
