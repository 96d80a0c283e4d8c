"""Setting and cancelling timers, and storing jobs."""

from __future__ import annotations

import math
import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ..._base import tracing
from ..._base.host import Host
from ..._base.json import dump
from ..._base.values import Change, Values
from ..._journal import state
from ..._journal.effects import digest, here
from ..._wire.envelope import MAX_NAME, TIMER
from ..._wire.timers import JOB, Setter, timer_name, timer_payload
from .storable import check_key, check_seconds, encode

LONGEST_NAME = MAX_NAME - len(TIMER)
FURTHEST = timedelta(days=100 * 365).total_seconds()


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError('a timer needs a name, as in @client.on_timer("remind")')
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise ValueError(f"a timer's name is 1 to {LONGEST_NAME} characters on one line")
    return name


class _Order:
    """Jobs run in the order of their times, and a clock can repeat itself or step back."""

    def __init__(self) -> None:
        self._last = 0.0
        self._lock = threading.Lock()

    def time_for(self, now: float) -> float:
        with self._lock:
            self._last = max(now, self._last + 1e-5)
            return self._last


@dataclass(frozen=True)
class Scheduler:
    """A timer is stored as the payload of its event, in a value that falls due."""

    values: Values
    host: Host
    setter: Setter
    #: For a timer's type: see `Plan.let_in`.
    let_in: Callable[[str], Mapping[str, int]] = lambda kind: {}
    _order: _Order = field(default_factory=_Order, init=False)

    async def schedule(
        self,
        name: str,
        data: object,
        after: float | timedelta | None,
        at: datetime | None,
        key: str | int | None,
    ) -> str:
        place, given = here(), None if key is None else check_key(key)
        subject = digest(timer_name(check_name(name), given or "", self.setter))
        data = {} if data is None else data
        encode(data)

        async def store() -> str:
            due = _due(after, at, self.values.now())
            with place.effect(f"timer {subject}") as effect:
                if effect.found is None:
                    key = effect.seed if given is None else given
                    effect.subject = digest(where := timer_name(name, key, self.setter))
                    event_id, let_in = f"timer_{uuid.uuid4().hex}", self.let_in(TIMER + name)
                    origin = self.setter, let_in, tracing.current_parent()
                    payload = timer_payload(event_id, name, key, data, due, *origin)
                    change = Change(where, payload, due=due)
                    await state.write(place, effect, self.values, change, dump(key).encode())
            return str(effect.json())

        return await self.host.engine(store)

    async def enqueue(self, name: str, data: object, key: str | int | None) -> str:
        """A timer that is due now, and whose event's id comes from its key.

        So a repeat changes nothing while it is a value, and the inbox drops one that comes later.
        """
        place, given = here(), None if key is None else check_key(key)
        if given == "":
            raise ValueError(
                "key is empty, so it cannot tell a repeat: give an id, or leave it out"
            )
        data = {} if data is None else data
        call = digest(check_name(name), encode(data), given or "")

        async def store() -> str:
            with place.effect(f"job {call}") as effect:
                if effect.found is None:
                    key, due = given or effect.seed, self._order.time_for(self.values.now())
                    id, result = f"job_{digest(name, key)}", dump(key).encode()
                    effect.subject = id
                    payload = timer_payload(id, name, key, data, due, self.setter)
                    change = Change(JOB + id, payload, due=due, only_if=None)
                    if await state.write(place, effect, self.values, change, result, sets=False):
                        effect.record(result)
                        place.replay.owner.save()
            return str(effect.json())

        return await self.host.engine(store)

    async def unschedule(self, name: str, key: str | int) -> bool:
        where = timer_name(check_name(name), check_key(key), self.setter)
        return await self.host.engine(state.delete, here(), self.values, where)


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
