"""Taking a click to a wait on another replica, and its result back to the ack."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

import msgspec
import trio

from .._base.errors import InboxError
from .._base.source import Reply
from .._base.tasks import open_nursery
from .._inbox.durable import FAILURE_PAUSE, DurableInbox
from .._inbox.peers import Peers
from .job import Job
from .waits import pins_for

#: For each step: the store's list of waits, a replica's picking up a click, and a receipt.
STEP_WAIT = 1.0


class _Click(msgspec.Struct, tag=True):
    visit: str
    origin: str
    payload: bytes
    #: The seconds since it arrived there.
    age: float
    #: Whether it should be kept for a wait that is yet to open.
    lingers: bool


class _Word(msgspec.Struct, tag=True):
    """What became of a click, or in return, that its ack has gone out."""

    visit: str
    taken: bool = True
    ok: bool = True
    result: bytes = b""


@dataclass(eq=False)
class Visit(Reply):
    """The way to answer a click that has reached another replica."""

    arrived: float
    lingers: bool
    _tell: Callable[[bool, bool, bytes], None]
    _receipt: Callable[[], Awaitable[None]]
    #: True while no wait has it. An answer then only means that the click is not for us.
    declines: bool = False
    wants_result: bool = True

    def send(self, ok: bool, result: bytes) -> None:
        self._tell(not self.declines, ok, result)

    async def sent(self) -> None:
        await self._receipt()


@dataclass(eq=False)
class Relay:
    """If the store fails on the way, a click may reach nobody. It never reaches a wait twice."""

    nursery: trio.Nursery
    inbox: DurableInbox
    peers: Peers
    ack_deadline: float

    def __post_init__(self) -> None:
        self._expected: dict[str, trio.MemorySendChannel[_Word]] = {}
        self._unsent = 0
        self._all_sent = trio.lowlevel.ParkingLot()

    # Where the click has arrived

    async def hand_over(self, click: Job) -> bool:
        """Offer it to each replica with a wait that it may fit. True if one has taken it."""
        waiting, _ = await self._find(click)
        for replica in waiting:
            if await self._offer(click, replica, lingers=False) is not False:
                return True
        return False

    async def pass_around(self, click: Job) -> bool:
        """No handler wants it, but any replica may be about to wait for it."""
        _, others = await self._find(click)

        async def offer(replica: str) -> None:
            if await self._offer(click, replica, lingers=True):
                offers.cancel_scope.cancel()

        async with open_nursery() as offers:
            for replica in others:
                offers.start_soon(offer, replica)
        return offers.cancel_scope.cancel_called

    async def _find(self, click: Job) -> tuple[list[str], list[str]]:
        if not self.inbox.is_down:
            with trio.move_on_after(STEP_WAIT), suppress(InboxError):
                return await self.peers.find(pins_for(click.envelope))
        return [], []

    async def _offer(self, click: Job, replica: str, lingers: bool) -> bool | None:
        """Whether a wait there has taken it. None if there is no telling."""
        age, word = trio.current_time() - click.arrived, None
        note = _Click(uuid.uuid4().hex, self.peers.me, click.envelope.raw, age, lingers)
        with self._expecting(note.visit) as words, trio.move_on_after(self.ack_deadline):
            with suppress(InboxError):
                note_id = await self.peers.post(replica, msgspec.msgpack.encode(note))
                with trio.move_on_after(STEP_WAIT):
                    word = await words.receive()
                if word is None and await self.peers.take(replica, note_id):
                    return False  # that replica is dead or stuck, and will never see it
            word = word or await words.receive()
        if word is None or not word.taken:
            return None if word is None else False
        owed = click.acks.owed()
        click.acks.accept(word.result) if word.ok else click.acks.refuse()
        for ack in owed:
            await ack.reply.sent()
        self._tell(replica, note.visit)
        return True

    # Where the wait is

    async def listen(self, receive: Callable[[bytes, Visit], None]) -> NoReturn:
        while True:
            try:
                notes = await self.peers.listen()
            except InboxError:  # the exchanges will log it
                await trio.sleep(FAILURE_PAUSE)
                continue
            for note in notes:
                if not note.body:
                    self.inbox.want_exchange()
                    continue
                with suppress(msgspec.DecodeError, KeyError, trio.WouldBlock):
                    said = _decode(note.body)
                    if isinstance(said, _Click):
                        self.nursery.start_soon(self._pick_up, note.id, said, receive)
                    else:
                        self._expected[said.visit].send_nowait(said)

    async def wait_until_answered(self) -> None:
        while self._unsent:
            await self._all_sent.park()

    async def _pick_up(
        self, note_id: str, click: _Click, receive: Callable[[bytes, Visit], None]
    ) -> None:
        arrived = trio.current_time() - click.age
        with suppress(InboxError):
            if await self.peers.take(self.peers.me, note_id):
                tell = functools.partial(self._tell, click.origin, click.visit)
                receipt = functools.partial(self._wait_for_receipt, click.visit)
                receive(click.payload, Visit(arrived, click.lingers, tell, receipt))

    async def _wait_for_receipt(self, visit: str) -> None:
        with self._expecting(visit) as words, trio.move_on_after(STEP_WAIT):
            await words.receive()

    # Both

    def _tell(
        self, replica: str, visit: str, taken: bool = True, ok: bool = True, result: bytes = b""
    ) -> None:
        self._unsent += 1
        self.nursery.start_soon(self._post, replica, _Word(visit, taken, ok, result))

    async def _post(self, replica: str, word: _Word) -> None:
        with trio.move_on_after(self.ack_deadline), suppress(InboxError):
            await self.peers.post(replica, msgspec.msgpack.encode(word))
        self._unsent -= 1
        self._all_sent.unpark_all()

    @contextmanager
    def _expecting(self, visit: str) -> Iterator[trio.MemoryReceiveChannel[_Word]]:
        self._expected[visit], words = trio.open_memory_channel[_Word](1)
        try:
            yield words
        finally:
            self._expected.pop(visit, None)


def _decode(body: bytes) -> _Click | _Word:
    said: _Click | _Word = msgspec.msgpack.decode(body, type=_Click | _Word)
    return said
