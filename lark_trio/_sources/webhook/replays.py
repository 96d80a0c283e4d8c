"""Keeping a captured request from running again.

An event may come again in earnest, so one within its span goes on to the engine, whose table of
ids outlasts that span. A callback never does, and may have no id, so it is noted here.
"""

from __future__ import annotations

import time

from ..._base.values import Values
from ..._wire.webhook import CALLBACK_SPAN, EVENT_SPAN, Refused, Verified


class Replays:
    def __init__(self, values: Values, durable: bool) -> None:
        """`durable` is whether `values` outlive the process."""
        self._values = values
        #: What came before this may have been noted by a process whose memory is gone.
        self._known_since = 0 if durable else time.time()

    async def check(self, request: Verified) -> None:
        """Raises `Refused`, or an `InboxError` if the store cannot say."""
        if not request.signature:  # with no key, whoever has one request can forge any other
            return
        span = CALLBACK_SPAN if request.is_callback else EVENT_SPAN
        if abs(time.time() - request.sent) > span:
            raise Refused("its time is far from ours: it is a replay, or this clock is wrong")
        if not request.is_callback:
            return
        if request.sent < self._known_since:
            raise Refused("it is a callback from before this start: a replay, or our clock is fast")
        if not await self._values.swap(f"callback/{request.signature}", None, b"1", 2 * span):
            raise Refused("it is a replay of a callback")
