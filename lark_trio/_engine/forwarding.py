"""A callback runs where its chat or its wait is. Its result goes back to the ack by a note."""

from __future__ import annotations

from contextlib import suppress

import trio

from .._store.contract import Note
from .._store.inbox import Inbox
from .acks import Acks, Ledger

#: For word that the other replica has sent the ack.
RECEIPT_WAIT = 1.0


class Forwarding:
    def __init__(
        self, inbox: Inbox, ledger: Ledger, nursery: trio.Nursery, deadline: float
    ) -> None:
        self._inbox = inbox
        self._ledger = ledger
        self._nursery = nursery
        self._deadline = deadline
        #: By key: our acks that wait for another replica's result, and our results that wait for
        #: word of their acks.
        self._owed: dict[str, tuple[Acks, trio.MemorySendChannel[Note]]] = {}
        self._receipts: dict[str, trio.MemorySendChannel[Note]] = {}
        self._all_answered = trio.lowlevel.ParkingLot()
        #: The keys of callbacks that other replicas have just stored for us. `Supply` takes them.
        self.incoming: list[str] = []

    def await_result(self, key: str, acks: Acks) -> None:
        """Of a callback that we have stored for another replica."""
        writer, results = trio.open_memory_channel[Note](1)
        self._owed[key] = acks, writer
        self._nursery.start_soon(self._pass_back, key, acks, results)

    def acks_for(self, key: str, origin: str) -> Acks:
        """Of a callback that `origin` has stored for us."""
        acks = Acks(self._ledger)
        acks.add(self._ledger.owe(_Forward(self, key, origin)))
        return acks

    def read(self, note: Note) -> None:
        with suppress(trio.WouldBlock):
            match note.word:
                case "forwarded":
                    self.incoming.append(note.key)
                case "accept" | "refuse" if note.key in self._owed:
                    self._owed[note.key][1].send_nowait(note)
                case "accept" | "refuse":
                    self._inbox.post(Note(note.replica, note.key, "late"))
                case "sent" | "late" if note.key in self._receipts:
                    self._receipts[note.key].send_nowait(note)

    def accept_all(self) -> None:
        """They are stored, and will run."""
        for acks, _ in self._owed.values():
            acks.accept()

    async def wait_until_answered(self) -> None:
        while self._owed:
            await self._all_answered.park()

    async def _pass_back(
        self, key: str, acks: Acks, results: trio.MemoryReceiveChannel[Note]
    ) -> None:
        try:
            with trio.move_on_after(self._deadline):
                note = await results.receive()
                is_sent = await acks.send(note.result) if note.word == "accept" else acks.refuse()
                self._inbox.post(Note(note.replica, key, "sent" if is_sent else "late"))
        finally:
            acks.accept()
            del self._owed[key]
            self._all_answered.unpark_all()


class _Forward:
    """The `Reply` to a callback that another replica got."""

    wants_result = True

    def __init__(self, forwarding: Forwarding, key: str, origin: str) -> None:
        self.arrived = trio.current_time()
        self._forwarding = forwarding
        self._key = key
        self._origin = origin

    def send(self, ok: bool, result: bytes) -> None:
        note = Note(self._origin, self._key, "accept" if ok else "refuse", result)
        self._forwarding._inbox.post(note)

    async def sent(self) -> bool:
        receipts = self._forwarding._receipts
        receipts[self._key], receipt = trio.open_memory_channel[Note](1)
        try:
            with trio.move_on_after(RECEIPT_WAIT):
                return (await receipt.receive()).word == "sent"
            return False
        finally:
            del receipts[self._key]
