"""Events whose user a handler can act as."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._api.users.asking import TIMEOUT, Manner
from .replying import InChat

if TYPE_CHECKING:
    from ..api import Api


class ByUser(InChat):
    async def as_user(self, *scopes: str, prompt: str = "", timeout: float = TIMEOUT) -> Api:
        """An `Api` that acts as the user who sent this, with `scopes`.

        If they have not granted those, it sends them a card in their direct chat and waits. So
        does any later call of that `Api`, if the grant has ended. Failing that, it raises
        `AuthorizationError`.

        :param prompt: Plain text for the card, to say what the permission is for.
        :param timeout: The seconds to wait for the user.
        """
        if not self._envelope.actor.startswith("ou_"):
            raise ValueError(f"{self!r} does not come from a user, so there is nobody to act as")
        run = self._context.run
        manner = Manner(prompt, timeout, run.rest) if run else Manner(prompt, timeout)
        return await self._context.api._on_behalf(self._envelope.actor, scopes, manner)
