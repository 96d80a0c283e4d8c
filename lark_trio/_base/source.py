"""All that a source of events and the engine know of each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol


class Reply(Protocol):
    """The way to answer one delivery of a payload."""

    #: When the payload came, by Trio's clock.
    arrived: float
    #: Whether the source knows that the platform waits for a result, whatever the payload says.
    wants_result: bool

    def send(self, ok: bool, result: bytes) -> None:
        """Answer, once and without waiting. If not `ok`, the platform sends an event again."""

    async def sent(self) -> bool | None:
        """Give the answer a moment to leave. False if it is known to have been too late."""


#: Where a source puts each payload. It never waits, and never raises.
Sink = Callable[[bytes, Reply], None]


class Source(Protocol):
    """Brings payloads to a `Sink`, for one `serve`, and keeps the status up to date."""

    async def run(self, on_open: Callable[[], None]) -> None:
        """Until `close` or a fatal `LarkError`. Even when cancelled, it sends its last answers."""

    def halt(self) -> None:
        """The client is stopping. End if not open, and else stay for the answers to come."""

    def close(self) -> None:
        """Every answer has been given."""

    def reconnect(self) -> None:
        """Replace the connection, if there is such a thing."""
