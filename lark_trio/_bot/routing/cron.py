"""A schedule that repeats."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EPOCH = datetime(1970, 1, 1)
_DAY = 86400
_FORM = 'write "minute hour day month weekday", such as "0 9 * * 1-5"'


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: tzinfo

    @classmethod
    def parse(cls, expression: object, timezone: object) -> Cron:
        from cronsim import CronSimError

        if not isinstance(expression, str):
            raise TypeError(f"on_schedule needs a cron expression: {_FORM}")
        plain = " ".join(unicodedata.normalize("NFKC", expression).split())
        cron = cls(_NICKNAMES.get(plain.lower(), plain), _zone(timezone))
        try:
            if cron.next_after(0) == math.inf:
                raise ValueError(f"the schedule {expression!r} never falls due: {_FORM}")
        except CronSimError as error:
            raise ValueError(f"{expression!r} is no cron expression ({error}): {_FORM}") from None
        return cron

    def __str__(self) -> str:
        return f"{self.expression} {self.zone}"

    def next_after(self, moment: float) -> float:
        """Always later than `moment`, whatever the clocks do.

        A time of day comes once a day. A schedule whose minute or hour has a star follows the wall
        clock, through an hour that comes twice and past one that is skipped.
        """
        now = _EPOCH + timedelta(seconds=moment) + self._offset(moment)
        if not any(field.startswith("*") for field in self.expression.split()[-5:-3]):
            return _first_after(moment, map(self._once, self._ticks(now)))
        tick = _first_after(moment, (at for wall in self._ticks(now) for at in self._moments(wall)))
        if (shift := round(self._moments(now)[-1] - moment)) <= 0:
            return tick
        # The clocks are about to go back, and to show earlier times again.
        earlier = self._ticks(now - timedelta(seconds=shift))
        again = (at for wall in earlier for at in self._moments(wall)[-1:])
        return min(tick, _first_after(moment, again))

    def _ticks(self, wall: datetime) -> Iterator[datetime]:
        from cronsim import CronSim

        return CronSim(self.expression, wall)

    def _once(self, wall: datetime) -> float:
        """When the wall clock first shows `wall`, or jumps past it."""
        while not (moments := self._moments(wall)):
            wall = wall.replace(second=0) + timedelta(minutes=1)
        return moments[0]

    def _moments(self, wall: datetime) -> list[float]:
        """When the wall clock shows `wall`: once, twice or never."""
        near = (wall - _EPOCH).total_seconds()
        offsets = {self._offset(near - _DAY), self._offset(near + _DAY)}
        moments = {near - offset.total_seconds(): offset for offset in offsets}
        return sorted(at for at, offset in moments.items() if self._offset(at) == offset)

    def _offset(self, moment: float) -> timedelta:
        utc = _EPOCH.replace(tzinfo=timezone.utc) + timedelta(seconds=moment)
        return utc.astimezone(self.zone).utcoffset() or timedelta()


def _first_after(moment: float, ticks: Iterable[float]) -> float:
    return next((tick for tick in ticks if tick > moment), math.inf)


def _zone(timezone: object) -> tzinfo:
    import zoneinfo

    if isinstance(timezone, tzinfo):
        return timezone
    fix = 'name one such as "Asia/Shanghai" or "UTC"'
    if not isinstance(timezone, str):
        raise TypeError(f"timezone is a str or a tzinfo, not {type(timezone).__name__}: {fix}")
    try:
        return zoneinfo.ZoneInfo(timezone.strip())
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        typed = timezone.strip().replace(" ", "_").lower()
        for name in sorted(zoneinfo.available_timezones()):
            if typed in (name.lower(), name.lower().rpartition("/")[2]):
                fix = f"write {name!r}"
        raise ValueError(f"no time zone is called {timezone!r}: {fix}") from None
