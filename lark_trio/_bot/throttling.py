"""Middleware that limits how many events each user can set off."""

from __future__ import annotations

import functools
import math
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, Literal

import msgspec

from .. import cards
from .._base.json import as_text, dump
from .._base.values import Values
from .._content.writing import Content
from .._journal.effects import digest, here
from .events.card_action import CardAction
from .events.comment import Comment, author_of
from .events.event import Event
from .events.replying import Replyable
from .routing.signatures import CallNext
from .state.storable import check_seconds

MAX_COUNT = 10_000

Verdict = Literal["pass", "refuse", "refuse and say so"]


class _Count(msgspec.Struct):
    #: By a digest of its key: when each event passed.
    passed: dict[str, float] = {}
    #: The event that was told of the limit, if none has passed since.
    told: str = ""


def throttle(
    count: int, *, per: float | timedelta = 60, say: Content | None = None
) -> Callable[[Event, CallNext], Awaitable[Any]]:
    """Middleware that lets through `count` of each user's events in any `per` seconds.

    It counts in the inbox, so replicas agree, and an event that runs again counts once. Timers, and
    events with no user, always pass. Throttles with the same numbers share their counts.

    :param say: The reply to the first event that is turned away, of each series of them. If it is
        a ``str``, each click that is turned away gets it as a toast instead.
    """
    if type(count) is not int or not 1 <= count <= MAX_COUNT:
        raise ValueError(f"throttle takes a count from 1 to {MAX_COUNT:,}, not {count!r}")
    if not 0 < (seconds := check_seconds("per", per)) < math.inf:
        raise ValueError(f"per must be above 0 seconds, not {per!r}")

    async def throttled(event: Event, call_next: CallNext) -> Any:
        envelope, transport = event._envelope, event._context.transport
        if envelope.is_timer or not (user := _user_of(event)):
            return await call_next()
        name = f"throttle/{count}/{seconds:g}/{envelope.scoped(user)}"
        key = digest(envelope.key)[:12]
        decide = functools.partial(_decide, transport.values, name, key, count, seconds)
        # On record, so that a dialogue that goes on next week is not counted or turned away then.
        verdict = await event._context.host.engine(here().once, name, decide)
        if verdict == "pass":
            return await call_next()
        if isinstance(event, CardAction) and isinstance(say, str) and say:
            return cards.toast(say)
        if say and verdict == "refuse and say so" and isinstance(event, Replyable):
            await event.reply(say)
        return None

    return throttled


def _user_of(event: Event) -> str:
    if isinstance(event, Comment):
        return as_text(author_of(event.data).get("open_id"))
    return event._whose()[1]


async def _decide(values: Values, name: str, key: str, count: int, seconds: float) -> Verdict:
    """On Trio. Asked again about an event, it says the same."""
    async with values.lock(name):
        while True:
            old, now = await values.get(name), values.now()
            known = msgspec.json.decode(old or b"{}", type=_Count)
            passed = {each: at for each, at in known.passed.items() if at > now - seconds}
            verdict: Verdict
            if key in passed or len(passed) < count:
                new, verdict = _Count({key: now} | passed), "pass"
            elif known.told in ("", key):
                new, verdict = _Count(passed, key), "refuse and say so"
            else:
                return "refuse"
            if await values.swap(name, old, dump(new).encode(), seconds):
                return verdict
