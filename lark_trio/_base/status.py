"""A client's status, readable and awaitable from any thread."""

from __future__ import annotations

import enum
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone

from .errors import LarkError, LoginError
from .host import Host


class State(str, enum.Enum):
    """Equal to its value, so ``status.state == "connected"`` works."""

    #: An attempt to connect is under way.
    CONNECTING = "connecting"
    #: Events can arrive.
    CONNECTED = "connected"
    #: It has no link, and pauses before the next attempt.
    WAITING = "waiting"
    #: Another client serves from its inbox, and this one takes over when that ends.
    STANDBY = "standby"
    #: It has been told to stop, and is finishing.
    STOPPING = "stopping"
    #: `Client.serve` has not begun, or has ended.
    STOPPED = "stopped"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Status:
    """How a client's connection stood at one moment."""

    #: Where the client is between its start and its stop.
    state: State
    #: What ended the last link or attempt. It stays after a recovery.
    last_error: Exception | None = None
    #: When the platform last answered a ping.
    last_pong: datetime | None = None
    #: When the last event arrived.
    last_event: datetime | None = None
    #: Set for as long as the API refuses the app's credentials, even if the link is up.
    credentials_error: LoginError | None = None


def _moment(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, timezone.utc)


class LiveStatus:
    """What a `Status` is a copy of. Written by the engine alone, but for `note_credentials`."""

    def __init__(self) -> None:
        self.state = State.STOPPED
        self.last_error: Exception | None = None
        self.last_pong: float | None = None
        self.last_event: float | None = None
        self.credentials_error: LoginError | None = None
        #: What the last `serve` raised, if it did.
        self.ended_with: Exception | None = None
        #: Called after each change, on the thread that made it.
        self.listeners: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self._history = deque([(0, self.snapshot())], maxlen=32)

    def snapshot(self) -> Status:
        moments = _moment(self.last_pong), _moment(self.last_event)
        return Status(self.state, self.last_error, *moments, self.credentials_error)

    def change(self, state: State, error: Exception | None = None) -> None:
        self.last_error = error or self.last_error
        if state is State.STOPPED:
            self.ended_with = error
        if state is not self.state:
            self._announce(state)

    def note_credentials(self, error: LoginError | None) -> bool:
        """How a login went, from any thread. Returns whether that is news to a serving client."""
        before, self.credentials_error = self.credentials_error, error
        is_news = (before is None) != (error is None) and self.state is not State.STOPPED
        if is_news:
            self._announce()
        return is_news

    def _announce(self, state: State | None = None) -> None:
        with self._lock:
            self.state = state or self.state
            self._history.append((self._history[-1][0] + 1, self.snapshot()))
        for listener in self.listeners.copy():
            listener()

    def latest(self) -> tuple[int, Status]:
        with self._lock:
            return self._history[-1][0], self.snapshot()

    def after(self, version: int) -> tuple[int, Status] | None:
        with self._lock:
            return next((entry for entry in self._history if entry[0] > version), None)


class Changes:
    """The status when this was made, then each change, in order and without end."""

    def __init__(self, live: LiveStatus, host: Host) -> None:
        self._live = live
        self._host = host
        self._version, first = live.latest()
        self._first: Status | None = first

    def __aiter__(self) -> Changes:
        return self

    async def __anext__(self) -> Status:
        if self._first is not None:
            first, self._first = self._first, None
            return first
        while True:
            ring, wait = self._host.alarm()
            self._live.listeners.append(ring)
            try:
                if entry := self._live.after(self._version):
                    self._version, status = entry
                    return status
                await wait()
            finally:
                self._live.listeners.remove(ring)


async def wait_for(live: LiveStatus, host: Host, wanted: State) -> Status:
    """Raises if a `serve` fails first, or ends without having connected as `wanted`."""
    changes = Changes(live, host)
    status = await anext(changes)
    while status.state is not wanted:
        status = await anext(changes)
        if status.state is State.STOPPED and wanted is not State.STOPPED:
            if live.ended_with is not None:
                raise live.ended_with
            if wanted is State.CONNECTED:
                raise LarkError("the client was stopped before it had connected")
    return status
