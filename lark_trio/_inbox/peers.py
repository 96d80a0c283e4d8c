"""What replicas tell each other, besides the events that they store."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple, Protocol


class Note(NamedTuple):
    id: str
    #: Empty if it only says that the store has news.
    body: bytes


class Peers(Protocol):
    """The replicas of one app. A note is lost unless it is read within a few seconds."""

    #: This replica's name.
    me: str
    pins: Pins

    async def find(self, pins: list[str]) -> tuple[list[str], list[str]]:
        """The other replicas that have one of these pins, best match first, and all the others."""

    async def post(self, replica: str, body: bytes) -> str:
        """Leave a note, and return its id."""

    async def take(self, replica: str, note_id: str) -> bool:
        """Remove a note. Of its reader and its writer, only one gets true."""

    async def listen(self) -> list[Note]:
        """The next notes for this replica. After a while, none."""


def wait_pin(kind: str, place: str, actor: str) -> str:
    """Of a wait for a "message" or a "click", in a chat or on a card. No `actor` means anyone."""
    return f"{kind} {place} {actor}"


def chat_pin(chat: str) -> str:
    """Of a handler that may be about to wait in this chat."""
    return f"chat {chat}"


class Pins:
    """What this replica waits for, and how that differs from what the store has been told."""

    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._changed: set[str] = set()
        self._from_scratch = True

    def add(self, pin: str) -> None:
        self._held[pin] += 1
        self._changed.add(pin)

    def remove(self, pin: str) -> None:
        if left := self._held.pop(pin) - 1:
            self._held[pin] = left
        elif not self._from_scratch:
            self._changed.add(pin)
        else:
            self._changed.discard(pin)

    def take_changes(self) -> tuple[bool, list[str], list[str]]:
        """Whether to clear all first, then what to add and to remove."""
        clear, changed = self._from_scratch, self._held if self._from_scratch else self._changed
        self._from_scratch, self._changed = False, set()
        added = [pin for pin in changed if pin in self._held]
        return clear, added, [pin for pin in changed if pin not in self._held]

    def start_over(self) -> None:
        """Nobody knows what the store has been told."""
        self._from_scratch = True
