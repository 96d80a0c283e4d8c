"""Building a request's path and query, so that an id or a value stays one."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode


class _Filled(str):
    """A path that remembers the template that it was made from."""

    __slots__ = ("template",)
    template: str


def _filled(path: str, template: str) -> str:
    filled = _Filled(path)
    filled.template = template
    return filled


def template_of(path: str) -> str:
    """What `fill` made `path` from, or else the path itself. It has no query."""
    return path.template if isinstance(path, _Filled) else path.partition("?")[0]


def _segment(name: str, value: object) -> str:
    if not isinstance(value, (str, int)) or value in ("", ".", ".."):
        raise ValueError(f"{name} must be an id, not {value!r}")
    text = str(value)
    return text if text.isascii() and text.isidentifier() else quote(text, safe="")


@functools.lru_cache(maxsize=256)
def _parse(typed: str) -> tuple[str, str, tuple[tuple[str, str], ...], str]:
    """A template in its plain form, its first text, each name with the text after it, its query."""
    path, mark, query = typed.strip().partition("?")
    if "://" in path or ".." in unquote(path).split("/"):
        raise ValueError('give the path under /open-apis, such as "/im/v1/chats", not a URL')
    path = f"/{path.lstrip('/')}".removeprefix("/open-apis")
    # The platform's own docs write a placeholder as /:name.
    template = re.sub(r"(?<=/):(\w+)", r"{\1}", path)
    pieces = re.split(r"\{(\w+)\}", template)
    first, *texts = (quote(text, safe="/%:@,") for text in pieces[::2])
    rest = tuple(zip(pieces[1::2], texts, strict=True))
    return template, first, rest, mark + quote(query, safe="%&=+,:@/")


def fill(template: str, ids: Mapping[str, object] | None = None) -> str:
    """The path under ``/open-apis``, with each ``{name}`` replaced by its escaped id."""
    template, path, rest, query = _parse(template)
    for name, text in rest:
        if ids is None or name not in ids:
            raise ValueError(f"the path needs {name}: pass ids={{{name!r}: ...}}")
        path += _segment(name, ids[name]) + text
    return _filled(path + query, template)


def with_query(path: str, params: Mapping[str, object] | None) -> str:
    pairs = [
        (name, str(item).lower() if isinstance(item, bool) else item)
        for name, value in (params or {}).items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    if not pairs:
        return path
    return _filled(f"{path}{'&' if '?' in path else '?'}{urlencode(pairs)}", template_of(path))
