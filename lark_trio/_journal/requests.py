"""A request whose repetition may do harm. Its intent is stored before it is made."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from .._base.errors import DoNotRetry
from .._base.json import dump
from .effects import Here
from .records import DOUBT

log = logging.getLogger("lark_trio.handlers")

Guard = Callable[[], AbstractAsyncContextManager[None]]

#: What an intent says: that its run has had an error from the request, or that it was cut off.
_RAISED, _UNDER_WAY = b"raised", b""


async def request(
    at: Here,
    what: str,
    identity: str,
    make: Callable[[Guard], Awaitable[Any]],
    is_uncertain: Callable[[Exception], bool],
) -> Any:
    """On Trio. `what` is its method and path.

    Unless the request is safe to repeat, `make` puts the guard around each try of it.
    `is_uncertain` tells whether a try that failed may have been carried out.
    """
    replay = at.replay

    @asynccontextmanager
    async def guard() -> AsyncIterator[None]:
        says: bytes | None = None
        replay.put(intent, replay.journal.draft("aside", DOUBT + what, _UNDER_WAY))
        try:
            await replay.owner.saved()
            says = _UNDER_WAY
            yield
        except Exception as error:
            says = _RAISED if is_uncertain(error) else None
            raise
        finally:
            replay.put(
                intent, None if says is None else replay.journal.draft("aside", DOUBT + what, says)
            )
            replay.owner.save()

    with at.effect(f"request {identity}", what) as effect:
        if effect.found is None:
            _check_earlier(at, what, intent := DOUBT + effect.name)
            effect.record(dump(await make(guard)).encode(), is_opaque=True)
            replay.put(intent, None)
            replay.owner.save()
    return effect.json()


def _check_earlier(at: Here, what: str, intent: str) -> None:
    """What did earlier runs send to this path, that this run has not come to?"""
    replay = at.replay
    name = intent if intent in replay.unreached else next(replay.unreached_of(DOUBT + what), "")
    if doubt := replay.unreached.get(name):
        reason = (
            f"nobody knows whether {what} was carried out, as its answer was lost: check that, and "
            "then `lark-trio inbox retry`. If repeating it does no harm, pass idempotent=True"
        )
        if doubt.result == _RAISED:  # the handler may have dealt with that
            raise DoNotRetry(reason)
        replay.die(reason)
    if next(replay.unreached_of(what), None):
        log.warning(
            "event %r makes %s with another body than in its last run, so it is made again: put "
            "whatever differs between runs in a `step`",
            replay.owner.key,
            what,
        )
