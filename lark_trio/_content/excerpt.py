"""The first words of something that the bot says, by which an error names it."""

from __future__ import annotations

from collections.abc import Iterator

LENGTH = 60


def first_words(content: object) -> str:
    if isinstance(content, str):
        return content[: 2 * LENGTH].strip()[:LENGTH]
    return next(filter(None, _texts(content, 0)), type(content).__name__)[:LENGTH]


def _texts(content: object, depth: int) -> Iterator[str]:
    if isinstance(content, str):
        yield content[: 2 * LENGTH].strip()
    elif depth < 8 and isinstance(content, list | tuple):
        for item in content:
            yield from _texts(item, depth + 1)
    elif depth < 8 and isinstance(content, dict):
        for name in ("content", "text", "body", "elements", "card", "data", "header", "title"):
            yield from _texts(content.get(name), depth + 1)
    elif isinstance(text := getattr(content, "text", None), str):
        yield from _texts(text, depth)
