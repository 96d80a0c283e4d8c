"""Elements that only show something."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

from .._base.json import Object
from .._content.writing import card_markdown

MAX_COLUMNS = 50


def words(content: object) -> str:
    """A number is taken for its digits."""
    if isinstance(content, bool) or not isinstance(content, str | Number):
        raise TypeError(f"a card's text is a str or a number, not {type(content).__name__}")
    return content if isinstance(content, str) else str(content)


def plain(content: object) -> Object:
    return {"tag": "plain_text", "content": words(content)}


def as_elements(given: Iterable[Object | str]) -> list[Object]:
    return [text(words(each)) if isinstance(each, str | Number) else each for each in given]


def copied(value: Any) -> Any:
    """Unlike `copy.deepcopy`, this makes two elements of one that is used twice."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [copied(item) for item in value]
    return value


def at_tag(user_id: object) -> str:
    if not isinstance(user_id, str) or not re.fullmatch(r"[\w-]+", user_id, re.ASCII):
        raise ValueError(f"{user_id!r} is not a user's id: pass one like message.sender.open_id")
    return f"<at id={user_id}></at>"


def text(content: str) -> Object:
    """Plain text: nothing in it is markup."""
    return {"tag": "div", "text": plain(content)}


def markdown(content: str) -> Object:
    """Markdown. Mention tags and images that are not uploaded show as text."""
    return {"tag": "markdown", "content": card_markdown(words(content))}


def escape(content: str) -> str:
    """A user's text, made literal for use inside `markdown`."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"&#{ord(found[0])};", words(content))


def mention(user_id: str, *others: str, text: str = "") -> Object:
    """A line that pings these users, then plain `text`. The id ``"all"`` pings everyone."""
    tags = map(at_tag, (user_id, *others))
    return {"tag": "markdown", "content": " ".join([*tags, escape(text)]).rstrip()}


def image(key: str, alt: str = "") -> Object:
    """An uploaded image. `alt` shows when the pointer rests on it."""
    if not isinstance(key, str) or not key.startswith("img_"):
        raise ValueError(
            "a card takes an image's key (img_…), not a URL, a path or bytes: "
            "get one with await api.upload(Image(source))"
        )
    return {"tag": "img", "img_key": key, "alt": plain(alt)}


def divider() -> Object:
    """A horizontal line."""
    return {"tag": "hr"}


def table(
    header: Iterable[str], rows: Iterable[Iterable[object]], *, page_size: int = 10
) -> Object:
    """Rows of plain text, shown `page_size` at a time. ``None`` is an empty cell."""
    titles = {f"c{index}": title for index, title in enumerate(_cells(header, "the header"))}
    if not 1 <= len(titles) <= MAX_COLUMNS:
        raise ValueError(f"a table shows 1 to {MAX_COLUMNS} columns, not {len(titles)}")
    if page_size not in range(1, 11):
        raise ValueError(f"page_size must be 1 to 10, not {page_size!r}")
    filled = []
    for index, row in enumerate(rows):
        cells = _cells(row, f"rows[{index}]")
        if len(cells) != len(titles):
            raise ValueError(
                f"rows[{index}] has {len(cells)} cells and the header has {len(titles)}: "
                "give one for each column, with None for an empty one"
            )
        filled.append(dict(zip(titles, cells, strict=True)))
    columns = [
        {"name": key, "display_name": title, "data_type": "text"} for key, title in titles.items()
    ]
    return {"tag": "table", "page_size": page_size, "columns": columns, "rows": filled}


def _cells(row: Iterable[object], where: str) -> list[str]:
    if isinstance(row, str | Mapping) or not isinstance(row, Iterable):
        raise TypeError(f"{where} must be a list of cells, not a {type(row).__name__}")
    return ["" if cell is None else str(cell) for cell in row]
