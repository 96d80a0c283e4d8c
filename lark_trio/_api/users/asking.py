"""Asking a user for a grant: one card at a time, however many handlers wait for it."""

from __future__ import annotations

import math
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
import trio

from ..._base.errors import AuthorizationError
from ..._base.tasks import open_nursery
from .device_flow import DeviceFlow, tidy
from .grants import Grants
from .oauth import Grant

TIMEOUT = 300.0


@dataclass(frozen=True)
class Manner:
    """How a user is asked."""

    prompt: str
    timeout: float
    #: Runs beside the wait, and is cancelled at its end.
    meanwhile: Callable[[], Awaitable[None]] = trio.sleep_forever

    def __post_init__(self) -> None:
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout <= math.inf:
            raise ValueError(f"timeout must be more than 0 seconds, not {self.timeout!r}")
        if not isinstance(self.prompt, str):
            raise TypeError(f"prompt is plain text, not {type(self.prompt).__name__}")


class _Failure(msgspec.Struct):
    """How a card ended, for the handlers on any replica that were waiting for the same one."""

    id: str
    scopes: frozenset[str]
    message: str
    reason: str


@dataclass(frozen=True)
class Asking:
    """One handler's wait. Whoever has the user's lock has the card, and the others wait for it."""

    grants: Grants
    open_id: str
    scopes: frozenset[str]
    manner: Manner

    async def run(self) -> Grant:
        await self.grants.sealer.check()
        grant = None
        async with open_nursery() as nursery:
            nursery.start_soon(self.manner.meanwhile)
            with trio.move_on_after(self.manner.timeout):
                grant = await self._in_turn()
            nursery.cancel_scope.cancel()
        if grant is None:
            raise AuthorizationError(
                f"{self.open_id} did not authorize the app within {self.manner.timeout:g} s",
                reason="timeout",
            )
        return grant

    async def _in_turn(self) -> Grant:
        values, name = self.grants.transport.values, self.grants.name("failure", self.open_id)
        earlier = await values.get(name)
        async with self.grants.lock("asking", self.open_id):
            if (grant := await self.grants.current(self.open_id)).covers(self.scopes):
                return grant
            if (latest := await values.get(name)) and latest != earlier:
                failure = msgspec.json.decode(latest, type=_Failure)
                if self.scopes <= failure.scopes:
                    raise AuthorizationError(failure.message, reason=failure.reason)
            flow = DeviceFlow(self.grants, self.open_id, self.scopes, self.manner.prompt)
            try:
                return await flow.run()
            except AuthorizationError as error:
                failure = _Failure(os.urandom(8).hex(), self.scopes, str(error), error.reason)
                await tidy(values.put, name, msgspec.json.encode(failure), 60)
                raise
