"""Reading one paragraph, heading or cell for what the platform would refuse or swallow."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

_MARK = re.compile(
    r"(?=[\\`<!\]hH])(?:"  # a quick way past all other characters
    r"\\[\\`]"
    r"|(?P<code>`)"
    r"|(?P<angle>\\?<(?=[^\s\u200b=]|=\S|\s+(?i:at|person)\b))"
    r"|(?P<image>\\?!(?=\[))"
    r"|(?P<link>\]\()"
    r"|(?P<definition>\]:)"
    r"|(?P<url>(?i:https?)://))"
)
_TARGET = re.compile(r"\s*<?(?i:https?|tel)://[^\s>)]")
_AUTOLINK = re.compile(r"<(?i:https?)://[^\s<>]+>")
_UPLOADED_IMAGE = re.compile(r'!\[[^\[\]\\`<]*\]\(img_[\w-]+(?: "[^"\[\]\\`<]*")?\)')
_DEFINITIONS = re.compile(r"[\s>*+\d.)-]*\[")
# Inside a link's target or a tag, these would be markup to a parser that did not see it as one.
_AMBIGUOUS = re.compile(r"`|\]\(|!\[|<(?!(?i:https?|tel)://)")

_ATTRIBUTE = re.compile(r"""\s+(\w+)\s*=\s*("[^"<>]*"|'[^'<>]*'|[^\s"'<>=]+)""")
_TAG = re.compile(
    rf"<(?P<closes>/)?(?P<name>\w+)(?P<attributes>(?:{_ATTRIBUTE.pattern})*)\s*(?P<empty>/)?>"
)
_CLOSING_TAG = re.compile(r"(?<!\\)</(\w+)>")
#: The documented tags that name no user, each with the attribute that it cannot do without.
_TAGS = {
    "a": "href",
    "audio": "file_key",
    "br": "",
    "font": "",
    "hr": "",
    "link": "url",
    "local_datetime": "",
    "number_tag": "",
    "raw": "",
    "text_tag": "",
}

# A URL goes on into other scripts only where a part of it begins, as in /wiki/飞书.
_URL = re.compile(r"(?:(?<=[/=#_-])[^\W\x00-\x7f]+|(?!\][(:]|!\[|&#|\\<)[!-;=?-_a-~]|[À-ɏ])*")
_GLUED = re.compile(r"[^\x00-\x7f\s\u200b]")


class Span(NamedTuple):
    """`code` and `markup` go as they are, a `hazard` must be made text, and a `gap` is a space."""

    kind: Literal["code", "markup", "hazard", "gap"]
    start: int
    end: int


class _Tags:
    """Tells the tags that the platform renders from those that a text merely speaks of."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._open: Counter[str] = Counter()
        self._last_closed = {tag[1]: tag.start() for tag in _CLOSING_TAG.finditer(text)}

    def end(self, at: int) -> int | None:
        """The end of the tag at `at`, if it is one to keep. Ask in the order of the text."""
        tag = _TAG.match(self._text, at)
        if tag is None or (name := tag["name"].lower()) not in _TAGS:
            return None
        if _AMBIGUOUS.search(tag[0], 1):
            return None
        if tag["closes"]:
            if not self._open[name]:
                return tag.end() if name == "font" else None  # a colour may span paragraphs
            self._open[name] -= 1
            return tag.end()
        values = {k.lower(): v.strip("'\"") for k, v in _ATTRIBUTE.findall(tag["attributes"])}
        targets = [v for k, v in values.items() if v and k.endswith(("href", "url", "link"))]
        if (_TAGS[name] and not values.get(_TAGS[name])) or not all(map(_TARGET.match, targets)):
            return None
        if name in ("br", "hr") or tag["empty"]:
            return tag.end()
        if not values and self._last_closed.get(name, -1) < at:
            return None
        self._open[name] += 1
        return tag.end()


def spans(text: str) -> Iterator[Span]:
    """All that matters in `text`, from left to right, in one pass.

    A link is judged by its ``](`` alone. So no way of nesting brackets gets a bad one through.
    """
    if (mark := _MARK.search(text)) is None:
        return
    from .parsing import Inline

    inline, tags = Inline(text), _Tags(text)
    may_define = _DEFINITIONS.match(text) is not None
    url_end, gap = 0, None
    while mark is not None:
        kind, (start, at) = mark.lastgroup, mark.span()
        if kind == "code":
            at = inline.code_end(start)
            yield Span("code", start, at)
        elif kind == "url" and start >= url_end:
            url_end = _end(_URL.match(text, at)) or at
            gap = url_end if url_end > at and _GLUED.match(text, url_end) else None
        elif kind == "definition" and may_define and not _TARGET.match(text, at):
            yield Span("hazard", start + 1, at)
        elif kind in ("angle", "image", "link"):
            if kind == "angle":
                end = _end(_AUTOLINK.match(text, start)) or tags.end(start)
            elif kind == "image":
                end = _end(_UPLOADED_IMAGE.match(text, start))
            else:
                end = inline.link_end(start + 1) if _TARGET.match(text, at) else None
            if end is None or (kind != "image" and _AMBIGUOUS.search(text, start + 1, end)):
                yield Span("hazard", start + (kind == "link"), at)
            else:
                yield Span("markup", start, at := end)
        mark = _MARK.search(text, at)
        if gap is not None and (mark is None or gap <= mark.start()):
            yield Span("gap", gap, gap)
            gap = None


def _end(found: re.Match[str] | None) -> int | None:
    return found.end() if found else None
