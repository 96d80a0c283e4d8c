"""Liveness, readiness and Prometheus metrics, served from the bots' own Trio loop."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence

import trio
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from .._base.errors import ConfigError
from .._base.stats import Histogram
from .._base.status import State, Status
from .._client.client import BaseClient
from .._net.server import Reply, Request, serve_connection

log = logging.getLogger("lark_trio")

MAX_CONNECTIONS = 256
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def _add(family: HistogramMetricFamily, labels: list[str], times: Histogram) -> None:
    buckets = [(str(bound), float(count)) for bound, count in times.buckets.items()]
    family.add_metric(labels, [*buckets, ("+Inf", times.count)], times.total)


def _condition(status: Status) -> str:
    return f"{status.state}, credentials refused" if status.credentials_error else str(status.state)


class _Bots(Collector):
    def __init__(self, clients: Sequence[BaseClient]) -> None:
        self._clients = clients

    def collect(self) -> Iterator[Metric]:
        app = ["app"]
        events = CounterMetricFamily("lark_events", "Events.", labels=[*app, "type", "outcome"])
        reconnects = CounterMetricFamily("lark_reconnects", "Links after the first.", labels=app)
        acks = HistogramMetricFamily("lark_ack_latency_seconds", "Arrival to ack.", labels=app)
        runs = HistogramMetricFamily("lark_handler_seconds", "A handler's run.", labels=app)
        queued = GaugeMetricFamily("lark_queue_depth", "Accepted, not running.", labels=app)
        running = GaugeMetricFamily("lark_handlers_running", "Handlers running.", labels=app)
        connected = GaugeMetricFamily("lark_connected", "1 while connected.", labels=app)
        refused = GaugeMetricFamily("lark_credentials_refused", "1 while they are.", labels=app)
        for client in self._clients:
            stats, label = client.stats, [client.app_id]
            for (kind, outcome), count in stats.events.items():
                events.add_metric([*label, kind, outcome], count)
            _add(acks, label, stats.ack_latency)
            _add(runs, label, stats.handler_time)
            reconnects.add_metric(label, stats.reconnects)
            queued.add_metric(label, stats.queued)
            running.add_metric(label, stats.running)
            connected.add_metric(label, client.status.state is State.CONNECTED)
            refused.add_metric(label, client.status.credentials_error is not None)
        yield from (events, reconnects, acks, runs, queued, running, connected, refused)
        yield from self._api()

    def _api(self) -> Iterator[Metric]:
        by = ["app", "endpoint"]
        calls = CounterMetricFamily("lark_api_calls", "API calls.", labels=[*by, "outcome"])
        latency = HistogramMetricFamily("lark_api_latency_seconds", "A whole call.", labels=by)
        limited = CounterMetricFamily("lark_api_rate_limited_seconds", "Waited.", labels=by)
        for client in self._clients:
            stats = client.stats
            for (endpoint, outcome), count in stats.api_calls.items():
                calls.add_metric([client.app_id, endpoint, outcome], count)
            for endpoint, times in stats.api_latency.items():
                _add(latency, [client.app_id, endpoint], times)
            for endpoint, seconds in stats.api_rate_limited.items():
                limited.add_metric([client.app_id, endpoint], seconds)
        yield from (calls, latency, limited)


async def serve_health(
    address: str, clients: Sequence[BaseClient], task_status: trio.TaskStatus[None]
) -> None:
    host, _, port = address.strip().removeprefix("http://").rstrip("/").rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ConfigError(f"--health takes HOST:PORT, such as 127.0.0.1:9100, not {address!r}")
    registry = CollectorRegistry()
    registry.register(_Bots(clients))
    ProcessCollector(registry=registry)
    visitors: list[trio.CancelScope] = []  # oldest first
    collecting = trio.CapacityLimiter(1)  # not shared with handlers' threads

    async def respond(request: Request) -> Reply:
        states = [(client.app_id, _condition(client.status)) for client in clients]
        listing = "".join(f"{app} {state}\n" for app, state in states).encode()
        if request.path in ("/livez", "/healthz"):
            return Reply(200, listing, _TEXT)
        if request.path == "/readyz":
            ready = all(state in (State.CONNECTED, State.STANDBY) for _, state in states)
            return Reply(200 if ready else 503, listing, _TEXT)
        if request.path == "/metrics":
            metrics = await trio.to_thread.run_sync(generate_latest, registry, limiter=collecting)
            return Reply(200, metrics, _TEXT)
        return Reply(404, b"try /livez, /readyz or /metrics\n", _TEXT)

    async def handle(stream: trio.SocketStream) -> None:
        """Nothing that a visitor does, or leaves undone, reaches the bots or the next probe."""
        if len(visitors) == MAX_CONNECTIONS:
            visitors.pop(0).cancel()
        with trio.CancelScope() as visit:
            visitors.append(visit)
            try:
                await serve_connection(stream, respond, max_body=1024, timeout=10)
            except Exception:
                log.exception("a request to the health port failed")
            finally:
                if visit in visitors:
                    visitors.remove(visit)

    try:
        listeners = await trio.open_tcp_listeners(int(port), host=host.strip("[]") or "127.0.0.1")
    except OSError as error:
        raise ConfigError(f"cannot listen on {address} ({error}): change --health") from None
    log.info("health and metrics on port %d", listeners[0].socket.getsockname()[1])
    task_status.started()
    await trio.serve_listeners(handle, listeners)
