"""Who did something."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.json import as_object, as_text


@dataclass(frozen=True)
class User:
    """`user_id` is empty unless the app has the scope for it."""

    #: The user's id for this app, which starts with ``ou_``.
    open_id: str
    #: The id that all apps of one developer share, which starts with ``on_``.
    union_id: str = ""
    #: The user's id within their tenant.
    user_id: str = ""
    #: The user's name. Events carry ids only: `Api.user` and `Api.members` give it.
    name: str = field(default="", compare=False)
    #: The user's email address. Empty unless the app has the scope for it.
    email: str = field(default="", compare=False, repr=False)
    #: The URL of the user's picture.
    avatar_url: str = field(default="", compare=False, repr=False)
    #: The user's tenant. Only `Api.finish_authorization` gives it.
    tenant_key: str = field(default="", compare=False, repr=False)


def user_of(value: object) -> User:
    ids = as_object(value)
    return User(*(as_text(ids.get(name)) for name in ("open_id", "union_id", "user_id")))


def kind_of_id(id: str) -> str:
    return {"ou_": "open_id", "on_": "union_id"}.get(id[:3], "user_id")
