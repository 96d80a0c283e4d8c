"""How a call takes part in the journal of the run that makes it.

On the user's loop, `here` tells where the call stands. On Trio, `Here.effect` gives its record, or
takes one. Outside a run both work alike, on a journal that nobody keeps.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import msgspec

from .._base.errors import is_marked_final
from .._base.json import dump
from .records import Journal, Mark, Record
from .replay import INSIDE, Owner, Replay, Said

T = TypeVar("T")

#: The run that the code belongs to, and the prefix of its records' names.
_current = ContextVar[tuple[Replay, str]]("lark_trio run")
#: The last thing that this task has said in each of a few chats, newest first.
_last_said = ContextVar[tuple[Replay, tuple[Said, ...]]]("lark_trio last said")
_NO_RUN = Owner()
_CHATS = 8
_HASH = hashlib.blake2b(digest_size=16)


def digest(*parts: str | bytes) -> str:
    """Each part ends with a byte that no text has, so texts cannot run into each other."""
    hashed = _HASH.copy()
    for part in parts:
        hashed.update(part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part)
        hashed.update(b"\xff")
    return hashed.hexdigest()


def current_owner() -> Owner:
    found = _current.get(None)
    return _NO_RUN if found is None or found[0].has_ended else found[0].owner


def here() -> Here:
    """From user code, as only its own thread knows which exception it is handling."""
    found = _current.get(None)
    if found is None or found[0].has_ended:
        return Here(Replay(Journal(), _NO_RUN), "", None)
    replay, prefix = found
    error = sys.exc_info()[1]
    if error is not None and (error is replay.outer or is_marked_final(error)):
        error = None  # a wait's timeout comes again in each run, and needs no undoing
    return Here(replay, prefix, error)


async def journaled(replay: Replay, fn: Callable[..., Awaitable[T]], *args: object) -> T:
    """From user code: the calls that `fn` makes belong to this run."""
    replay.outer, token = sys.exc_info()[1], _current.set((replay, ""))
    try:
        return await fn(*args)
    except BaseException as error:
        replay.came_out = error
        raise
    finally:
        _current.reset(token)


class Here(msgspec.Struct, frozen=True):
    replay: Replay
    prefix: str
    #: The exception that the caller is handling.
    unwinding: BaseException | None

    def inside(self, name: str) -> Here:
        return Here(self.replay, f"{self.prefix}{name}{INSIDE}", self.unwinding)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """From user code: the calls of the block stand here."""
        token = _current.set((self.replay, self.prefix))
        try:
            yield
        finally:
            _current.reset(token)

    def effect(self, call: str, subject: str = "") -> Effect:
        """On Trio. `call` says what it is, and is the same in each run that makes it."""
        return Effect(self, call, subject)

    async def once(
        self, call: str, make: Callable[[], Awaitable[Any]], subject: str = "", sets: bool = False
    ) -> Any:
        """On Trio: an effect that is safe to repeat if it is cut off, and its result through JSON.

        If it `sets` its subject, what earlier runs did to that after this point is done again.
        """
        with self.effect(call, subject) as effect:
            if effect.result is None:
                effect.record(dump(await make()).encode(), sets=sets)
                self.replay.owner.save()
        return effect.json()

    def note_said(self, said: Said) -> None:
        """From user code."""
        self.replay.said.append((self.prefix, said))
        others = [other for other in self.last_said() if other.chat_id != said.chat_id]
        _last_said.set((self.replay, (said, *others[: _CHATS - 1])))

    def last_said(self) -> tuple[Said, ...]:
        """From user code. Other tasks' words do not count, as their order differs between runs."""
        found = _last_said.get(None)
        return found[1] if found and found[0] is self.replay else ()


class Effect:
    """One call. While its block runs the run is busy, and a failure there leaves no trace."""

    def __init__(self, at: Here, call: str, subject: str) -> None:
        self._at, self._replay = at, at.replay
        self._replay.check()
        self._call = at.prefix + call
        self._count = self._replay.count(self._call)
        self.name = f"{self._call}#{self._count}"
        self.subject = subject
        #: Its record, from an earlier run or from this one.
        self.found = self._replay.reach(self.name)

    def __enter__(self) -> Effect:
        if self.found is None:
            self._replay.check_room()
        self._replay.busy.add(self.name + INSIDE)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._replay.busy.discard(self.name + INSIDE)
        if self.found is None:
            self._replay.uncount(self._call, self._count)

    @property
    def is_repeated(self) -> bool:
        """Whether this run has made the same call before."""
        return self._count > 0

    @property
    def result(self) -> bytes | None:
        return self.found.result if self.found else None

    def json(self) -> Any:
        assert self.found is not None
        return msgspec.json.decode(self.found.result)

    @property
    def inner(self) -> Here:
        """Where the calls inside this one stand."""
        return Here(self._replay, self.name + INSIDE, self._at.unwinding)

    @property
    def seed(self) -> str:
        """The same for this call in each run, until a clean-up has undone it."""
        replay = self._replay
        return digest(f"{replay.journal.times_undone(self.name)} {replay.owner.key}\0{self.name}")

    def seeds(self, count: int) -> list[str]:
        """For a call that is so many requests."""
        seed = self.seed
        return [seed] if count == 1 else [f"{seed}-{index}" for index in range(count)]

    def ride(self, result: bytes) -> None:
        """Record a read."""
        self._replay.ride(self.name, self.subject, result)
        self.found = Record(0, "rides", self.subject, result)

    def record(self, result: bytes, *, sets: bool = False, is_opaque: bool = False) -> None:
        """It is for the caller to have it saved. Nobody knows what an opaque effect would undo."""
        self.keep(self.draft(result, sets, is_opaque))

    def revise(self, result: bytes, mark: Mark = "") -> None:
        """Record how far a wait or a stream has come. Neither is ever a clean-up."""
        self.keep({self.name: self._replay.journal.draft(mark, self.subject, result)})

    def draft(
        self, result: bytes, sets: bool = False, is_opaque: bool = False
    ) -> dict[str, Record | None]:
        """Its record, and those that it voids."""
        mark: Mark = "" if self._at.unwinding is None else "clean-up"
        record = self._replay.journal.draft(
            "opaque clean-up" if mark and is_opaque else mark, self.subject, result
        )
        outdated = dict.fromkeys(self._replay.unreached_of(self.subject)) if sets else {}
        return {**outdated, self.name: record}

    def keep(self, records: dict[str, Record | None], is_saved: bool = False) -> None:
        for name, record in records.items():
            self._replay.put(name, record, is_saved)
        self.found = own = records[self.name]
        if own is not None and own.is_effect:
            self._replay.note_effect(self.name, own, self._at.unwinding if own.mark else None)
