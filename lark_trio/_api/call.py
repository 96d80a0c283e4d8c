"""One API call from its first request to its last: token, turn, answer, remedy."""

from __future__ import annotations

import itertools
import logging
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio
from msgspec import Struct, field

from .._base import tracing
from .._base.errors import ApiError, LarkError, NetworkError, reworded
from .._base.json import Object
from .._base.stats import ApiCounters
from .._base.tasks import open_nursery
from .._journal.effects import current_owner
from .._journal.requests import Guard
from .._net.http import Response
from . import answers
from .auth.tokens import Credential
from .codes import Verdict
from .endpoints import Endpoint
from .pacing import Gate, Turns
from .retries import Remedy, Retries
from .session import Session
from .spans import request_span

log = logging.getLogger("lark_trio.api")

_Note = Callable[[int], None]


class Call(Struct):
    session: Session
    #: How errors name it.
    what: str
    endpoint: Endpoint
    #: For its spans, so with no secret in its path.
    url: str
    #: Makes the request once, with these headers added.
    request: Callable[[dict[str, str]], Awaitable[Response]]
    retries: Retries
    #: None for a login, which proves itself with one of `secrets`.
    credential: Credential | None
    secrets: tuple[str, ...] = ()
    #: The cap that it counts against, if any.
    turns: Turns | None = None
    background: bool = False
    #: Put around each try.
    guard: Guard | None = None
    _answer_headers: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Call {self.what}>"  # and no secret

    async def run(self, counters: ApiCounters) -> Object:
        """The body of the successful answer."""
        began, outcome = trio.current_time(), "cancelled"
        try:
            if self.credential and (renew := self.credential.take_renewal()):
                body = await self._beside(renew)
            else:
                body = await self._until_done()
            outcome = "ok"
            return body
        except Exception as error:
            outcome = _outcome(error)
            raise
        finally:
            seconds = trio.current_time() - began
            counters.count(self.endpoint.label, outcome, seconds, self.retries.limited)
            current_owner().note_call(self.what, outcome)

    async def _beside(self, renew: Callable[[Session], Awaitable[None]]) -> Object:
        """An early renewal belongs to the serve, or else to this call, and ends with it."""
        async with open_nursery() as own:
            (self.session.nursery or own).start_soon(renew, self.session)
            body = await self._until_done()
            own.cancel_scope.cancel()
        return body

    async def _until_done(self) -> Object:
        credential, tries = self.credential, itertools.count()
        while True:
            authorization = await credential.authorization(self.session) if credential else ""
            await self._take_turn()
            try:
                if (tracer := tracing.tracer()) is None:
                    return await self._ask(authorization)
                with request_span(tracer, self.url, self.endpoint, next(tries)) as note:
                    return await self._ask(authorization, note)
            except (ApiError, NetworkError) as error:
                await self._mend(error, authorization)

    async def _take_turn(self) -> None:
        """Past the endpoint's gate, and under the cap. Nobody holds a turn at a gate."""
        gate = self.session.gates.get(self.endpoint.key)
        while True:
            if gate is not None:
                await self._wait_at(gate)
            if self.turns is None or self.turns.take_if_free(self.background):
                return
            await self.turns.take(self.background)
            gate = self.session.gates.get(self.endpoint.key)
            if gate is None or not gate.is_shut:
                return
            self.turns.give_back(self.background)

    async def _wait_at(self, gate: Gate) -> None:
        with self._limited(), trio.move_on_after(self.retries.patience):
            return await gate.wait()
        last = gate.refusal
        raise reworded(
            last, f"{self.what} waited too long for a rate limit: make fewer calls ({last})"
        )

    async def _ask(self, authorization: str, note_status: _Note | None = None) -> Object:
        """One request, which ends the turn."""
        proof = {"authorization": authorization} if authorization else {}
        try:
            if self.guard is None:
                return self._read(await self.request(proof), authorization, note_status)
            async with self.guard():
                return self._read(await self.request(proof), authorization, note_status)
        finally:
            if self.turns is not None:
                self.turns.give_back(self.background)

    def _read(self, response: Response, authorization: str, note_status: _Note | None) -> Object:
        self._answer_headers = response.headers
        if note_status is not None:
            note_status(response.status)
        secrets = (*self.secrets, authorization.rpartition(" ")[2])
        return answers.body_of(response, self.what, secrets)

    async def _mend(self, error: LarkError, authorization: str) -> None:
        """Return when it is time to try again, or raise."""
        remedy, wait = self.retries.after(error, self._answer_headers, random.random())
        if remedy is Remedy.BACK_OFF:
            await trio.sleep(wait)
        elif remedy is Remedy.WAIT_ALONE:
            log.debug("%s is rate limited for %.1f s", self.what, wait)
            with self._limited():
                await trio.sleep(wait)
        elif remedy is Remedy.WAIT_TOGETHER and isinstance(error, ApiError):
            log.debug("%s is rate limited for %.1f s", self.endpoint.label, wait)
            gap = answers.stated_gap(self._answer_headers)
            self.session.gates.shut(self.endpoint.key, error, wait, gap)
        elif isinstance(error, NetworkError):
            raise NetworkError(f"{self.what} failed: {error}") from None
        elif remedy is Remedy.GIVE_UP or not self._drop_token(error, authorization):
            raise error

    def _drop_token(self, error: LarkError, authorization: str) -> bool:
        """Whether another can be had. A user's goes only if it is the one that was refused."""
        if self.credential is None or not isinstance(error, ApiError):
            return False
        is_users = answers.verdict_of(error) is Verdict.BAD_USER_TOKEN
        return (is_users or self.credential.kind != "user") and self.credential.refused(
            authorization
        )

    @contextmanager
    def _limited(self) -> Iterator[None]:
        began = trio.current_time()
        try:
            yield
        finally:
            self.retries.limited += trio.current_time() - began


def _outcome(error: Exception) -> str:
    if isinstance(error, NetworkError):
        return "network"
    return "rate_limited" if answers.is_rate_limit(error) else "refused"
