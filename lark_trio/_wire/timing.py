"""When to ping, when a link is dead, and how long to wait before the next one."""

from __future__ import annotations

import enum
import math

from .._base.errors import NetworkError
from .._base.json import Object
from .._base.settings import Timing

#: A link that lasted this long was healthy, so its loss is retried at once.
STABLE = 10.0
#: Silence before a WebSocket ping, which has `Timing.pong_timeout` to get any answer.
IDLE = 12.0
#: For the answer to a platform ping.
PONG_WAIT = 25.0
WRITE_WAIT = 15.0


class Schedule:
    """The timings in force: the caller's where set, else the server's latest, else defaults."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._server: dict[str, float] = {
            "PingInterval": 120,
            "ReconnectInterval": 120,
            "ReconnectCount": -1,
        }
        self.receive_timeout = timing.receive_timeout
        self.probe_wait = timing.pong_timeout

    def update(self, config: Object) -> None:
        """Take a ``ClientConfig``. A field that is absent or absurd changes nothing."""
        for name in ("PingInterval", "ReconnectInterval"):
            value = config.get(name)
            if isinstance(value, int | float) and 0 < value <= 86400:
                self._server[name] = max(value, 0.1)
        if type(config.get("ReconnectCount")) is int:
            self._server["ReconnectCount"] = config["ReconnectCount"]

    @property
    def ping_interval(self) -> float:
        wanted = self._timing.ping_interval or self._server["PingInterval"]
        return min(wanted, self.receive_timeout / 2.5)

    @property
    def reconnect_count(self) -> float:
        count = self._timing.reconnect_count
        chosen = self._server["ReconnectCount"] if count is None else count
        return math.inf if chosen < 0 else chosen

    def retry_delay(self, failures: int, random: float) -> float:
        """The wait after so many failures in a row; 0 of them means a healthy link was lost."""
        longest = self._timing.reconnect_interval or self._server["ReconnectInterval"]
        if failures == 0:
            return min(0.5, longest) * random
        return min(2.0 ** min(failures - 1, 20), longest) * (0.75 + random / 4)


class Send(enum.Flag):
    NOTHING = 0
    PLATFORM_PING = enum.auto()
    WEBSOCKET_PING = enum.auto()


class Liveness:
    """Judges one link.

    Time in which our own process did not run is not held against the gateway. To see such a
    stall, the link is looked at every second while an answer is owed.
    """

    def __init__(self, schedule: Schedule, now: float) -> None:
        self._schedule = schedule
        #: When the last bytes came, and the last whole frame.
        self.heard = now
        self.last_frame = now
        #: Whether an event has come since the last pong. If so, one missing pong is excused.
        self.delivered = False
        #: Since when a write has made no progress.
        self.writing_since: float | None = None
        #: When `poll` must be called next.
        self.due = now
        self._pinged = -math.inf
        self._probed = -math.inf
        # Each is what remains of a wait, counted down only while we are running.
        self._pong_left: float | None = None
        self._probe_left: float | None = None
        self._polled = now
        self._stalled_until = -math.inf

    def pong(self) -> None:
        self.delivered = False
        self._pong_left = None

    def poll(self, now: float) -> Send:
        """What to send now. Raises `NetworkError` if the link is dead."""
        self._judge(now)
        send = Send.NOTHING
        if now >= self._pinged + self._schedule.ping_interval:
            send |= Send.PLATFORM_PING
            self._pinged = now
            if self._pong_left is None:
                self._pong_left = PONG_WAIT
        if self._probe_left is None and now >= self.heard + IDLE:
            send |= Send.WEBSOCKET_PING
            self._probed, self._probe_left = now, self._schedule.probe_wait

        owed = [left for left in (self._pong_left, self._probe_left) if left is not None]
        self.due = min(
            self._pinged + self._schedule.ping_interval,
            self.heard + IDLE if self._probe_left is None else math.inf,
            now + min(1.0, *owed) if owed else math.inf,
            max(self.last_frame, self._stalled_until) + self._schedule.receive_timeout + 1e-3,
        )
        return send

    def _judge(self, now: float) -> None:
        if now > self.due + 1:
            self._stalled_until = now
        ran = min(now, self.due + 0.05) - self._polled
        self._polled = now
        if self._probe_left is not None:
            self._probe_left = None if self.heard >= self._probed else self._probe_left - ran
        if self._pong_left is not None:
            self._pong_left -= ran

        if self._probe_left is not None and self._probe_left <= 1e-3:
            silence = IDLE + self._schedule.probe_wait
            raise NetworkError(f"nothing came from the gateway for {silence:g} s")
        if self._pong_left is not None and self._pong_left <= 1e-3:
            if not self.delivered:
                raise NetworkError(f"the gateway left a ping unanswered for {PONG_WAIT:g} s")
            self.delivered, self._pong_left, self._pinged = False, None, -math.inf  # ask again
        timeout = self._schedule.receive_timeout
        if now - max(self.last_frame, self._stalled_until) >= timeout:
            raise NetworkError(f"no frame came from the gateway for {timeout:g} s")
        blocked = self.writing_since
        if blocked is not None and now - max(blocked, self._stalled_until) >= WRITE_WAIT:
            raise NetworkError(f"the gateway took no data for {WRITE_WAIT:g} s")
