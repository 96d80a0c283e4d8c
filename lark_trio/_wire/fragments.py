"""Bounded reassembly of fragmented events."""

from __future__ import annotations

from dataclasses import dataclass, field

from .frames import BadFrame

MAX_INCOMPLETE = 1024
#: Charged for each fragment held, so that empty ones are bounded too.
_OVERHEAD = 128


class TooLarge(BadFrame):
    """An event past the size limit."""


@dataclass(slots=True)
class _Partial:
    count: int
    touched: float = 0
    size: int = 0
    parts: dict[int, bytes] = field(default_factory=dict)
    refused: bool = False


def _number(headers: dict[str, str], name: str) -> int:
    text = headers.get(name, "")
    if len(text) > 12 or not (text.isascii() and text.isdigit()):
        raise BadFrame(f"its {name} header is not a number from 0 up")
    return int(text)


class Reassembler:
    """Joins fragments. What it holds grows with what arrived, never with what a header claims."""

    def __init__(self, max_bytes: int, max_fragments: int, timeout: float) -> None:
        self._max_bytes = max_bytes
        self._max_fragments = max_fragments
        self._max_held = 2 * (max_bytes + max_fragments * _OVERHEAD)
        self._timeout = timeout
        self._partials: dict[str, _Partial] = {}  # least recently touched first
        self._held = 0
        self._evicted = 0

    def add(self, headers: dict[str, str], payload: bytes, now: float) -> bytes | None:
        """The whole payload if this frame completes it."""
        if headers.get("sum", "1") in ("1", "0", ""):
            self._check_size(len(payload))
            return payload
        count, index = _number(headers, "sum"), _number(headers, "seq")
        name = headers.get("message_id", "")
        if count > self._max_fragments:
            raise BadFrame(f"it claims {count} fragments, over Limits.fragments")
        if index >= count:
            raise BadFrame(f"it claims to be fragment {index} of {count}")
        if not 0 < len(name) <= 256:
            raise BadFrame("it is a fragment with no usable message_id")
        partial = self._partials.get(name) or _Partial(count)
        if partial.count != count:
            raise BadFrame(f"it claims {count} fragments where earlier ones said {partial.count}")
        if partial.refused or index in partial.parts:
            return None

        self._forget(name)
        partial.touched = now
        partial.size += len(payload)
        partial.parts[index] = payload
        try:
            self._check_size(partial.size)
        except TooLarge:
            self._keep(name, _Partial(count, now, refused=True))  # swallows its other fragments
            raise
        if len(partial.parts) == count:
            return b"".join([partial.parts[i] for i in range(count)])
        self._keep(name, partial)
        return None

    def next_expiry(self) -> float | None:
        oldest = next(iter(self._partials.values()), None)
        return None if oldest is None else oldest.touched + self._timeout

    def expire(self, now: float) -> int:
        """Forget what is overdue. Returns how many were given up since the last call."""
        lost, self._evicted = self._evicted, 0
        while (due := self.next_expiry()) is not None and due <= now:
            self._forget(next(iter(self._partials)))
            lost += 1
        return lost

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLarge(f"its event is over Limits.message_bytes ({self._max_bytes})")

    def _keep(self, name: str, partial: _Partial) -> None:
        self._partials[name] = partial
        self._held += partial.size + len(partial.parts) * _OVERHEAD
        while self._held > self._max_held or len(self._partials) > MAX_INCOMPLETE:
            self._forget(next(iter(self._partials)))
            self._evicted += 1

    def _forget(self, name: str) -> None:
        if partial := self._partials.pop(name, None):
            self._held -= partial.size + len(partial.parts) * _OVERHEAD
