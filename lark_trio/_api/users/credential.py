"""A user's stored grant, as a call sees it."""

from __future__ import annotations

from ..._base.errors import AuthorizationError
from ..session import Session
from .asking import Asking, Manner
from .grants import Grants
from .oauth import Grant


class OnBehalf:
    """With no `manner`, a missing grant is an error, and nobody is asked."""

    kind = "user"
    is_valid = False

    def __init__(
        self, grants: Grants, open_id: str, scopes: frozenset[str], manner: Manner | None
    ) -> None:
        self._grants = grants
        self._open_id = open_id
        self._scopes = scopes
        self._manner = manner
        self._refused = ""

    async def grant(self) -> Grant:
        grant = await self._grants.current(self._open_id, self._refused)
        if not grant.covers(self._scopes) and self._manner is not None:
            grant = await Asking(self._grants, self._open_id, self._scopes, self._manner).run()
        if not grant.covers(self._scopes):
            what = ", ".join(sorted(self._scopes - grant.scopes)) or "anything"
            raise AuthorizationError(
                f"{self._open_id} has not granted {what}, or the grant has ended: ask with "
                "message.as_user(...), or pass ask=True",
                reason="missing",
            )
        return grant

    async def authorization(self, session: Session) -> str:
        return f"Bearer {(await self.grant()).access_token}"

    def refused(self, authorization: str) -> bool:
        self._refused = authorization.removeprefix("Bearer ")
        return True

    def take_renewal(self) -> None:
        return None
