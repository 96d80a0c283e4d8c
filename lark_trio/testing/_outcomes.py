"""What has become of each event, as the clients that a test serves tell it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import trio

from .._base.story import Happening
from .._client.equipment import Equipment
from .._wire.envelope import parse
from ._world import World, keep

_ENDS = {"handled": "handled", "unhandled": "unhandled", "dead": "dead", "waits": "waiting"}


class Outcomes:
    #: Of the platform's Trio run, once that has begun.
    token: trio.lowlevel.TrioToken | None = None

    def __init__(self, world: World) -> None:
        self._world = world
        self._by_event: dict[tuple[str, str], str | None] = {}

    def note(self, client_id: int, app_id: str, happening: Happening) -> None:
        """On a client's thread."""
        key, kind, what, _, error = happening
        if what == "failed" and error is not None:
            self._world.failures.note(client_id, kind, error)
        elif what in _ENDS or what in ("began", "resumed"):
            keep(self._by_event, (app_id, key), _ENDS.get(what))
            if self.token is not None and what in _ENDS:
                with suppress(trio.RunFinishedError):
                    self.token.run_sync_soon(self._world.changed, idempotent=True)

    def of(self, app_id: str, payload: bytes) -> str | None:
        events = (parse(payload, by_tenant=is_store_app) for is_store_app in (False, True))
        found = (self._by_event.get((app_id, event.key)) for event in events if event)
        return next(filter(None, found), None)


@dataclass(frozen=True)
class Watcher:
    outcomes: Outcomes
    client_id: int
    client: Equipment

    def __call__(self, happening: Happening) -> None:
        self.outcomes.note(self.client_id, self.client.settings.app_id, happening)
