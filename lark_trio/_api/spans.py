"""One request of an API call as a span, by OpenTelemetry's conventions for HTTP clients."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .._base import tracing
from .endpoints import Endpoint

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


@contextmanager
def request_span(
    tracer: Tracer, url: str, endpoint: Endpoint, resent: int
) -> Iterator[Callable[[int], None]]:
    """It gives a function for the answer's status. No query, header or body is recorded."""
    method, _, template = endpoint.label.partition(" ")
    where = urlsplit(url)
    # A login has no template, as its path holds no id.
    method, template = (method, f"/open-apis{template}") if template else ("POST", where.path)
    about: tracing.Attributes = {
        "http.request.method": method,
        "http.request.resend_count": resent,
        "server.address": where.hostname,
        "server.port": where.port or (443 if where.scheme == "https" else 80),
        "url.full": url.partition("?")[0],
        "url.template": template,
    }
    with tracing.span(tracer, "CLIENT", f"{method} {template}", about) as span:
        yield lambda status: span.set_attribute("http.response.status_code", status)
