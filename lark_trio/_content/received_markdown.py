"""Markdown in a received post or card: the platform's tags, and images. Code has neither."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping

from . import labels
from .mentions import Piece, Roster

_TICKS = re.compile(r"`+|~{3,}")
_IMAGE = re.compile(r"!\[([^][\n]*)\]\((img_[\w-]+)\)")
#: An older card keeps a link's URLs beside its text, under a name.
_NAMED_URL = re.compile(r"(?<=\]\()\$\w+(?=\))")
_ENTITY = re.compile(r"&#?\w{1,8};")
#: What stands for each tag that only shapes the text around it.
_SHAPES = {
    **dict.fromkeys(("font", "text_tag", "raw", "b", "i", "u"), ""),
    "s": "~~",
    "br": "\n",
    "hr": "\n---\n",
}
_SHAPE = re.compile(rf"</?({'|'.join(_SHAPES)})(?:\s+\w+\s*=[^<>]*|\s*/?)>")
_THING = re.compile(
    r"<(at|person|a|link|number_tag|local_datetime|audio)(\s[^<>]*)?>(?:([^<]*)</\1>)?"
)
_ATTRIBUTE = re.compile(r"""(?<!\w)(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")


def _stretches(text: str) -> Iterator[tuple[str, bool]]:
    """All of `text`, a stretch at a time, with whether it is code."""
    runs = list(_TICKS.finditer(text))
    last = {run[0]: run.start() for run in runs}
    done, opened = 0, ""
    for run in runs:
        if run[0] == opened:
            yield text[done : run.end()], True
            done, opened = run.end(), ""
        elif not opened and last[run[0]] > run.start():
            yield text[done : run.start()], False
            done, opened = run.start(), run[0]
    yield text[done:], False


def read(text: str, roster: Roster, urls: Mapping[str, str] | None = None) -> Iterator[Piece]:
    for stretch, is_code in _stretches(text):
        if is_code:
            yield stretch
            continue
        prose = _NAMED_URL.sub(lambda name: (urls or {}).get(name[0]) or name[0], stretch)
        prose = _SHAPE.sub(lambda tag: _SHAPES[tag[1]], _IMAGE.sub(_image, prose))
        done = 0
        for tag in _THING.finditer(prose):
            if (pieces := _thing(tag, roster)) is not None:
                yield from roster.split(_unescaped(prose[done : tag.start()]))
                yield from pieces
                done = tag.end()
        yield from roster.split(_unescaped(prose[done:]))


def _image(found: re.Match[str]) -> str:
    return labels.label("image", "" if found[1].lower() == "image" else found[1])


def _thing(tag: re.Match[str], roster: Roster) -> list[Piece] | None:
    """None if it is no tag of the platform's after all, like the one in ``List<a>``."""
    pairs = _ATTRIBUTE.findall(tag[2] or "")
    if not pairs and tag[3] is None:
        return None
    fields = {name: _unescaped("".join(forms)) for name, *forms in pairs}
    text = _unescaped(tag[3] or "")
    match tag[1]:
        case "at":
            return _mentions(fields, text, roster)
        case "person":
            return [roster.name(fields.get("id", ""))]
        case "local_datetime":
            return [labels.link(labels.time(fields.get("millisecond")), fields.get("link", ""))]
        case "audio":
            return [labels.label("audio")]
    return [labels.link(text, fields.get("href") or fields.get("url", ""))]


def _mentions(fields: Mapping[str, str], name: str, roster: Roster) -> list[Piece]:
    """The key comes first, as the id is the one that the sending app knows."""
    if (key := fields.get("mention_key", "")) in roster:
        return [roster.who(key)]
    ids = next(filter(None, map(fields.get, ("id", "user_id", "open_id", "ids", "email"))), "")
    return [piece for who in ids.split(",") for piece in (" ", roster.who(who.strip(), name))][1:]


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text)


def image_keys(text: str) -> list[str]:
    prose = (stretch for stretch, is_code in _stretches(text) if not is_code)
    return [key for stretch in prose for _, key in _IMAGE.findall(stretch)]
