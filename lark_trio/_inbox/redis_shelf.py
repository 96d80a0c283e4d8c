"""Values in the Redis store. The logic is in ``lua/values.lua``."""

from __future__ import annotations

import math

from .._base.values import Change, Special
from .redis_calls import Calls, Server
from .shelf import SWEEP, shelf_full

CONNECTIONS = 4


def _time(seconds: float) -> str:
    return repr(float(seconds)) if seconds < math.inf else ""


class RedisShelf:
    def __init__(self, server: Server) -> None:
        self._calls = Calls(server, CONNECTIONS)

    async def read(self, name: str, now: float) -> bytes | None:
        _, found = await self._calls.script("read", name=name, now=_time(now))
        return found[0] if found else None

    async def write(self, change: Change, now: float, capacity: int) -> bytes | None:
        old = change.only_if
        answer, before = await self._calls.script(
            "write",
            change.value or b"",
            old if isinstance(old, bytes) else b"",
            name=change.name,
            deletes=change.value is None,
            only_if="any" if old is Special.ANY else "absent" if old is None else "equal",
            expires="same" if change.ttl is Special.SAME else _time(now + change.ttl),
            due=_time(change.due),
            now=_time(now),
            capacity=capacity,
            sweep=SWEEP,
        )
        if answer.get("over_capacity"):
            raise shelf_full(capacity)
        return before[0] if before else None

    async def due(self, now: float, limit: int) -> tuple[list[tuple[str, bytes]], float]:
        answer, values = await self._calls.script("due", now=_time(now), limit=limit)
        return list(zip(answer["names"], values, strict=True)), float(answer["next_time"])
