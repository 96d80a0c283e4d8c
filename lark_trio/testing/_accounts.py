"""The controls of `Platform` that concern credentials."""

from __future__ import annotations

from ._http import Service
from ._world import World


class AccountControls:
    app_id: str
    app_secret: str
    _service: Service
    _world: World

    def expire_tokens(self) -> None:
        self._service.tokens.clear()
