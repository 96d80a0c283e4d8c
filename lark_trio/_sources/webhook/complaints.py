"""Saying why requests are refused, without letting strangers fill the log."""

from __future__ import annotations

import logging
import math
import time

log = logging.getLogger("lark_trio.webhook")

PAUSE = 60.0


class Complaints:
    def __init__(self, app_id: str) -> None:
        self._app_id = app_id
        #: Reasons are our own fixed words, so there are few.
        self._said: dict[str, float] = {}

    def add(self, reason: str, level: int = logging.WARNING) -> None:
        now = time.monotonic()
        if now - self._said.get(reason, -math.inf) >= PAUSE:
            self._said[reason] = now
            log.log(level, "%s: refused a request (said once a minute): %s", self._app_id, reason)
