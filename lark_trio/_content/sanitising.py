"""Markdown that the platform accepts, shows in full, and pings nobody with.

Code goes as it was written. Sanitising a second time changes nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from .blocks import Block, blocks, may_hold_table
from .inline import spans

#: Makes text of a ``<``, ``!``, ``(`` or ``:``, which may have a backslash before it.
Escape = Callable[[str], str]

_MENTION = re.compile(
    r"<(?=(?i:\s*at\s(?=[^<>]*\b(?:user_id|open_id|ids?|email)\s*=)[^<>]*[<>]))",
)
_GLUED_URL = re.compile(r"://(?:(?!://)[!-~])*[^\x00-\x7f]")
_PIPE = re.compile(r"(?<!\\)\|")


def for_card(mark: str) -> str:
    return f"&#{ord(mark[-1])};"


def for_post(mark: str) -> str:
    """A post has no documented escape, so a zero-width space comes between the parts of markup."""
    return f"\u200b{mark}" if mark in "(:" else f"{mark}\u200b"


def sanitise(text: str, escape: Escape) -> str:
    if not is_special(text):
        return text
    return defuse_mentions(rewrite(text, blocks(text), escape))


def is_special(text: str) -> bool:
    """False if there is surely nothing to change, and no table."""
    return (
        "<" in text
        or ("]" in text and ("](" in text or "]:" in text))
        or ("[" in text and "![" in text)
        or (not text.isascii() and _GLUED_URL.search(text) is not None)
        or may_hold_table(text)
    )


def defuse_mentions(text: str) -> str:
    """Break each whole mention tag, even in code: nobody knows whether it pings there."""
    return _MENTION.sub("<\u200b", text) if "<" in text else text


def rewrite(text: str, found: Iterable[Block], escape: Escape) -> str:
    """`text`, whose blocks are `found`, with all but its code made safe."""
    pieces: list[str] = []
    at = 0
    for block in found:
        # Between blocks lie blank lines, rules, and whatever is nested too deep for the parser.
        pieces.append(_inline(text[at : block.start], escape))
        source, at = text[block.start : block.end], block.end
        if block.kind == "table":
            source = _table(text, block, escape)
        elif block.kind == "text":
            source = _inline(source, escape)
        pieces.append(source)
    return "".join(pieces) + _inline(text[at:], escape)


def _inline(text: str, escape: Escape) -> str:
    pieces: list[str] = []
    at = 0
    for kind, start, end in spans(text):
        if kind in ("hazard", "gap"):
            pieces += text[at:start], escape(text[start:end]) if kind == "hazard" else " "
            at = end
    return "".join(pieces) + text[at:]


def _table(text: str, table: Block, escape: Escape) -> str:
    columns = len(re.findall("-+", text[slice(*table.rows[1])]))
    pieces: list[str] = []
    at = table.start
    for start, end in table.rows:
        cells = _PIPE.split(_narrowed(text[start:end], columns))
        pieces += text[at:start], "|".join(_inline(cell, escape) for cell in cells)
        at = end
    return "".join(pieces) + text[at : table.end]


def _narrowed(row: str, columns: int) -> str:
    """A table drops the cells that its header lacks, so escape the pipes that make them."""
    inner = [pipe.start() for pipe in _PIPE.finditer(row, 1, len(row.rstrip()) - 1)]
    surplus = len(inner) + 1 - columns
    if surplus <= 0:
        return row
    code = {at for kind, start, end in spans(row) if kind == "code" for at in range(start, end)}
    chosen = sorted(inner, key=lambda at: (at in code, at))[-surplus:]
    return "\\".join(row[start:end] for start, end in pairwise([0, *sorted(chosen), len(row)]))
