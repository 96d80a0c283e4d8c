"""Markdown in a received post or card: its mentions and images, which count only outside code."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from .mentions import Piece, Roster

_TICKS = re.compile(r"`+|~{3,}")
_IMAGE = re.compile(r"!\[[^][\n]*\]\((img_[\w-]+)\)")
_AT = re.compile(r"""<at\s+(?:user_)?id=["']?([@\w-]+)["']?\s*>([^<]*)</at>""")
_ENTITY = re.compile(r"&#?\w{1,8};")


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


def read(text: str, roster: Roster) -> Iterator[Piece]:
    for stretch, is_code in _stretches(text):
        if is_code:
            yield stretch
            continue
        *tagged, rest = _AT.split(_IMAGE.sub("[image]", stretch))
        for before, who, name in zip(tagged[::3], tagged[1::3], tagged[2::3], strict=True):
            yield from _prose(before, roster)
            yield roster.who(who, name)
        yield from _prose(rest, roster)


def _prose(text: str, roster: Roster) -> Iterator[Piece]:
    return roster.split(_ENTITY.sub(lambda found: html.unescape(found[0]), text))


def image_keys(text: str) -> list[str]:
    prose = (stretch for stretch, is_code in _stretches(text) if not is_code)
    return [key for stretch in prose for key in _IMAGE.findall(stretch)]
