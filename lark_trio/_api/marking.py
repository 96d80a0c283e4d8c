"""Drawing people's attention to a message: pins and buzzes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from .._base.errors import ApiError, quoted
from .._base.json import as_list, dump
from .._journal.effects import digest, here
from . import requests
from .messages import MESSAGE
from .paths import fill, with_query
from .scopes import needing
from .transport import Transport

_MOST_BUZZED = 200
#: What the platform says when it can buzz none of them.
_NOT_IN_CHAT = 230001


class Person(Protocol):
    """A `User` or a `Mention`."""

    @property
    def open_id(self) -> str: ...


Users = str | Person | Iterable[str | Person]


def id_of(user: str | Person) -> str:
    if not isinstance(found := getattr(user, "open_id", user), str):
        raise TypeError(f"give an id or a User, not {type(user).__name__}")
    return found.strip()


def ids_of(users: Users) -> tuple[list[str], str]:
    """Each one once, and the kind of id that they all have."""
    many = users if isinstance(users, Iterable) and not isinstance(users, str) else [users]
    ids = list(dict.fromkeys(map(id_of, many)))
    for id in ids:
        if not id or "@" in id or id.startswith("oc_"):
            raise ValueError(
                f"{id!r} is no user's id: for email addresses, get the ids with "
                "api.find_users(emails=[...]), and pass its .values()"
            )
    kinds = {{"ou_": "open_id", "on_": "union_id"}.get(id[:3], "user_id") for id in ids}
    if len(kinds) > 1:
        raise ValueError(f"these users' ids mix {' and '.join(sorted(kinds))}: give one kind")
    return ids, kinds.pop() if kinds else "open_id"


def batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


async def pin(transport: Transport, message_id: str) -> None:
    """Pinning twice is the same as once."""

    async def make() -> None:
        with needing("im:message.pins:write_only"):
            await transport.call("POST", "/im/v1/pins", {"message_id": message_id}, safe=True)

    await transport.run(here().once, f"pin {digest(transport.speaker, message_id)}", make)


async def buzz(transport: Transport, message_id: str, users: Users, safe: bool) -> None:
    ids, kind = ids_of(users)
    path = fill(f"{MESSAGE}/urgent_app", {"message_id": message_id})
    path, missed = with_query(path, {"user_id_type": kind}), []
    for batch in batches(ids, _MOST_BUZZED):
        body = dump({"user_id_list": batch}).encode()
        with needing("im:message.urgent"):
            data = await transport.run(
                requests.make, here(), transport, "PATCH", path, body, {}, safe
            )
        missed += as_list(data.get("invalid_user_id_list"))
    if missed:
        raise ApiError(
            f"the others were buzzed, but not {quoted(', '.join(map(str, missed)))}: add them to "
            "the message's chat",
            code=_NOT_IN_CHAT,
        )
