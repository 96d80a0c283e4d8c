"""Setting and cancelling timers."""

from __future__ import annotations

import math
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from ..._base.host import Host
from ..._base.json import dump
from ..._base.values import Change, Values
from ..._wire.envelope import MAX_NAME, TIMER
from ..._wire.timers import Setter, timer_payload
from .storable import check_key, check_seconds, encode

LONGEST_NAME = MAX_NAME - len(TIMER)
FURTHEST = timedelta(days=100 * 365).total_seconds()


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError('a timer needs a name, as in @client.on_timer("remind")')
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise ValueError(f"a timer's name is 1 to {LONGEST_NAME} characters on one line")
    return name


@dataclass(frozen=True)
class Scheduler:
    """A timer is stored as the payload of its event, in a value that falls due."""

    values: Values
    host: Host
    setter: Setter

    async def schedule(
        self,
        name: str,
        data: object,
        after: float | timedelta | None,
        at: datetime | None,
        key: str | int,
    ) -> str:
        where, key = self._name(name, key), check_key(key)
        data = {} if data is None else data
        encode(data)

        async def store() -> None:
            due = _due(after, at, self.values.now())
            payload = timer_payload(f"timer_{uuid.uuid4().hex}", name, key, data, due, self.setter)
            await self.values.write(Change(where, payload, due=due))

        await self.host.engine(store)
        return key

    async def unschedule(self, name: str, key: str | int) -> bool:
        change = Change(self._name(name, key), None)
        return await self.host.engine(self.values.write, change) is not None

    def _name(self, name: str, key: str | int) -> str:
        return "timer/" + dump([self.setter.tenant, check_name(name), check_key(key)])


def _due(after: object, at: object, now: float) -> float:
    if (after is None) == (at is None):
        raise TypeError("say when the timer is due, with one of after= and at=")
    if at is None:
        due = now + max(0, check_seconds("after", after))
    elif not isinstance(at, datetime):
        raise TypeError(f"at is a datetime, not {type(at).__name__}: for seconds, use after=")
    elif at.utcoffset() is None:
        raise ValueError(
            f"at={at} could be in any time zone: give it a tzinfo, or call .astimezone() on it "
            "for this machine's"
        )
    else:
        due = max(0, at.timestamp())
    if not math.isfinite(due) or due - now > FURTHEST:
        raise ValueError("this timer is over 100 years away: after= is in seconds from now")
    return due
