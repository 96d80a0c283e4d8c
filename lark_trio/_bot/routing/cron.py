"""A schedule that repeats."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass
from datetime import datetime, tzinfo

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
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
        from cronsim import CronSim

        tick = next(CronSim(self.expression, datetime.fromtimestamp(moment, self.zone)), None)
        return math.inf if tick is None else tick.timestamp()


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
