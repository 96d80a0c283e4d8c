"""Clients' counters and their inboxes' counts, as Prometheus reads them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from .._base.stats import Histogram
from .._base.status import State
from .equipment import Equipment

#: By client, what `Values.tally` gave. It is empty if the inbox did not answer.
Tallies = Mapping[Equipment, Mapping[str, tuple[int, float]]]


def render(tallies: Tallies) -> bytes:
    """It reads the process's files, so it blocks."""
    registry = CollectorRegistry()
    registry.register(_Bots(tallies))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def _add(family: HistogramMetricFamily, labels: list[str], times: Histogram) -> None:
    buckets = [(str(bound), float(count)) for bound, count in times.buckets.items()]
    family.add_metric(labels, [*buckets, ("+Inf", times.count)], times.total)


class _Bots(Collector):
    def __init__(self, tallies: Tallies) -> None:
        self._tallies = tallies
        self._stats = [(bot.settings.app_id, bot.counters.snapshot()) for bot in tallies]

    def collect(self) -> Iterator[Metric]:
        for some in (self._links, self._events, self._handlers, self._inboxes, self._api):
            yield from some()

    def _links(self) -> Iterator[Metric]:
        by = ["app"]
        reconnects = CounterMetricFamily("lark_reconnects", "Links after the first.", labels=by)
        connected = GaugeMetricFamily("lark_connected", "1 while connected.", labels=by)
        refused = GaugeMetricFamily("lark_credentials_refused", "1 while they are.", labels=by)
        for bot in self._tallies:
            app = [bot.settings.app_id]
            reconnects.add_metric(app, bot.counters.reconnects)
            connected.add_metric(app, bot.status.state is State.CONNECTED)
            refused.add_metric(app, bot.status.credentials_error is not None)
        yield from (reconnects, connected, refused)

    def _events(self) -> Iterator[Metric]:
        by = ["app"]
        events = CounterMetricFamily("lark_events", "Events.", labels=[*by, "type", "outcome"])
        acks = HistogramMetricFamily("lark_ack_latency_seconds", "Arrival to ack.", labels=by)
        queued = GaugeMetricFamily("lark_queue_depth", "Accepted, not running.", labels=by)
        running = GaugeMetricFamily("lark_handlers_running", "Handlers running.", labels=by)
        for app, stats in self._stats:
            for (kind, outcome), count in stats.events.items():
                events.add_metric([app, kind, outcome], count)
            _add(acks, [app], stats.ack_latency)
            queued.add_metric([app], stats.queued)
            running.add_metric([app], stats.running)
        yield from (events, acks, queued, running)

    def _handlers(self) -> Iterator[Metric]:
        by = ["app", "handler"]
        runs = HistogramMetricFamily("lark_handler_seconds", "A handler's run.", labels=by)
        failures = CounterMetricFamily("lark_handler_failures", "Runs that failed.", labels=by)
        for app, stats in self._stats:
            for handler, times in stats.handler_times.items():
                _add(runs, [app, handler], times)
                failures.add_metric([app, handler], stats.handler_failures[handler])
        yield from (runs, failures)

    def _inboxes(self) -> Iterator[Metric]:
        by = ["app", "state"]
        up = GaugeMetricFamily("lark_inbox_up", "1 if the inbox has answered.", labels=["app"])
        events = GaugeMetricFamily("lark_inbox_events", "Events in the inbox.", labels=by)
        oldest = GaugeMetricFamily("lark_inbox_oldest_seconds", "The oldest one's age.", labels=by)
        for bot, tally in self._tallies.items():
            up.add_metric([app := bot.settings.app_id], bool(tally))
            for state, (count, age) in tally.items():
                events.add_metric([app, state], count)
                oldest.add_metric([app, state], age)
        yield from (up, events, oldest)

    def _api(self) -> Iterator[Metric]:
        by = ["app", "endpoint"]
        calls = CounterMetricFamily("lark_api_calls", "API calls.", labels=[*by, "outcome"])
        latency = HistogramMetricFamily("lark_api_latency_seconds", "A whole call.", labels=by)
        limited = CounterMetricFamily("lark_api_rate_limited_seconds", "Waited.", labels=by)
        for app, stats in self._stats:
            for (endpoint, outcome), count in stats.api_calls.items():
                calls.add_metric([app, endpoint, outcome], count)
            for endpoint, times in stats.api_latency.items():
                _add(latency, [app, endpoint], times)
            for endpoint, seconds in stats.api_rate_limited.items():
                limited.add_metric([app, endpoint], seconds)
        yield from (calls, latency, limited)
