"""How much of a growing Markdown text a card holds, and how the rest goes on."""

from __future__ import annotations

from dataclasses import replace

from .blocks import Block, blocks, may_hold_fence, may_hold_table, tables
from .card_tables import MAX_TABLES
from .sanitising import defuse_mentions, for_card, is_special, rewrite
from .splitting import Cut, cut, cut_at
from .writing import RICH_BYTES, card_markdown, wire_size

#: The characters in which to look for a surplus table, before looking further.
_FIRST_REACH = 256


def first_card(text: str, room: int = RICH_BYTES) -> Cut:
    """How much of raw Markdown one card holds: within `room` once sanitised, and three tables."""
    place = _before_surplus_table(text[: room + 1])
    if place is not None and _size(text[: place.at]) <= room:
        return place
    head = text if place is None else text[: place.at]
    return cut(head, room, _size, markdown=True)


def resume(text: str, at: int) -> str:
    """What must go before ``text[at:]`` for it to read on: the open fence, or a table's header."""
    if not (may_hold_fence(text) or may_hold_table(text)):
        return ""
    if at == len(text):  # go on a little, to find out whether the last block is still open
        line = text.removesuffix("\n").rpartition("\n")[2]
        text += line.removesuffix(line.lstrip("> \t")) + "x" if text.endswith("\n") else "\n"
    block = next((block for block in blocks(text) if block.start <= at < block.end), None)
    return cut_at(text, block, at).reopen if block else ""


def _size(text: str) -> int:
    return wire_size(card_markdown(text))


def _before_surplus_table(text: str) -> Cut | None:
    """Reads little further than it must, as a text of small tables makes many cards."""
    end, reach = 0, _FIRST_REACH
    while end < len(text):
        end, reach = text.find("\n", reach) + 1 or len(text), reach * 4
        if surplus := tables(text[:end])[MAX_TABLES:]:
            return cut_at(text, surplus[0], surplus[0].start)
    return None


class Draft:
    """`first_card` and `card_markdown` for a text that grows, parsing only its unfinished end.

    Any text may be given: one that does not extend the last is read from its start.
    """

    def __init__(self) -> None:
        self._last = ("", "", 0)  # a text, its sanitised form and its number of tables
        self._forget()

    def _forget(self) -> None:
        self._settled = ""  # the start of the text, which nothing that follows can change
        self._safe = ""  # its sanitised form
        self._head = ""  # the opening lines of the fence or table that it ends in
        self._tables = 0  # in it, less that one

    def first_card(self, text: str, room: int = RICH_BYTES) -> Cut:
        if len(text) <= room and not self._brings_many_tables(text):
            safe, count = self._read(text)
            if count <= MAX_TABLES and wire_size(safe) <= room:
                return Cut(len(text))
        return first_card(text, room)

    def markdown(self, text: str) -> str:
        return self._read(text)[0]

    def _brings_many_tables(self, text: str) -> bool:
        """If so, to parse all of it for each of its cards would be quadratic."""
        unread = text.removeprefix(self._settled)
        return len(unread) > _FIRST_REACH and _before_surplus_table(unread) is not None

    def _read(self, text: str) -> tuple[str, int]:
        if text != self._last[0]:
            if not text.startswith(self._settled):
                self._forget()
            safe, count = self._read_tail(self._head + text[len(self._settled) :])
            self._last = text, defuse_mentions(safe), count
        return self._last[1:]

    def _read_tail(self, tail: str) -> tuple[str, int]:
        if not is_special(tail):
            return self._safe + tail[len(self._head) :], self._tables
        found = blocks(tail)
        count = self._tables + sum(block.kind == "table" for block in found)
        at, head = _settled_end(tail, found)
        skip = len(rewrite(self._head, blocks(self._head), for_card)) if self._head else 0
        safe = rewrite(tail, found, for_card)[skip:]
        whole = self._safe + safe
        if at > len(self._head):
            done = [_clipped(block, at) for block in found if block.start < at]
            self._settled += tail[len(self._head) : at]
            self._safe += rewrite(tail[:at], done, for_card)[skip:]
            self._tables += sum(block.kind == "table" for block in done[: -1 if head else None])
            self._head = head
        return whole, count


def _settled_end(text: str, found: list[Block]) -> tuple[int, str]:
    """The last place that more text cannot affect, and the head of the block that it is in."""
    # A line's meaning can depend on the line after it, which must be complete.
    at = text.rfind("\n", 0, max(text.rfind("\n"), 0)) + 1
    for block in reversed(found):
        if block.kind in ("fence", "table") and not block.nested and block.body < at < block.end:
            return at, text[block.start : block.body]
        if block.fresh and (block.start <= at or _follows_blank(text, block.start)):
            return block.start, ""
    return 0, ""


def _follows_blank(text: str, at: int) -> bool:
    return text.endswith("\n\n", 0, at) and not text[at].isspace()


def _clipped(block: Block, end: int) -> Block:
    if block.end <= end:
        return block
    return replace(block, end=end, rows=tuple(row for row in block.rows if row[0] < end))
