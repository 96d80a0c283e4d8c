"""Schedules at a change of the clocks."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from lark_trio._bot.routing.cron import Cron

#: Each zone's clocks change within a day of these. Lord Howe's move by half an hour, and
#: Havana's and Santiago's at midnight.
CHANGES = [
    ("America/New_York", "2025-11-02"),
    ("America/New_York", "2025-03-09"),
    ("Australia/Lord_Howe", "2025-04-06"),
    ("Australia/Lord_Howe", "2025-10-05"),
    ("America/Havana", "2025-11-02"),
    ("America/Havana", "2025-03-09"),
    ("America/Santiago", "2025-04-06"),
]


def minutes_around(zone, day):
    """Each minute of four days, and what the wall clock shows then."""
    start = int(datetime.fromisoformat(day).replace(tzinfo=timezone.utc).timestamp()) - 86400
    return [
        (at, datetime.fromtimestamp(at, ZoneInfo(zone)).replace(tzinfo=None))
        for at in range(start, start + 4 * 86400, 60)
    ]


def check(cron, clock, ticks):
    for at, _ in clock[:2880:10]:
        for moment in (at, at - 0.25):
            assert cron.next_after(moment) == next(tick for tick in ticks if tick > moment)


@pytest.mark.parametrize(("hour", "minute"), [(1, 30), (1, 45), (2, 15), (0, 0), (23, 30), (3, 0)])
@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_a_time_of_day_comes_once_a_day(zone, day, hour, minute):
    clock = minutes_around(zone, day)
    due = datetime.fromisoformat(day).replace(hour=hour, minute=minute)
    ticks = [
        next(at for at, wall in clock if wall >= due + timedelta(days=n)) for n in range(-2, 2)
    ] + [at for at, wall in clock if wall == due + timedelta(days=2)]
    for seconds in ("", "0 "):
        cron = Cron.parse(f"{seconds}{minute} {hour} * * *", zone)
        check(cron, clock[1:], ticks)


@pytest.mark.parametrize(
    ("expression", "fits"),
    [
        ("*/20 * * * *", lambda wall: wall.minute % 20 == 0),
        ("45 * * * *", lambda wall: wall.minute == 45),
        ("*/15 0,1,3 * * *", lambda wall: wall.minute % 15 == 0 and wall.hour in (0, 1, 3)),
        ("0 */2 * * *", lambda wall: wall.minute == wall.hour % 2 == 0),
    ],
)
@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_a_star_follows_the_wall_clock(zone, day, expression, fits):
    clock = minutes_around(zone, day)
    check(Cron.parse(expression, zone), clock, [at for at, wall in clock if fits(wall)])
