"""Where the blocks of a Markdown text lie."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

# What could be the line under a table's header.
_RULER = re.compile(r"(?<![^\r\n])[ \t>|:]*-[ \t|:-]*(?![^\r\n])")


@dataclass(frozen=True)
class Block:
    """Whole lines of the source, with the marks of the lists and quotes around them."""

    kind: Literal["text", "indented", "fence", "table"]
    start: int
    end: int
    #: Where a fence's code, or the rows under a table's header, begin.
    body: int
    #: A fence's backticks or tildes.
    marker: str = ""
    #: The span of each of a table's lines, less the marks around it.
    rows: tuple[tuple[int, int], ...] = ()
    #: Whether it is in a list or a quote.
    nested: bool = False
    #: Whether the text from `start` on reads the same without what is before it.
    fresh: bool = False


def blocks(text: str) -> list[Block]:
    """The innermost blocks, in order. The first call imports the parser."""
    from .parsing import parse

    return parse(text)


def may_hold_fence(text: str) -> bool:
    return "```" in text or "~~~" in text


def may_hold_table(text: str) -> bool:
    return "|" in text and _RULER.search(text) is not None


def tables(text: str) -> list[Block]:
    found = blocks(text) if may_hold_table(text) else []
    return [block for block in found if block.kind == "table"]


def margin(marks: str) -> str:
    """What continues, on the next line, the lists and quotes that `marks` open."""
    return re.sub(r"[^>\t]", " ", marks)
