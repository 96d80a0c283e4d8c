"""What a bot remembers."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec

from ..._base.host import Host
from ..._base.json import dump
from ..._base.values import Change, Names, Special, Values
from ..._journal import state
from ..._journal.effects import digest, here
from .storable import check_key, check_seconds, encode


class StateMap:
    """JSON values by key, kept in the client's inbox. A value takes 64 KiB at most.

    A handler that runs again does not repeat a write. If the inbox fails or is full, a method
    raises `InboxError`. After a failure, a write may have happened or not.

    A key has up to 1,024 characters, and an int is the same key as its digits. A value nests up to
    64 levels. What the client stores for itself, such as grants, counts towards
    `Limits.state_bytes` too, but may go 8 MiB further.
    """

    def __init__(self, values: Values, host: Host, tenant: str = "", *owner: str) -> None:
        self._values = values
        self._host = host
        self._owner = (tenant, *owner)

    async def get(self, key: str | int, default: Any = None) -> Any:
        """A copy of the value, or `default` if there is none."""
        found = await self._host.engine(state.get, here(), self._values, self._name(key))
        return default if found is None else msgspec.json.decode(found)

    async def set(self, key: str | int, value: Any, ttl: float | timedelta | None = None) -> None:
        """Store a value. It lasts for `ttl` seconds, or until it is deleted."""
        change = Change(self._name(key), encode(value), math.inf if ttl is None else _ttl(ttl))
        await self._host.engine(state.put, here(), self._values, change, key)

    async def delete(self, key: str | int) -> bool:
        """Remove a value. Of several calls at once, only one gets true."""
        return await self._host.engine(state.delete, here(), self._values, self._name(key))

    async def update(
        self,
        key: str | int,
        fn: Callable[[Any], Any],
        default: Any = None,
        *,
        ttl: float | timedelta | None = None,
    ) -> Any:
        """Replace the value with ``fn(value)``, atomically, and return the new one.

        `fn`, plain or async, is called again if somebody else has changed the value meanwhile, so
        it should do nothing else. Without `ttl`, the value keeps the expiry that it has.
        """
        if not callable(fn):
            raise TypeError("update takes a function from the old value to the new one")
        at, values, name, first = here(), self._values, self._name(key), encode(default)
        change = Change(name, None, Special.SAME if ttl is None else _ttl(ttl))

        async def apply(old: bytes) -> bytes:
            new = fn(value := msgspec.json.decode(old))
            new = await new if inspect.isawaitable(new) else new
            if new is None and isinstance(value, list | dict):  # as from `items.append(...)`
                raise TypeError(
                    f"update's function returned None for a {type(value).__name__}: return the new "
                    "value, or use delete"
                )
            return encode(new)

        async def until_unopposed() -> Any:
            at.replay.reads.pop(name, None)
            async with values.lock(name):  # so only other replicas make it start again
                with at.effect(f"update {(subject := digest(name))}", subject) as effect:
                    old = None if effect.found else await values.get(name)
                    while effect.found is None:
                        with effect.inner.entered():
                            new = await self._host.call(apply, old or first)
                        write = change._replace(value=new, only_if=old)
                        old = await state.write(at, effect, values, write, new, sets=False)
            return effect.json()

        return await self._host.engine(until_unopposed)

    async def keys(self, prefix: str = "") -> list[str]:
        """This map's keys that begin with `prefix`, sorted. A key that was an int is a str here.

        On Redis it reads every name that the app has stored, so keep it off a busy path.
        """
        at, start = here(), self._name(prefix).removesuffix('"]')

        async def list_own() -> Any:
            with at.effect(f"keys {digest(start)}") as effect:
                if effect.found is None:
                    names = await self._values.call(Names(start))
                    found = (msgspec.json.decode(name.partition(b"/")[2]) for name in names)
                    # An app's keys begin as those of its chats do, and a chat's as its users'.
                    own = [parts[-1] for parts in found if len(parts) == len(self._owner) + 1]
                    effect.ride(dump(sorted(own)).encode())
            return effect.json()

        keys: list[str] = await self._host.engine(list_own)
        return keys

    def _name(self, key: str | int) -> str:
        if not all(self._owner[1:]):
            raise ValueError(
                "this event does not name the chat or the user that this state would belong to: "
                "use app_state, with a key of your own"
            )
        return "state/" + dump([*self._owner, check_key(key)])


def _ttl(ttl: object) -> float:
    if (seconds := check_seconds("ttl", ttl)) <= 0:
        raise ValueError(f"ttl must be above 0, not {seconds:g}: leave it out to keep the value")
    return seconds
