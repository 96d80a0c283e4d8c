"""Cutting long text where a reader would."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

# Without the look-ahead, a long run of tildes would be tried at each of its lengths.
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,}(?!~))([^`\n]*)$", re.MULTILINE)
_BREAKS = (r"\n\n", r"\n", r"[.!?] |[。！？；]", r"[ \t，、]")


@dataclass(frozen=True)
class Cut:
    """``text[:at] + close`` fits, and the text goes on as ``reopen + text[at:]``."""

    at: int
    close: str = ""
    reopen: str = ""


def _code_blocks(text: str) -> Iterator[tuple[re.Match[str], float]]:
    """Each block's opening line, and where the block ends: never, if it is not closed."""
    opened = None
    for line in _FENCE.finditer(text):
        if opened is None:
            opened = line
        elif line[1].startswith(opened[1]) and not line[2].strip():
            yield opened, line.end() + 1
            opened = None
    if opened is not None:
        yield opened, math.inf


def prose(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch outside code blocks."""
    start = 0
    for fence, end in _code_blocks(text):
        yield start, fence.start()
        start = int(min(end, len(text)))
    yield start, len(text)


def _in_code(text: str, at: int) -> tuple[re.Match[str], float] | None:
    """The code block that a cut at `at` would break."""
    return next((block for block in _code_blocks(text) if block[0].start() < at < block[1]), None)


def _joins(text: str, at: int) -> bool:
    """Whether the characters on both sides of `at` display as one."""
    after = text[at]
    return (
        "\u200d" in (text[at - 1], after)
        or unicodedata.category(after).startswith("M")
        or "\U0001f3fb" <= after <= "\U0001f3ff"
    )


def _last_break(text: str, end: int) -> int:
    for pattern in _BREAKS:
        found = [m.end() for m in re.compile(pattern).finditer(text, end // 2, end)]
        if found:
            return found[-1]
    return next((at for at in range(end, max(end - 32, 0), -1) if not _joins(text, at)), end)


def cut(text: str, limit: int, size: Callable[[str], int], *, markdown: bool) -> Cut:
    """Where to end a first part whose `size` is within `limit`.

    A code block moves to the next part whole. One too long for any part is cut between lines,
    and in Markdown it is closed and opened again.
    """
    end = min(len(text), limit)
    if end == len(text) and size(text) <= limit:
        return Cut(end)
    room = limit - 200  # for a closing fence
    while end > 1 and (used := size(text[:end])) > room:
        end = max(1, min(end - 1, end * room // used))
    at = _last_break(text, end)
    block = _in_code(text, at)
    if block is None:
        return Cut(at)
    fence, block_end = block
    if block_end <= end:
        return Cut(int(block_end))
    if text[: fence.start()].strip():
        return Cut(fence.start())
    if not markdown or len(fence[0]) > 100 or at <= fence.end() + 1:
        return Cut(at)
    return Cut(at, ("" if text[at - 1] == "\n" else "\n") + fence[1], fence[0] + "\n")


def split(text: str, limit: int, size: Callable[[str], int], *, markdown: bool) -> Iterator[str]:
    start, reopen = 0, ""
    while start < len(text):
        window = reopen + text[start : start + limit + 1]
        place = cut(window, limit, size, markdown=markdown)
        yield window[: place.at] + place.close
        start += place.at - len(reopen)
        reopen = place.reopen
