"""Small values that last as long as the client's inbox does."""

from __future__ import annotations

from typing import Protocol


class Values(Protocol):
    """One app's values, by name. Called on Trio, whether or not the client serves.

    `ttl` is in seconds. A failure is an `InboxError`, after which a write may have happened or not.
    """

    async def get(self, name: str) -> bytes | None: ...

    async def put(self, name: str, value: bytes | None, ttl: float | None = None) -> None:
        """None deletes it."""

    async def swap(
        self, name: str, old: bytes | None, new: bytes | None, ttl: float | None = None
    ) -> bool:
        """`put`, if the value is still `old`. It is atomic, across replicas too."""
