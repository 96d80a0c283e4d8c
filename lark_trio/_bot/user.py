"""Who did something."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._base.json import as_object, as_text


@dataclass(frozen=True)
class User:
    """`user_id` is empty unless the app has the scope for it."""

    open_id: str
    union_id: str = ""
    user_id: str = ""
    #: Events carry ids only. `Api.user` gives all of these, and `Api.members` the name.
    name: str = field(default="", compare=False)
    email: str = field(default="", compare=False, repr=False)
    avatar_url: str = field(default="", compare=False, repr=False)
    #: Only `Api.finish_authorization` gives it.
    tenant_key: str = field(default="", compare=False, repr=False)


def user_of(value: object) -> User:
    ids = as_object(value)
    return User(*(as_text(ids.get(name)) for name in ("open_id", "union_id", "user_id")))
