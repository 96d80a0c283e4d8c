"""Reads and writes of values, as a journal records them. All of this is on Trio."""

from __future__ import annotations

from .._base.errors import DoNotRetry
from .._base.values import Append, Change, Last, Names, Receipt, Special, Values
from .effects import Effect, Here, digest


async def get(at: Here, values: Values, name: str) -> bytes | None:
    """It is replayed, or the next run could take another branch because of its own write."""
    with at.effect(f"get {(subject := digest(name))}", subject) as effect:
        if effect.found is None:
            effect.ride(await values.get(name) or b"")
    at.replay.reads[name] = effect.result or None, at.replay.waits_ended
    return effect.result or None


async def ask(at: Here, values: Values, call: Names | Last) -> list[bytes]:
    """Any other read whose answer has no empty item and no line break, as in compact JSON."""
    with at.effect(f"read {digest(repr(call))}", digest(call[0])) as effect:
        if effect.found is None:
            effect.ride(b"\n".join(await values.call(call)))
    return (effect.result or b"").splitlines()


async def put(at: Here, values: Values, change: Change, key: str) -> None:
    """After a wait, the run's picture of the value is old, and others' work must not be lost."""
    seen, waits_ended = at.replay.reads.get(change.name, (None, at.replay.waits_ended))
    if waits_ended < at.replay.waits_ended:
        change = change._replace(only_if=seen)
    with at.effect(
        f"set {digest(change.name, change.value or b'')}", digest(change.name)
    ) as effect:
        if effect.found is None and not change.applies_to(await write(at, effect, values, change)):
            raise DoNotRetry(
                f"the state {key!r} was read before a wait, and has been changed since, so `set` "
                "would lose that change: use `update`, or `get` it again after the wait"
            )
    at.replay.reads.pop(change.name, None)


async def delete(at: Here, values: Values, name: str) -> bool:
    with at.effect(f"delete {(subject := digest(name))}", subject) as effect:
        change = Change(name, None, only_if=Special.SOME)
        if effect.found is None and await write(at, effect, values, change, b"true") is None:
            effect.ride(b"false")
    at.replay.reads.pop(name, None)
    return bool(effect.json())


async def write(
    at: Here,
    effect: Effect,
    values: Values,
    call: Change | Append,
    result: bytes = b"",
    sets: bool = True,
) -> bytes | None:
    """A write and its record, in one transaction. Returns the value before."""
    replay, records = at.replay, effect.draft(result, sets)
    # Another client's store cannot take the record, and an ended run has no more use for one.
    is_together = replay.owner.values is values and not replay.has_ended
    if is_together:
        encoded = {name: record.encode() if record else None for name, record in records.items()}
        call = call._replace(receipt=Receipt(replay.owner.key, encoded))
        if replay.journal.has_unsaved:
            replay.owner.save()
    try:
        before = next(iter(await values.call(call)), None)
    except BaseException:
        replay.journal.is_stale |= is_together
        raise
    if isinstance(call, Append) or call.applies_to(before):
        effect.keep(records, is_saved=is_together)
        if not is_together:
            replay.owner.save()
    return before
