"""From the arguments of a wait to its `Question`, and back from its answer. On the user's loop."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from ..._api import sending
from ..._api.messages import Destination
from ..._base.errors import final
from ..._base.json import dump
from ..._content.excerpt import first_words
from ..._journal.effects import Here, digest, here
from ..._journal.replay import Said
from ..._wire.envelope import CARD_ACTION, MESSAGE, Envelope
from ..state.storable import check_key, check_seconds
from .context import Context, Question, Run, passed
from .wanted import ANY, Wanted

#: For as long as that, the platform lets a card be changed.
LONGEST_WAIT = timedelta(days=14).total_seconds()
#: How far our clock may be ahead of the platform's.
CLOCK_SKEW = 60.0
#: A topic that grows from one of the last so many messages of a dialogue belongs to it.
MAX_ROOTS = 50

Seconds = float | timedelta
Ids = str | Iterable[str] | None


class Asker(NamedTuple):
    """The event that a wait is called on."""

    context: Context
    envelope: Envelope
    #: Where it happened and who did it, if it tells.
    chat_id: str
    user: str

    async def ask(
        self,
        card: object,
        where: Destination,
        users: tuple[str, ...],
        timeout: Seconds,
        name: str | None,
    ) -> Any:
        if not isinstance(card, dict):
            raise TypeError(
                f"ask takes a card, not {type(card).__name__}: for a question in words, reply "
                "and then wait_for_message"
            )
        transport = self.context.transport

        async def send(at: Here) -> Said:
            return await transport.on_trio().run(sending.say, at, transport, where, card, None)

        place = where.line if where.line[:3] in ("oc_", "ou_") else ANY
        wanted = Wanted(CARD_ACTION, self.envelope.tenant, (place,), users)
        question = self._question(
            (digest(where.name, dump(card)), first_words(card)), name, wanted, timeout
        )
        return await self._wait(here(), question._replace(send=send))

    async def click(
        self,
        parts: tuple[str, ...] | None,
        users: tuple[str, ...],
        timeout: Seconds,
        name: str | None,
    ) -> Any:
        """With no `parts`, it is on any card of the run's in this chat that is unanswered."""
        at, since = here(), 0.0
        if parts is None or not any(parts):
            parts, since = _unanswered(at, self.chat_id)
            about = self._last_said(at)
        else:
            said = (said.words for _, said in reversed(at.replay.said) if parts[0] in said.ids)
            about = digest(*parts), next(said, f"the card {parts[0]}")
        if not parts:
            raise ValueError(
                "this run has sent no card in this chat that is still unanswered, so no click "
                "could end this wait: use ask(card), or give the card that is to be clicked"
            )
        wanted = Wanted(CARD_ACTION, self.envelope.tenant, parts, users, came_since=since)
        return await self._wait(at, self._question(about, name, wanted, timeout))

    async def message(
        self, filters: tuple[Any, ...], users: tuple[str, ...], timeout: Seconds, name: str | None
    ) -> Any:
        at, own, first = here(), self.envelope, self._run.envelope
        chat_id = self.chat_id or next((said.chat_id for said in at.last_said()), "")
        if not chat_id:
            raise ValueError("this event is in no chat: reply first, and then wait for a message")
        # A click does not tell its topic.
        topics = [e.thread_id for e in (own, first) if e.type == MESSAGE and e.chat_id == chat_id]
        said = [id for _, said in at.replay.said[-MAX_ROOTS:] for id in said.ids]
        roots = tuple(filter(None, (first.message_id, own.message_id, *said)))
        began = first.sent_at or (first.created_at if first.type == CARD_ACTION else None)
        since = began.timestamp() if began else time.time() - CLOCK_SKEW
        wanted = Wanted(
            MESSAGE, own.tenant, (chat_id,), users, next(iter(topics), None), roots, since
        )
        question = self._question(self._last_said(at, chat_id), name, wanted, timeout)
        return await self._wait(at, question._replace(filters=filters))

    async def sleep(self, delay: Seconds) -> None:
        question = Question("", "a sleep", Wanted(), _check_timeout("delay", delay))
        await self.context.host.fetch(self._run.wait, here(), question)

    def users(self, by: Ids, anyone: bool) -> tuple[str, ...]:
        """Who may answer, where that is by default this event's user."""
        if by is None and not anyone and not self.user:
            raise ValueError("this event has no user: say who may answer, with by= or anyone=True")
        return check_by(by, anyone) if by is not None or anyone else (self.user,)

    @property
    def _run(self) -> Run:
        if (run := self.context.run) is None:
            raise RuntimeError("only a handler can wait: this message was fetched outside any")
        return run

    def _last_said(self, at: Here, chat_id: str = "") -> tuple[str, str]:
        here_ = (
            s for s in at.last_said() if s.chat_id in ("", chat_id or self.chat_id or s.chat_id)
        )
        return next(
            ((said.identity, said.words) for said in here_), ("", "a wait with no question")
        )

    def _question(
        self, about: tuple[str, str], name: str | None, wanted: Wanted, timeout: Seconds
    ) -> Question:
        identity, words = about if name is None else (f"name {check_key(name)}", name)
        seconds = _check_timeout("timeout", timeout)
        return Question(digest(wanted.type, identity), words, wanted, seconds, (), passed.get())

    async def _wait(self, at: Here, question: Question) -> Any:
        answered = await self.context.host.fetch(self._run.wait, at, question)
        if answered.card is not None:
            at.note_said(answered.card)
        if (event := answered.event) is None:
            raise final(TimeoutError(f"nobody answered within {question.timeout:g} s"))
        # A topic may grow from a message, and a card that was clicked is answered.
        envelope = event._envelope
        at.replay.said.append(
            (at.prefix, Said("", "", envelope.chat_id, (envelope.message_id,), False))
        )
        return event


def check_by(by: Ids, anyone: bool) -> tuple[str, ...]:
    if by is None:
        return ()
    if anyone:
        raise ValueError("by= names who may answer, and anyone=True lets all: drop one")
    ids = tuple(dict.fromkeys([by] if isinstance(by, str) else by))
    if not ids:
        raise ValueError("by= names nobody, so nobody could answer: give at least one user's id")
    for id in ids:
        if not isinstance(id, str) or not id or "@" in id or id.startswith("oc_"):
            raise ValueError(f"by= takes users' open, union or user ids, and {id!r} is none")
    return ids


def _unanswered(at: Here, chat_id: str) -> tuple[tuple[str, ...], float]:
    """Those cards, and when the last of them was changed."""
    cards: dict[str, Said] = {}
    for _, said in at.replay.said:
        for id in filter(None, said.ids):
            cards.pop(id, None)
            if said.is_card and said.chat_id in ("", chat_id or said.chat_id):
                cards[id] = said
    return tuple(cards)[-MAX_ROOTS:], max((said.since for said in cards.values()), default=0)


def _check_timeout(name: str, given: object) -> float:
    try:
        seconds = check_seconds(name, given)
    except TypeError as error:
        raise ValueError(error) from None
    if seconds == math.inf:
        return LONGEST_WAIT
    if not 0 <= seconds <= LONGEST_WAIT:
        raise ValueError(
            f"{name} must be from 0 seconds to 14 days, not {given!r}: for longer, set a timer"
        )
    return seconds
