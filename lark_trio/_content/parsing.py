"""All that we ask of markdown-it. It is slow to import, so import this module when it is needed.

Its answers are places in the source, so that what needs no change goes out as it was written.
"""

from __future__ import annotations

import functools
import re

from markdown_it import MarkdownIt, helpers, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from .blocks import Block

_LAZY_LINES = 1000
_SPACE = re.compile(r"\s*")


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table as one token. The stock rule pads short rows, up to 65,536 cells a table."""
    if not rules_block.table(state, start, end, True):
        return False
    if silent:
        return True
    enders = [rule for rule in state.md.block.ruler.getRules("blockquote") if rule is not _too_lazy]
    outer, state.parentType = state.parentType, "table"
    line = start + 2
    while (
        line < end
        and not state.isEmpty(line)
        and 0 <= state.sCount[line] - state.blkIndent < 4
        and not any(rule(state, line, end, True) for rule in enders)
    ):
        line += 1
    state.parentType, state.line = outer, line
    token = state.push("table", "table", 0)
    token.map = [start, line]
    token.meta["rows"] = tuple(
        (state.bMarks[row] + state.tShift[row], state.eMarks[row]) for row in range(start, line)
    )
    return True


def _too_lazy(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """End a quote at a line with no ``>``, once there have been very many.

    Each quote reads ahead through such lines, which is quadratic if they alternate with quotes.
    """
    if not silent:
        return False
    state.env["lazy"] += 1
    return bool(state.env["lazy"] > _LAZY_LINES)


@functools.cache
def _parser() -> MarkdownIt:
    """The platform's dialect: CommonMark with tables and without HTML blocks.

    A link's definition is left as a paragraph, to be sanitised like any other.
    """
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 40})
    parser.enable("table").disable(["html_block", "reference"])
    rules = parser.block.ruler
    rules.at("table", _table, {"alt": ["paragraph"]})
    rules.push("too_lazy", _too_lazy, {"alt": ["blockquote"]})
    rules.getRules("")  # compiles them, before two threads could
    return parser


def parse(text: str) -> list[Block]:
    source = text.replace("\r\n", " \n").replace("\r", "\n")  # every place stays where it was
    state = StateBlock(source, _parser(), {"lazy": 0}, [])
    starts = list(state.bMarks)
    state.md.block.tokenize(state, 0, state.lineMax)
    found, fresh_line = [], 0
    for token in state.tokens:
        if token.map is None:
            continue
        first, last = token.map
        if token.level == 0 or (token.level == 1 and token.type == "list_item_open"):
            fresh_line = first
        block = functools.partial(
            Block,
            start=starts[first],
            end=starts[last],
            nested=token.level > 0,
            fresh=first == fresh_line,
        )
        if token.type == "fence":
            found.append(block("fence", body=starts[first + 1], marker=token.markup))
        elif token.type == "table":
            found.append(block("table", body=starts[first + 2], rows=token.meta["rows"]))
        elif token.type == "code_block":
            found.append(block("indented", body=starts[first]))
        elif token.type in ("paragraph_open", "heading_open"):
            found.append(block("text", body=starts[first]))
    return found


class Inline:
    """One paragraph, heading or cell."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._state = StateInline(text, _parser(), {}, [])

    def code_end(self, at: int) -> int:
        """The end of the code span that the backticks at `at` open, or else of the backticks."""
        self._state.pos = at
        rules_inline.backtick(self._state, True)
        return self._state.pos

    def link_end(self, at: int) -> int | None:
        """The end of the ``(target "title")`` at `at`, if that is what it is."""
        text = self._text
        stop = text.find("](", at) + 1 or len(text)  # so that no stretch is read for many links
        target = helpers.parseLinkDestination(text, self._skip_space(at + 1), stop)
        if not target.ok:
            return None
        at = self._skip_space(target.pos)
        if at > target.pos and (title := helpers.parseLinkTitle(text, at, stop)).ok:
            at = self._skip_space(title.pos)
        return at + 1 if text.startswith(")", at) else None

    def _skip_space(self, at: int) -> int:
        found = _SPACE.match(self._text, at)
        return found.end() if found else at
