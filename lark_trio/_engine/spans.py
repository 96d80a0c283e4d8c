"""A run as a span, by OpenTelemetry's conventions for messaging."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from .._base import tracing
from .._base.json import as_text
from .run import Run

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

T = TypeVar("T")


async def traced(tracer: Tracer, run: Run, handle: Callable[[], Awaitable[T]], events: int) -> T:
    """It links to its event's first run, and to the span that set its timer.

    `handle` returns what the handler has raised, and `events` is the size of its batch.
    """
    labels, event, replay = run.labels(), run.envelope, run.replay
    about = {
        "messaging.system": "lark",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": event.type,
        "messaging.message.id": labels.event,
        "messaging.message.conversation_id": labels.chat,
        "messaging.batch.message_count": events if events > 1 else None,
        "user.id": labels.user,
        "lark.app": labels.app,
        "lark.attempt": run.attempt,
    }
    linked = [as_text(event.body.get(tracing.PARENT))] if event.is_timer else []
    if first := replay.reach(tracing.PARENT):
        linked.append(first.result.decode())
    with tracing.span(tracer, "CONSUMER", f"process {event.type}", about, *linked) as span:
        if first is None:  # like any record, it is stored only if the run fails, waits or lasts
            parent = tracing.current_parent().encode()
            replay.put(tracing.PARENT, replay.journal.draft("aside", "", parent))
        try:
            result = await handle()
        finally:
            span.set_attribute("lark.handler", run.handler)
        if isinstance(result, BaseException) and not run.is_cut_off:
            tracing.note_failure(span, result)
        return result
