"""Cutting long text where a reader would."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .blocks import Block, blocks, margin, may_hold_fence, may_hold_table
from .inline import spans

_BREAKS = (r"\n\r?\n", r"\n", r"[.!?] |[。！？；]", r"[ \t，、]")
_ENTITY = re.compile(r"&#?\w{1,8};")
_INDENT = re.compile(r"((?: {0,3}> ?)*)( *)")


@dataclass(frozen=True)
class Cut:
    """``text[:at] + close`` fits, and the text goes on as ``reopen + text[at:]``."""

    at: int
    close: str = ""
    reopen: str = ""


def prose(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch outside fences."""
    start = 0
    for block in blocks(text) if may_hold_fence(text) else []:
        if block.kind == "fence":
            yield start, block.start
            start = block.end
    yield start, len(text)


def cut_at(text: str, block: Block, at: int) -> Cut:
    """A cut at `at`, in `block` or at its start, with what makes both sides read as they did."""
    lists = _lists(text, block)
    if at == block.start:
        return Cut(at, reopen=lists)
    mid_line = text[at - 1] not in "\r\n"
    if block.kind == "indented":
        return Cut(at, reopen="    " * mid_line)
    if block.kind == "text":
        return Cut(at)
    if at < block.body:
        return Cut(at, reopen=lists + text[block.start : at])
    head = text[block.start : block.body]
    if block.kind == "table":
        indent = margin(text[block.start : block.rows[0][0]])
        return Cut(at, reopen=lists + head + indent * mid_line)
    indent = margin(head[: head.index(block.marker)])
    if not mid_line:
        return Cut(at, indent + block.marker, lists + head)
    before = text[block.body : at].rpartition("\n")[2]
    after, _, more = text[at : block.end].partition("\n")
    if not more and not after.strip() and _closes(block, before.lstrip("> \t")):
        return Cut(at)
    if not more and _closes(block, (before + after).lstrip("> \t")):
        line = before  # the closing line goes whole
    else:
        line = indent + "\u200b" * _closes(block, after)  # half of a line must not pass for it
    return Cut(at, f"\n{indent}{block.marker}", lists + head + line)


def _closes(fence: Block, line: str) -> bool:
    return fence.marker in line and not line.strip().strip(fence.marker[0])


def _lists(text: str, block: Block) -> str:
    """Empty list items to hold a block so deep in lists that, alone, it would be indented code."""
    found = _INDENT.match(text[block.start : block.start + 80].expandtabs(4))
    if found is None or len(found[2]) < 4 or block.kind == "indented":
        return ""
    return found[1] + "+ " * (len(found[2]) // 2) + "\n"


def _joins(text: str, at: int) -> bool:
    """Whether the characters on both sides of `at` display as one."""
    after = text[at]
    nearby = _ENTITY.finditer(text, max(at - 10, 0), at + 10)
    return (
        "\u200d" in (text[at - 1], after)
        or unicodedata.category(after).startswith("M")
        or "\U0001f3fb" <= after <= "\U0001f3ff"
        or "\udc00" <= after <= "\udfff"
        or any(entity.start() < at < entity.end() for entity in nearby)
    )


def _last_break(text: str, start: int, end: int) -> int:
    """The best place to cut after `start`, and at `end` or before."""
    for pattern in _BREAKS:
        found = [m.end() for m in re.compile(pattern).finditer(text, start, end)]
        if found:
            return found[-1]
    return next((at for at in range(end, max(end - 32, start), -1) if not _joins(text, at)), end)


def _outside_spans(text: str, block: Block, at: int) -> int:
    """`at`, or the start of the code span, link or tag that it would break."""
    for _, start, end in spans(text[block.start : block.end]):
        start, end = block.start + start, block.start + end
        if text.startswith("](", start):
            start = max(text.rfind("[", block.start, start), block.start)
        if at // 2 < start < at < end:
            return start
    return at


def _cut_before(text: str, end: int, found: list[Block], markdown: bool) -> Cut:
    at = _last_break(text, end // 2, end)
    block = next((block for block in found if block.start <= at < block.end), None)
    if block is None or not (markdown or block.kind == "fence"):
        return Cut(at)
    if block.kind == "text":
        return cut_at(text, block, _outside_spans(text, block, at))
    if block.start < at and block.end <= end:
        following = next((other for other in found if other.start == block.end), None)
        return cut_at(text, following, block.end) if following and markdown else Cut(block.end)
    if block.kind == "fence" or at <= block.body:
        if text[: block.start].strip(" \t\r\n>+"):
            at = block.start
        elif at <= block.body < end:
            at = _last_break(text, block.body, end)
    return cut_at(text, block, at) if markdown else Cut(at)


def cut(text: str, limit: int, size: Callable[[str], int], *, markdown: bool) -> Cut:
    """Where to end a first part whose `size` is within `limit`.

    A fence moves to the next part whole. One too long for any part is cut between lines, and in
    Markdown it is closed and opened again. A table is cut between rows, and its header repeated.
    """
    if len(text) <= limit and size(text) <= limit:
        return Cut(len(text))
    text = text[: limit + 1]
    structured = may_hold_fence(text) or (
        markdown and (may_hold_table(text) or any(mark in text for mark in ("`", "](", "    ")))
    )
    found = blocks(text) if structured else []
    end, aim = max(min(len(text) - 1, limit - 200), 1), limit - 200
    while True:
        place = _cut_before(text, end, found, markdown)
        if len(place.reopen) >= place.at or size(place.reopen) > limit // 2:
            place = Cut(place.at)  # repeating so much would leave no room to go on
        used = size(text[: place.at] + place.close)
        if used <= limit or end == 1:
            return place
        end = max(1, place.at * aim // used)
        aim = aim * 19 // 20  # or text that is dense at its start would take many rounds


def split(text: str, limit: int, size: Callable[[str], int], *, markdown: bool) -> Iterator[str]:
    window, read = "", 0
    while window or read < len(text):
        more = text[read : read + limit + 1 - len(window)]
        window, read = window + more, read + len(more)
        place = cut(window, limit, size, markdown=markdown)
        yield window[: place.at] + place.close
        window = place.reopen + window[place.at :]
