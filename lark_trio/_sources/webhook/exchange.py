"""One request and its answer, between a server's loop and the engine's, which may be two."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import trio

from ..._base.json import dump

#: For an answer to be written.
SEND_WAIT = 1.0


class Answer(NamedTuple):
    status: int
    body: bytes


def refusal(status: int, words: str) -> Answer:
    return Answer(status, dump({"msg": words}).encode())


#: The one answer to whatever is not believed.
FORBIDDEN = refusal(403, "refused")
FAILED = refusal(500, "not handled")
UNAVAILABLE = refusal(503, "the bot is not serving webhooks")


@dataclass(eq=False, repr=False)
class Exchange:
    """Made on the server's loop. To the engine, it is a `Reply`."""

    headers: Mapping[str, str]
    body: bytes
    #: How long the body took to come, which counts against the ack's deadline.
    reading_time: float
    #: Tells the server's loop that `answer` is there.
    ring: Callable[[], None]
    answer: Answer = UNAVAILABLE
    arrived: float = 0
    wants_result: bool = False
    #: The engine's Trio run, once that has been given this.
    token: trio.lowlevel.TrioToken | None = None
    written: trio.Event = field(default_factory=trio.Event)

    def respond(self, answer: Answer) -> None:
        self.answer = answer
        self.ring()

    def send(self, ok: bool, result: bytes) -> None:
        self.respond(Answer(200, result or b"{}") if ok else FAILED)

    async def sent(self) -> None:
        with trio.move_on_after(SEND_WAIT):
            await self.written.wait()

    def finish(self) -> None:
        """From the server's loop: the answer has left, or never will."""
        if self.token is not None:
            with suppress(trio.RunFinishedError):
                self.token.run_sync_soon(self.written.set)
