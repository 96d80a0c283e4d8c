"""Posting to a custom bot's webhook on Trio. It has no token, and no ``uuid`` to tell a repeat."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext

import trio

from .._base.clock import Clock
from .._base.errors import ApiError, reworded
from .._base.json import Object, dump
from .._base.settings import Settings
from .._base.stats import ApiCounters
from .._journal import requests
from .._journal.effects import Here, digest
from .._net.http import Response
from .._wire import custom_bot
from .auth.proof import json_headers
from .call import Call
from .endpoints import Endpoint
from .pacing import Line
from .retries import Retries, is_uncertain
from .session import Sessions

_WHAT = "a post to a custom bot's webhook"
_ENDPOINT = Endpoint("POST /bot/v2/hook/{token}", "custom bot")


class Hook:
    def __init__(self, settings: Settings, token: str, secret: str) -> None:
        self.settings = settings
        self.sessions = Sessions(lambda: settings)
        self._token, self._secret = token, secret
        self._clock, self._counters = Clock(), ApiCounters()
        self._answered: deque[float] = deque(maxlen=custom_bot.LIMITS[-1][0])

    async def post(self, at: Here, bodies: Sequence[Object], safe: bool) -> None:
        """Callers take turns, so that nobody's parts come between another's."""
        async with Line(self.sessions.current.lines, ""):
            for body in bodies:
                await self._post_once(at, body, safe)

    async def _post_once(self, at: Here, body: Object, safe: bool) -> None:
        session, settings = self.sessions.current, self.settings
        url, secrets = settings.domain + custom_bot.PATH + self._token, (self._token, self._secret)

        async def request(_: object) -> Response:
            signed = body | (
                custom_bot.signature(self._secret, time.time()) if self._secret else {}
            )
            headers, timeout = json_headers(settings), settings.timing.request_timeout
            return await session.http.request("POST", url, headers, dump(signed).encode(), timeout)

        async def call(note_intent: requests.Guard) -> None:
            @asynccontextmanager
            async def guard() -> AsyncIterator[None]:
                async with self._within_limits(), nullcontext() if safe else note_intent():
                    yield

            shown = f"{settings.domain}{custom_bot.PATH}REDACTED"
            made = Call(
                session, _WHAT, _ENDPOINT, shown, request, Retries(safe), None, secrets, guard=guard
            )
            if (await made.run(self._counters)).get("code") != 0:
                raise ApiError(f"{_WHAT} got an answer that is not the platform's: check the URL")

        try:
            await requests.request(at, _WHAT, digest(self._token, dump(body)), call, is_uncertain)
        except ApiError as error:
            if "token" not in error.msg.lower() and error.status != 404:
                raise
            advice = "check that the bot is still in the group, and copy its URL again"
            raise reworded(error, f"{error}; {advice}") from None

    @asynccontextmanager
    async def _within_limits(self) -> AsyncIterator[None]:
        await trio.sleep(custom_bot.pause(self._answered, self._clock.now()))
        try:
            yield
        finally:
            self._answered.append(self._clock.now())
