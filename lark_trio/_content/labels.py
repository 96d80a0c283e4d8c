"""What stands in a received text for something that is not text."""

from __future__ import annotations

from datetime import datetime, timezone

from .._base.json import as_object


def label(kind: str, *details: str) -> str:
    detail = ", ".join(dict.fromkeys(filter(None, details)))
    return f"[{kind}: {detail}]" if detail else f"[{kind}]"


def link(text: str, url: str) -> str:
    return f"[{text}]({url})" if text and url and text != url else text or url


def time(milliseconds: object) -> str:
    if not isinstance(milliseconds, str | int) or milliseconds in (0, "0"):
        return ""
    try:
        moment = datetime.fromtimestamp(int(milliseconds) / 1000, timezone.utc)
    except (ValueError, OverflowError, OSError):
        return ""
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def any_language(translations: object) -> object:
    return next(filter(None, as_object(translations).values()), None)
