"""Each shape of paging: where a page keeps its items and its token, and where the token goes."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._base.errors import ApiError
from .._base.json import Object, as_object

Token = str | int

#: How many tokens are remembered, to see an endpoint go round in a circle.
REMEMBERED = 1000
_TOKENS = ("page_token", "next_page_token")
#: Signs of a further page, in shapes that we do not follow.
_FOREIGN = ("hasMore", "has_next", "has_next_page", "next_cursor", "next_offset", "nextPageToken")


@dataclass(frozen=True)
class Query:
    """The request for one page."""

    params: Mapping[str, object]
    json: object

    @property
    def token(self) -> object:
        body = as_object(self.json)
        places = (as_object(body.get("page_request")), body, self.params)
        return next((place["page_token"] for place in places if place.get("page_token")), None)

    def at(self, token: Token, page: Object) -> Query:
        """The request for the page after `page`."""
        body, mark = as_object(self.json), {"page_token": token}
        if "page_request" in body or "page_response" in page:
            paging = as_object(body.get("page_request")) | mark
            return replace(self, json=body | {"page_request": paging})
        pages_in_body = "page_token" in body or "page_size" in body
        return Query({**self.params, **mark}, body | mark if pages_in_body else self.json)


def page_of(answer: Object) -> Object:
    """``data``, with whatever an old endpoint puts beside it."""
    beside = {name: value for name, value in answer.items() if name not in ("code", "msg")}
    if not isinstance(beside.get("data"), dict):
        return beside
    data = beside.pop("data")
    return beside | {k: v for k, v in data.items() if v is not None or k not in beside}


def items_of(page: Object, key: str) -> list[Any]:
    """The list at `key`, which may be dotted. An empty page may leave it out."""
    found: Any = page
    for name in key.split("."):
        found = as_object(found).get(name)
    if found is None and key == "items" and isinstance(page.get("data"), list):
        found = page["data"]
    if isinstance(found, list):
        return found
    if found is None and key in page:
        return []
    if other := next(_lists(page), None):
        raise ValueError(f"the page has no {key!r}: pass items={other!r}")
    if found:
        raise ValueError(f"the page's {key!r} is not a list: use api.request for this endpoint")
    return []


def _lists(page: Object) -> Iterator[str]:
    yield from (name for name, value in page.items() if value and isinstance(value, list))
    for name, value in page.items():
        yield from (f"{name}.{inner}" for inner in _lists(as_object(value)))


def next_token(page: Object, used: deque[str]) -> Token | None:
    """The token of the next page, or None if this is the last."""
    if page.get("trigger_security_conf_limit") is True:
        raise ApiError(
            "the platform cut the list short, as the tenant's security settings limit how many of "
            "a chat's members may be seen: ask its admin, or take that part with api.request"
        )
    marks = page | as_object(page.get("page_response"))
    tokens = [t for t in map(marks.get, _TOKENS) if isinstance(t, str | int) and t != ""]
    more = marks.get("has_more")
    if more is None:
        more = any(tokens)
        if not more and (sign := next(filter(marks.get, _FOREIGN), None)):
            raise ApiError(f"the endpoint pages by {sign!r}: fetch its pages with api.request")
    if not more or more == "false":
        return None
    for token in tokens:
        if str(token) not in used:
            return token
    raise ApiError("the endpoint says that it has more, but gives no new page_token")


class Pages:
    """A class, as an async generator that is left early would need closing."""

    def __init__(self, fetch: Callable[[Query], Awaitable[Object]], first: Query, key: str) -> None:
        self._fetch = fetch
        self._key = key
        self._next: Query | None = first
        self._items: deque[Any] = deque()
        self._used = deque([str(first.token)], maxlen=REMEMBERED)

    def __aiter__(self) -> Pages:
        return self

    async def __anext__(self) -> Any:
        while not self._items:
            if self._next is None:
                raise StopAsyncIteration
            page = page_of(await self._fetch(self._next))
            token = next_token(page, self._used)
            self._items.extend(items_of(page, self._key))
            self._used.append(str(token))
            self._next = None if token is None else self._next.at(token, page)
        return self._items.popleft()
