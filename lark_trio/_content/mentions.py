"""Who a received text mentions, and how it reads with and without the bot's own mention."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .writing import Mention

#: Content is read as a run of these, so that a name is never taken for text, nor text for a key.
Piece = str | Mention

EVERYONE = Mention("all")
ALL_KEY = "@_all"
_KEY = re.compile(r"@_user_[0-9]{1,4}|@_all")
_WORD = re.compile(r"[A-Za-z_]")


class Roster:
    """A message's mentions, by the keys and the ids that stand for them in its content."""

    def __init__(self, by_key: Mapping[str, Mention], by_id: Mapping[str, Mention]) -> None:
        self._by_key = by_key
        self._by_id = by_id

    @property
    def named(self) -> tuple[Mention, ...]:
        return tuple(who for key, who in self._by_key.items() if key != ALL_KEY)

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def name(self, id: str) -> str:
        """How somebody reads who is shown, and not called."""
        return join([self.who(id)])

    def who(self, key_or_id: str, name: str = "") -> Piece:
        """What an ``at`` node or tag stands for."""
        if key_or_id in (ALL_KEY, "all", "all_members"):
            return EVERYONE
        if known := self._by_key.get(key_or_id) or self._by_id.get(key_or_id):
            return known
        return key_or_id if _KEY.fullmatch(key_or_id) and not name else Mention(key_or_id, name)

    def split(self, text: str) -> Iterator[Piece]:
        """`text`, with a mention in place of each key."""
        done = 0
        for found in _KEY.finditer(text):
            if key := self._key_in(found):
                yield text[done : found.start()]
                yield self.who(key)
                done = found.start() + len(key)
        yield text[done:]

    def _key_in(self, found: re.Match[str]) -> str | None:
        """Nothing marks a key's end, so what is typed right after a mention runs into it."""
        if found[0] == ALL_KEY:
            is_a_name = ALL_KEY not in self._by_key and _WORD.match(found.string, found.end())
            return None if is_a_name else ALL_KEY
        longest_first = (found[0][:end] for end in range(len(found[0]), len("@_user_"), -1))
        return next((key for key in longest_first if key in self._by_key), None)


def join(pieces: Iterable[Piece]) -> str:
    return "".join(p if isinstance(p, str) else f"@{p.name or p.open_id}" for p in pieces)


def _is(piece: Piece, open_id: str) -> bool:
    return isinstance(piece, Mention) and bool(open_id) and piece.open_id == open_id


def has_mention(pieces: Iterable[Piece], open_id: str) -> bool:
    return any(_is(piece, open_id) for piece in pieces)


def _is_blank(piece: Piece) -> bool:
    return isinstance(piece, str) and not piece.strip()


def as_read(pieces: Sequence[Piece], bot: str) -> str:
    """The text, less a leading mention of the bot."""
    first = next((n for n, piece in enumerate(pieces) if not _is_blank(piece)), None)
    if first is not None and _is(pieces[first], bot):
        return join(pieces[first + 1 :]).lstrip()
    return join(pieces)


def as_command(pieces: Sequence[Piece], bot: str) -> str:
    """If the bot is mentioned: the text less that, and less all the mentions that open it."""
    if not has_mention(pieces, bot):
        return join(pieces)
    stretches: list[list[Piece]] = [[]]
    has_begun = False
    for piece in pieces:
        has_begun = has_begun or (isinstance(piece, str) and not _is_blank(piece))
        if _is(piece, bot):
            stretches.append([])
        elif has_begun:
            stretches[-1].append(piece)
    return " ".join(filter(None, (join(stretch).strip(" ") for stretch in stretches)))
