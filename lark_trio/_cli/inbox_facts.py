"""What ``lark-trio inbox`` tells, as JSON and as text. None of it is a value or a user's words."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone

import msgspec

from .._base.json import Object
from .._engine.questions import WAIT, Asked
from .._journal.records import Record
from .._store.operating import CANCELLED, PURGED, TAKEN, UNKNOWN, StoredEvent, StoredValue
from .._wire.envelope import CARD_ACTION, MESSAGE

_AWAITED = {MESSAGE: "message", CARD_ACTION: "click", "": "time"}
_OUTCOMES = {
    "handled": "handled by {handler}",
    "unhandled": "no handler took it",
    "taken": "taken by the run of {taken_by}, as an answer or in a batch",
    "done": "done, and the inbox knows no more",
    "purged": "dead, and then purged",
    "pending": "pending: it is queued, running or about to be retried",
    "waiting": "waiting",
    "dead": "dead: see `lark-trio inbox show` and `retry`",
}


def when(seconds: float) -> str | None:
    if seconds == math.inf:
        return None
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")


def of_event(event: StoredEvent) -> Object:
    outcome, log_id = _outcome(event), re.search(r"\[log id ([^]]+)]", event.error)
    went_well = outcome in ("handled", "waiting") or event.error.endswith(CANCELLED)
    return {
        "key": event.key,
        "app": event.app,
        "type": event.type,
        "chat": event.chat,
        "user": event.user,
        "came": when(event.came),
        "changed": when(event.changed),
        "outcome": outcome,
        "handler": "" if outcome in ("taken", "done") else event.handler,
        "taken_by": event.handler.removeprefix(TAKEN) if outcome == "taken" else "",
        "attempts": event.failures + max(event.starts, int(went_well)),
        "failures": event.failures,
        "error": event.error.removeprefix(PURGED),
        "log_id": log_id[1] if log_id else "",
        "waits": list(waits_of(event)),
    }


def waits_of(event: StoredEvent) -> Iterator[Object]:
    records = map(Record.decode, event.waits.values())
    for asked in (Asked.of(record) for record in records if record.subject == WAIT):
        yield {
            "for": _AWAITED[asked.wanted.type],
            "question": asked.words,
            "by": list(asked.wanted.users),
            "at": list(asked.wanted.places),
            "since": when(asked.opened),
            "until": when(asked.deadline),
        }


def of_timer(timer: StoredValue) -> Object:
    tenant, name, key, chat, user, *_ = *_parts(timer), "", ""
    about = {"name": name, "key": key, "app": timer.app, "tenant": tenant}
    return about | {"chat": chat, "user": user, "due": when(timer.due)}


def of_state(value: StoredValue) -> Object:
    tenant, *owner, key = _parts(value)
    about = {"key": key, "app": value.app, "tenant": tenant, "chat": "", "user": ""}
    match owner:
        case ["conversation", name]:
            about |= {"map": f"conversation {name}"}
        case ["followed"]:  # the conversations that the bot follows
            about |= {"map": "followed"}
        case _:
            about |= {"map": ("app", "chat", "user")[len(owner)]}
            about |= dict(zip(("chat", "user"), owner, strict=False))
    return about | {"bytes": value.size, "expires": when(value.expires)}


def ahead_of(event: StoredEvent, pending: Sequence[StoredEvent]) -> list[str]:
    """The keys of its chat's earlier events that are pending too, oldest first."""
    if event.state != "pending" or not event.chat:
        return []
    same = (other for other in pending if (other.app, other.chat) == (event.app, event.chat))
    return [key for seq, key in sorted((e.seq, e.key) for e in same) if seq < event.seq]


def told(facts: Object) -> Iterator[tuple[str, str]]:
    """What `of_event` gives, with what is ``ahead`` of it, as labels and their words."""
    yield "event", f"{facts['key']} ({facts['type']})"
    yield from ((name, facts[name]) for name in ("app", "chat", "user", "came") if facts[name])
    yield "outcome", _OUTCOMES[facts["outcome"]].format(**facts)
    if facts["handler"] and facts["outcome"] != "handled":
        yield "handler", facts["handler"]
    if ahead := facts["ahead"]:
        yield "behind", f"{len(ahead)} pending event(s) of its chat, and first {ahead[0]}"
    for wait in facts["waits"]:
        whose = f" by {' or '.join(wait['by']) or 'anyone'}, after {wait['question']!r},"
        what = "in a sleep," if wait["for"] == "time" else f"for a {wait['for']}{whose}"
        yield "waits", f"{what} until {wait['until']}"
    if facts["attempts"]:
        yield "attempts", f"{facts['attempts']}, of which {facts['failures']} failed"
    if facts["error"]:
        yield "error", facts["error"]
    yield "changed", facts["changed"]


def _outcome(event: StoredEvent) -> str:
    if event.state != "done":
        return event.state
    if event.error.startswith(PURGED):
        return "purged"
    if event.handler.startswith(TAKEN):
        return "taken"
    return {"": "unhandled", UNKNOWN: "done"}.get(event.handler, "handled")


def _parts(value: StoredValue) -> list[str]:
    return msgspec.json.decode(value.name.partition("/")[2], type=list[str])
