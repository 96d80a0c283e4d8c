"""A lock that holds across replicas, and that a dead holder loses."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from ..._base.errors import InboxError
from ..._base.tasks import open_nursery, pauses
from ..._base.values import Values

FIRST_PAUSE = 0.02
LONGEST_PAUSE = 0.5
#: A lock that cannot be given back in this long is left to run out.
RELEASE_WAIT = 2.0


@asynccontextmanager
async def lease(values: Values, name: str, ttl: float) -> AsyncIterator[None]:
    """Wait for the lock, and hold it for the block. The caller sets the deadline.

    A holder that stalls for `ttl` loses it unawares, so the block must write with `swap`.
    """
    mine = os.urandom(16)

    async def keep() -> None:
        with keeping:
            while True:
                await trio.sleep(ttl / 3)
                with suppress(InboxError):
                    await values.swap(name, mine, mine, ttl)

    keeping = trio.CancelScope(shield=True)  # the block may have shielded work to finish
    try:
        for pause in pauses(FIRST_PAUSE, LONGEST_PAUSE):  # a store has no way to wake us
            if await values.swap(name, None, mine, ttl):
                break
            await trio.sleep(pause)
        async with open_nursery() as nursery:
            nursery.start_soon(keep)
            try:
                yield
            finally:
                keeping.cancel()
    finally:  # even a swap that failed, or was cancelled, may have taken it
        with trio.move_on_after(RELEASE_WAIT, shield=True), suppress(InboxError):
            await values.swap(name, mine, None)
