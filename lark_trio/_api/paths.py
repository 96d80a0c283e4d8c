"""Building a request's path and query, so that an id or a value stays one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode


class _Filled(str):
    """A path that remembers the template that it was made from."""

    template: str


def _filled(path: str, template: str) -> str:
    filled = _Filled(path)
    filled.template = template
    return filled


def template_of(path: str) -> str:
    """What `fill` made `path` from, or else the path itself. It has no query."""
    return path.template if isinstance(path, _Filled) else path.partition("?")[0]


def _segment(name: str, value: object) -> str:
    if not isinstance(value, str | int) or value in ("", ".", ".."):
        raise ValueError(f"{name} must be an id, not {value!r}")
    return quote(str(value), safe="")


def fill(template: str, ids: Mapping[str, object] | None = None) -> str:
    """The path under ``/open-apis``, with each ``{name}`` replaced by its escaped id."""
    path, mark, query = template.strip().partition("?")
    if "://" in path or ".." in unquote(path).split("/"):
        raise ValueError('give the path under /open-apis, such as "/im/v1/chats", not a URL')
    path = f"/{path.lstrip('/')}".removeprefix("/open-apis")

    def escaped(found: re.Match[str]) -> str:
        if found[1] not in (ids or {}):
            raise ValueError(f"the path needs {found[1]}: pass ids={{{found[1]!r}: ...}}")
        return _segment(found[1], (ids or {})[found[1]])

    # The platform's own docs write a placeholder as /:name.
    template = re.sub(r"(?<=/):(\w+)", r"{\1}", path) if ":" in path else path
    path = quote(re.sub(r"\{(\w+)\}", escaped, template), safe="/%:@,")
    return _filled(path + mark + quote(query, safe="%&=+,:@/"), template)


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
