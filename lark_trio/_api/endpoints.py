"""Which endpoint a path belongs to, whatever its ids: for metrics and for rate limits."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from .paths import template_of

_PLACEHOLDER = re.compile(r"\{\w+\}")
_VERSION = re.compile(r"v\d\d?")
#: The platform's names are lower-case words. Its ids have digits, capitals or a prefix.
_NAME = re.compile(r"(?!(?:o[a-z]{1,2}|cli|img)_)[a-z]{1,20}(?:[_-][a-z]{1,20}){0,7}")
#: After a collection comes an id, which a tenant may have made a word, or else one of these.
_ACTION = re.compile(
    r"(?:batch|bulk|create|delete|download|filter|find|get|list|merge|mget|patch|query|remove"
    r"|search|subscribe|unsubscribe|update|upload|add|is|me)(?:_[a-z_]+)?|primary"
)


class Endpoint(NamedTuple):
    #: Such as ``POST /im/v1/messages/{message_id}/reply``.
    label: str
    #: The same for all callers, whatever they name its placeholders.
    key: str


def endpoint_of(method: str, path: str) -> Endpoint:
    return _endpoint(method, template_of(path))


@functools.lru_cache(maxsize=256)
def _endpoint(method: str, template: str) -> Endpoint:
    """Even a template may have an id written into it. In doubt, a segment is taken for one."""
    shown: list[str] = []
    for segment in template.strip("/").split("/"):
        in_collection = len(shown) > 2 and shown[-1].endswith("s")
        is_name = (_ACTION if in_collection else _NAME).fullmatch(segment)
        known = is_name or _VERSION.fullmatch(segment) or _PLACEHOLDER.fullmatch(segment)
        shown.append(segment if known else "{id}")
    label = f"{method} /{'/'.join(shown)}"
    return Endpoint(label, _PLACEHOLDER.sub("*", label))
