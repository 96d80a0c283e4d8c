"""Looking up users and chats."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._api.api import BaseApi
from .._api.scopes import SCOPE_MISSING, needing
from .._base.errors import ApiError
from .._base.json import as_object, as_text
from .._content.labels import any_language
from .events.user import User, kind_of_id, user_of

#: The first lets the app make the request, and the second puts the name in the answer.
_USERS_SCOPE = "contact:contact.base:readonly"
_NAMES_SCOPE = "contact:user.base:readonly"


@dataclass(frozen=True)
class ChatInfo:
    """A group or a direct chat. A direct one has no name, description or owner."""

    #: The chat's id.
    chat_id: str
    #: The group's name.
    name: str
    #: The group's description.
    description: str
    #: Whether it is a one-to-one chat.
    is_direct: bool
    #: An open id. Empty if a bot owns the group.
    owner_id: str


async def user(api: BaseApi, any_id: str) -> tuple[User]:
    params = {"user_id_type": kind_of_id(any_id)}
    with needing(_USERS_SCOPE, _NAMES_SCOPE):
        data = await api.request("GET", "/contact/v3/users/{id}", ids={"id": any_id}, params=params)
    found = as_object(data.get("user"))
    if not (name := as_text(found.get("name") or found.get("en_name"))):
        # The platform refuses nothing here: it leaves out the fields that the app may not see.
        raise ApiError(
            f"the platform withheld the name of {any_id}: grant the scope {_NAMES_SCOPE} in the "
            "developer console and publish a new version",
            code=SCOPE_MISSING,
            scopes=[_NAMES_SCOPE],
        )
    email = as_text(found.get("email")) or as_text(found.get("enterprise_email"))
    avatar_url = as_text(as_object(found.get("avatar")).get("avatar_240"))
    return (replace(user_of(found), name=name, email=email, avatar_url=avatar_url),)


async def chat(api: BaseApi, chat_id: str) -> tuple[ChatInfo]:
    with needing("im:chat:read"):
        found = await api.request("GET", "/im/v1/chats/{chat_id}", ids={"chat_id": chat_id})
    name = as_text(found.get("name") or any_language(found.get("i18n_names")))
    description, owner = as_text(found.get("description")), as_text(found.get("owner_id"))
    return (ChatInfo(chat_id, name, description, found.get("chat_mode") == "p2p", owner),)


async def members(api: BaseApi, chat_id: str) -> tuple[User, ...]:
    pages = api.paginate(
        "GET", "/im/v1/chats/{chat_id}/members", ids={"chat_id": chat_id}, params={"page_size": 100}
    )
    with needing("im:chat.members:read"):
        found = [as_object(member) async for member in pages]
    return tuple(User(as_text(m.get("member_id")), name=as_text(m.get("name"))) for m in found)
