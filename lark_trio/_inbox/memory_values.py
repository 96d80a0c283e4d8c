"""Values in memory."""

from __future__ import annotations

import math
import time

import trio


class MemoryValues:
    def __init__(self) -> None:
        self._values: dict[str, tuple[bytes, float]] = {}

    async def get(self, name: str) -> bytes | None:
        await trio.lowlevel.checkpoint()
        return self._get(name)

    async def put(self, name: str, value: bytes | None, ttl: float | None = None) -> None:
        await trio.lowlevel.checkpoint()
        self._put(name, value, ttl)

    async def swap(
        self, name: str, old: bytes | None, new: bytes | None, ttl: float | None = None
    ) -> bool:
        await trio.lowlevel.checkpoint()
        if unchanged := self._get(name) == old:
            self._put(name, new, ttl)
        return unchanged

    def _get(self, name: str) -> bytes | None:
        value, until = self._values.get(name, (None, 0))
        return value if until > time.time() else None

    def _put(self, name: str, value: bytes | None, ttl: float | None) -> None:
        if value is None:
            self._values.pop(name, None)
        else:
            self._values[name] = value, math.inf if ttl is None else time.time() + ttl
