"""Drawing the platform's Markdown: CommonMark with tables, and a few tags of its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from datetime import datetime, timezone

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from .tree import Context, Element, Node, color, h, link, with_links, words_of

#: Markup that is nested deeper is left out, and its text is kept.
DEPTH = 30
_ATTRIBUTE = re.compile(r"""\s+(\w+)\s*=\s*("[^"<>]*"|'[^'<>]*'|[^\s"'<>=]+?(?=/?>|\s))""")
_NAMES = "a|at|br|font|hr|link|local_datetime|number_tag|person|raw|text_tag"
_TAG = re.compile(rf"<(/?)({_NAMES})((?:{_ATTRIBUTE.pattern})*\s*(/?)>)")
_EMOJI = re.compile(r":([A-Z][A-Za-z]{1,24}):")


def _tag(state: StateInline, silent: bool) -> bool:
    """Any other tag stays text."""
    found = _TAG.match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    if found[0] == "<raw>" and (end := state.src.find("</raw>", found.end(), state.posMax)) > 0:
        if not silent:
            state.push("text_special", "", 0).content = state.src[found.end() : end]
        state.pos = end
        return True
    if not silent:
        token = state.push("end_tag" if found[1] else "tag", found[2], 0)
        token.attrs = {name: value.strip("'\"") for name, value in _ATTRIBUTE.findall(found[3])}
        token.content = found[0]
    state.pos = found.end()
    return True


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.inline.ruler.after("autolink", "tag", _tag)
    return parser.disable("text_join")  # so that escaped text makes no link or emoji


def draw_markdown(source: str, context: Context) -> Element:
    drawing = _Drawing(context)
    drawing.add(_parser().parse(source))
    return drawing.finish()


class _Drawing:
    def __init__(self, context: Context) -> None:
        self._context = context
        #: Outermost first: each token that is not closed yet, and what it holds so far.
        self._open: list[tuple[Token, list[Node]]] = [(Token("root", "", 1), [])]

    def add(self, tokens: Sequence[Token]) -> None:
        for token in tokens:
            if token.type == "inline":
                self.add(token.children or ())
            elif token.nesting < 0 or token.type == "end_tag":
                self._close(token)
            elif token.nesting > 0 or token.type == "tag":
                if len(self._open) < DEPTH:
                    self._open.append((token, []))
                if token.type == "tag" and (token.tag in ("br", "hr") or token.content[-2] == "/"):
                    self._close(token)
            else:
                self._open[-1][1].extend(self._leaf(token))

    def finish(self) -> Element:
        self._close_from(1)
        return h("div", *self._open[0][1], class_="markdown")

    def _close(self, closer: Token) -> None:
        """A tag may be closed out of order, or never."""
        is_tag = closer.nesting == 0
        for depth in range(len(self._open) - 1, 0, -1):
            opener = self._open[depth][0]
            if opener.tag == closer.tag and (opener.type == "tag") == is_tag:
                return self._close_from(depth)

    def _close_from(self, depth: int) -> None:
        while len(self._open) > depth:
            token, inside = self._open.pop()
            draw = self._platforms_tag if token.type == "tag" else _container
            self._open[-1][1].append(draw(token, inside))

    def _leaf(self, token: Token) -> list[Node]:
        match token.type:
            case "text" if not any(opener.tag in ("a", "link") for opener, _ in self._open):
                parts = enumerate(_EMOJI.split(token.content))
                return [n for i, p in parts for n in ([emoji(p)] if i % 2 else with_links(p))]
            case "softbreak" | "hardbreak":
                return [h("br")]
            case "hr":
                return [h("hr")]
            case "code_inline":
                return [h("code", token.content)]
            case "fence" | "code_block":
                return [h("pre", token.content.removesuffix("\n"), tabindex="0")]
            case "image":
                return [self._context.image(token.attrs.get("src"), token.content)]
        return [token.content]

    def _platforms_tag(self, token: Token, inside: list[Node]) -> Node:
        given = {name: str(value) for name, value in token.attrs.items()}
        match token.tag:
            case "br" | "hr":
                return h(token.tag)
            case "a" | "link":
                return link(given.get("href") or given.get("url"), *inside)
            case "at" | "person":
                ids = next(filter(None, map(given.get, ("id", "ids", "user_id", "email"))), "")
                return h("span", *(self._context.mention(who.strip()) for who in ids.split(",")))
            case "font":
                return h("span", *inside, class_="colored", data_color=color(given.get("color")))
            case "text_tag" | "number_tag":
                shade = given.get("color") or given.get("background_color")
                return h("span", *inside, class_="tag", data_color=color(shade))
            case "local_datetime" if re.fullmatch(r"[0-9]{1,14}", given.get("millisecond", "")):
                moment = datetime.fromtimestamp(int(given["millisecond"]) / 1000, timezone.utc)
                return f"{moment.astimezone():%Y-%m-%d %H:%M}"
        return "".join(map(words_of, inside))


def _container(token: Token, inside: list[Node]) -> Node:
    if token.tag == "a":
        return link(token.attrs.get("href"), *inside)
    if token.tag == "table":
        return h("div", h("table", *inside), class_="scrolls", tabindex="0")
    align = str(token.attrs.get("style", "")).partition(":")[2]
    tag = "span" if token.hidden else token.tag  # a paragraph in a tight list
    return h(tag, *inside, start=token.attrs.get("start"), data_align=align)


def emoji(name: str) -> Element:
    """The page shows a likeness if it has one."""
    return h("span", f":{name}:", data_emoji=name)
