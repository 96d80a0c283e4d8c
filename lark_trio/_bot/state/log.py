"""A conversation's history."""

from __future__ import annotations

from typing import Any

import msgspec

from ..._base.host import Host
from ..._base.settings import MIB
from ..._base.values import Append, Last, Values
from ..._journal import state
from ..._journal.effects import Here, digest, here
from .storable import encode

MAX_ITEM = MIB
MAX_LAST = 100_000


class Log:
    """JSON items in the order of their adding, kept in the client's inbox apart from state.

    The oldest items of all logs go at `Timing.log_age`, or to stay within `Limits.log_bytes`. A
    handler that runs again does not repeat a write, and reads what it read before.
    """

    def __init__(self, values: Values, host: Host, name: str) -> None:
        self._values = values
        self._host = host
        self._name = f"log/{name}"

    async def append(self, *items: Any) -> None:
        """Add these, all or none. Each takes 1 MiB at most."""
        call = Append(self._name, [encode(item, MAX_ITEM) for item in items])
        await self._host.engine(self._write, here(), call)

    async def last(self, n: int) -> list[Any]:
        """The newest `n` items, oldest first."""
        if type(n) is not int or not 1 <= n <= MAX_LAST:
            raise ValueError(f"last takes a number of items from 1 to {MAX_LAST:,}, not {n!r}")
        items = await self._host.engine(state.ask, here(), self._values, Last(self._name, n))
        return [msgspec.json.decode(item) for item in items]

    async def clear(self) -> None:
        """Remove all of its items."""
        await self._host.engine(self._write, here(), Append(self._name, [], clears=True))

    async def _write(self, at: Here, call: Append) -> None:
        what = f"{'clear' if call.clears else 'append'} {digest(call.name, *call.items)}"
        with at.effect(what, digest(call.name)) as effect:
            if effect.found is None:
                await state.write(at, effect, self._values, call, sets=call.clears)
