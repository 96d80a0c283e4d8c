"""A function of the bot's own, run once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from .._base.errors import final
from .._base.host import Host
from .effects import Effect, here
from .replay import Said


async def step(
    host: Host, name: str, fn: Callable[[], Awaitable[object]], encode: Callable[[object], bytes]
) -> Any:
    """From user code. What it said is part of its record, as a later wait may refer to that."""
    at = here()
    replay, first_said = at.replay, len(at.replay.said)

    async def begin() -> Effect:
        effect = at.effect(f"step {name}", f"the step {name!r}")
        if effect.is_repeated:
            reason = f"this run has a step called {name!r} already: give each a name of its own"
            raise final(ValueError(reason))
        return effect

    async def end(result: bytes) -> None:
        said = [s for prefix, s in replay.said[first_said:] if prefix.startswith(inner.prefix)]
        replay.void_inside(inner.prefix)
        effect.record(msgspec.json.encode((msgspec.Raw(result), said)), is_opaque=True)
        await replay.owner.saved()

    with await host.engine(begin) as effect:
        if effect.found is None:
            with (inner := effect.inner).entered():
                value = await fn()
            try:
                result = encode(value)
            except (TypeError, ValueError) as error:  # it has run, and must not run again
                raise final(type(error)(f"the result of the step {name!r}: {error}")) from None
            await host.engine(end, result)
            return msgspec.json.decode(result)
    value, said = msgspec.json.decode(effect.result or b"", type=tuple[Any, list[Said]])
    for each in said:
        at.note_said(each)
    return value
