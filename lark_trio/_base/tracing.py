"""OpenTelemetry spans, for a program that has set a tracer provider.

Such a program has imported OpenTelemetry, so no other pays for more than a look at `sys.modules`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from .errors import ApiError, describe
from .version import __version__

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

#: The name of a span's W3C context, wherever that is stored.
PARENT = "traceparent"

Attributes = Mapping[str, str | int | None]


def tracer() -> Tracer | None:
    get_provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    return None if get_provider is None else _tracer_of(get_provider())


@functools.lru_cache(maxsize=1)
def _tracer_of(provider: TracerProvider) -> Tracer | None:
    from opentelemetry.trace import NoOpTracerProvider, ProxyTracerProvider

    if isinstance(provider, NoOpTracerProvider | ProxyTracerProvider):
        return None
    return provider.get_tracer("lark_trio", __version__)


def current_parent() -> str:
    """The current span, in the form that `span` links to. Empty if there is none."""
    if tracer() is None:
        return ""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get(PARENT, "")


@contextmanager
def span(
    using: Tracer, kind: Literal["CONSUMER", "CLIENT"], name: str, about: Attributes, *linked: str
) -> Iterator[Span]:
    """The current span, inside the block. A consumer's begins a trace of its own."""
    from opentelemetry.context import Context
    from opentelemetry.trace import Link, SpanKind, get_current_span
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    read = TraceContextTextMapPropagator().extract
    earlier = [get_current_span(read({PARENT: parent})).get_span_context() for parent in linked]
    with using.start_as_current_span(
        name,
        Context() if kind == "CONSUMER" else None,
        SpanKind[kind],
        {name: value for name, value in about.items() if value},
        [Link(context) for context in earlier if context.is_valid],
        record_exception=False,
        set_status_on_exception=False,
    ) as opened:
        try:
            yield opened
        except Exception as error:
            note_failure(opened, error)
            raise


def note_failure(failed: Span, error: BaseException) -> None:
    from opentelemetry.trace import StatusCode

    failed.set_status(StatusCode.ERROR, describe(error))
    failed.set_attribute("error.type", type(error).__name__)
    if isinstance(error, ApiError):
        known = {"lark.code": error.code, "lark.log_id": error.log_id}
        failed.set_attributes({name: value for name, value in known.items() if value})
