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
    tracer: Tracer, domain: str, what: str, endpoint: Endpoint, resent: int
) -> Iterator[Callable[[int], None]]:
    """It gives a function for the answer's status. No query, header or body is recorded."""
    method, _, template = endpoint.label.partition(" ")
    if template:
        url, template = urlsplit(domain), f"/open-apis{template}"
        about: tracing.Attributes = {
            "http.request.method": method,
            "server.address": url.hostname,
            "server.port": url.port or (443 if url.scheme == "https" else 80),
            "url.full": f"{domain}/open-apis{what.partition(' ')[2]}",
            "url.template": template,
        }
    else:  # a login, which may go to another host
        method, about = "POST", {"http.request.method": "POST", "lark.endpoint": endpoint.label}
    about = {**about, "http.request.resend_count": resent}
    with tracing.span(tracer, "CLIENT", f"{method} {template}".strip(), about) as span:
        yield lambda status: span.set_attribute("http.response.status_code", status)
