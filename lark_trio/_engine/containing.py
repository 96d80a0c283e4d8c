"""Calling the user's code, so that whatever it does fails one event and nothing else."""

from __future__ import annotations

import logging
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from .._base.errors import final
from .._base.host import Host
from .._base.logs import log_failure
from .._base.tasks import leaves

log = logging.getLogger("lark_trio.handlers")

T = TypeVar("T")


async def contain(
    host: Host, scope: trio.CancelScope, limit: str, fn: Callable[..., Awaitable[T]], *args: object
) -> T | BaseException:
    """Run user code on its own loop, inside `scope`, and return what it returns or raises.

    It raises only to pass on Ctrl-C and a cancellation from outside. `limit` names the deadline.
    """
    try:
        with scope:
            return await host.call(fn, *args)
    except BaseException as error:
        kinds = {type(leaf) for leaf in leaves(error)}
        if any(issubclass(kind, KeyboardInterrupt) for kind in kinds):
            raise
        if trio.current_effective_deadline() > -math.inf and not scope.cancel_called:
            return error
        if kinds - {trio.Cancelled, CutOff}:
            log_failure(log, error, "a handler failed as it was being cancelled")
    # Raised afresh, the cancellation does not keep the handler's frames.
    await trio.lowlevel.checkpoint_if_cancelled()
    return final(TimeoutError(f"cancelled after {limit}"))


class CutOff(RuntimeError):
    """What an effect raises in a run that will go on elsewhere, or after a restart."""
