"""Counters, cheap to update and safe to read from another thread."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 3.0, 10.0, 60.0, 300.0)
MAX_SERIES = 1024
MAX_ENDPOINTS = 256


@dataclass(frozen=True)
class Histogram:
    """How long something took, each time that it was done."""

    #: How many times it was done.
    count: int
    #: All the seconds added up.
    total: float
    #: For each bound in seconds, how many took that long at most.
    buckets: Mapping[float, int]


@dataclass(frozen=True)
class Stats:
    """Counted since the client was made."""

    #: By ``(event type, outcome)``.
    events: Mapping[tuple[str, str], int]
    #: The seconds from an event's arrival to its acknowledgement.
    ack_latency: Histogram
    #: The seconds that each run of a handler took.
    handler_time: Histogram
    #: Accepted events that are not running now.
    queued: int
    #: Handlers that are running now, those that wait for a user included.
    running: int
    #: How many links there have been after the first.
    reconnects: int
    #: By ``(endpoint, outcome)``, each once however often it was tried.
    api_calls: Mapping[tuple[str, str], int] = field(default_factory=dict)
    #: By endpoint, from a call's start to its end.
    api_latency: Mapping[str, Histogram] = field(default_factory=dict)
    #: By endpoint, the seconds that its calls have waited for rate limits.
    api_rate_limited: Mapping[str, float] = field(default_factory=dict)
    #: `handler_time` by the handler's name, such as ``"bot.echo"``. It is empty where none matched.
    handler_times: Mapping[str, Histogram] = field(default_factory=dict)
    #: By the handler's name, how many of those runs failed.
    handler_failures: Mapping[str, int] = field(default_factory=dict)


class Timer:
    def __init__(self) -> None:
        self._counts = [0] * (len(BOUNDS) + 1)
        self._total = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect_left(BOUNDS, seconds)] += 1
        self._total += seconds

    def snapshot(self) -> Histogram:
        *bounded, count = accumulate(self._counts.copy())
        return Histogram(count, self._total, dict(zip(BOUNDS, bounded, strict=True)))


def _sum(parts: Collection[Histogram]) -> Histogram:
    buckets = {bound: sum(part.buckets[bound] for part in parts) for bound in BOUNDS}
    return Histogram(sum(p.count for p in parts), sum((p.total for p in parts), 0.0), buckets)


class ApiCounters:
    def __init__(self) -> None:
        self.calls: dict[tuple[str, str], int] = {}
        self.latency: dict[str, Timer] = {}
        self.rate_limited: dict[str, float] = {}

    def count(self, endpoint: str, outcome: str, seconds: float, rate_limited: float) -> None:
        if endpoint not in self.latency:
            endpoint = endpoint if len(self.latency) < MAX_ENDPOINTS else "other"
            self.latency.setdefault(endpoint, Timer())
        self.latency[endpoint].add(seconds)
        self.calls[endpoint, outcome] = self.calls.get((endpoint, outcome), 0) + 1
        self.rate_limited[endpoint] = self.rate_limited.get(endpoint, 0) + rate_limited


class Counters:
    def __init__(self) -> None:
        self._events: dict[tuple[str, str], int] = {}
        self.ack_latency = Timer()
        self._handler_times: dict[str, Timer] = {}
        self._handler_failures: dict[str, int] = {}
        self.accepted = 0
        self.running = 0
        self.reconnects = 0
        self.api = ApiCounters()

    def count(self, event_type: str, outcome: str) -> None:
        try:
            self._events[event_type, outcome] += 1
        except KeyError:
            key = (event_type if len(self._events) < MAX_SERIES else "other", outcome)
            self._events[key] = self._events.get(key, 0) + 1

    def count_run(self, handler: str, seconds: float, has_failed: bool) -> None:
        if (timer := self._handler_times.get(handler)) is None:
            self._handler_failures[handler] = 0
            timer = self._handler_times[handler] = Timer()
        timer.add(seconds)
        self._handler_failures[handler] += has_failed

    def snapshot(self) -> Stats:
        times = {name: timer.snapshot() for name, timer in self._handler_times.copy().items()}
        return Stats(
            events=self._events.copy(),
            ack_latency=self.ack_latency.snapshot(),
            handler_time=_sum(times.values()),
            queued=max(self.accepted - self.running, 0),
            running=self.running,
            reconnects=self.reconnects,
            api_calls=self.api.calls.copy(),
            api_latency={name: timer.snapshot() for name, timer in self.api.latency.copy().items()},
            api_rate_limited=self.api.rate_limited.copy(),
            handler_times=times,
            handler_failures=self._handler_failures.copy(),
        )
