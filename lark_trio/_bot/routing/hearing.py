"""What no handler hears: the bot's own doings, and another bot that will not stop."""

from __future__ import annotations

import logging
import math

import msgspec
import trio

from ..._base.json import dump
from ..._base.values import Change, Special, Values
from ..._wire.envelope import MESSAGE, Envelope
from ..events.event import Event
from ..events.own import is_own, may_be_own

log = logging.getLogger("lark_trio.handlers")

MAX_BOT_TURNS = 10
#: Bots that have been silent for this long start afresh.
MEMORY = 24 * 3600.0
#: Whether any bot has spoken is looked up this often, which saves most messages a read.
LOOK_INTERVAL = 10.0
_ANY_BOT = "bots"


class Hearing:
    """For one `serve`. The turns are counted in the store, so all replicas agree."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._has_bots = False
        self._looked = -math.inf

    def may_refuse(self, event: Event) -> bool:
        """On Trio. For most events this is all the work."""
        if (envelope := event._envelope).type != MESSAGE:
            return may_be_own(envelope)
        if envelope.is_from_bot or envelope.is_direct:
            return envelope.is_from_bot
        return self._has_bots or trio.current_time() - self._looked > LOOK_INTERVAL

    async def hears(self, event: Event) -> bool:
        """On the user's loop."""
        envelope = event._envelope
        if await is_own(event):
            return False
        return envelope.type != MESSAGE or await event._context.host.engine(self._count, envelope)

    async def _count(self, message: Envelope) -> bool:
        values, where = self._values, f"bots/{message.scoped(message.thread_id or message.chat_id)}"
        if not may_be_own(message):
            if trio.current_time() - self._looked > LOOK_INTERVAL:
                self._has_bots = await values.get(_ANY_BOT) is not None
                self._looked = trio.current_time()
            if self._has_bots and await values.get(where) is not None:
                await values.write(Change(where, None, only_if=Special.SOME))
            return True
        self._has_bots = True
        await values.put(_ANY_BOT, b"1", MEMORY)
        while True:  # by their keys, so that a message which is heard again counts once
            turns = msgspec.json.decode(old) if (old := await values.get(where)) else []
            if message.key in turns or len(turns) > MAX_BOT_TURNS:
                return message.key in turns[:MAX_BOT_TURNS]
            if await values.swap(where, old, dump([*turns, message.key]).encode(), MEMORY):
                break
        if len(turns) == MAX_BOT_TURNS:
            log.warning(
                "other bots have had %d turns in %r with no person between, so they are not heard "
                "there until a person writes",
                MAX_BOT_TURNS,
                message.chat_id,
            )
        return len(turns) < MAX_BOT_TURNS
