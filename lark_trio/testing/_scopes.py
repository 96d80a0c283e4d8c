"""The scopes that the embedded platform's endpoints need, once an app has been published.

This shares nothing with the client's manifest, so that it can referee it.
"""

from __future__ import annotations

from collections.abc import Mapping

from .._wire.needs import Needs
from ._logins import Bearer
from ._rooms import State
from ._rules import Call, Refusal

_SEND = "im:message:send_as_bot im:message im:message:send"
_UPDATE = "im:message:update im:message:send_as_bot im:message"
_READ = "im:message:readonly im:message"
_HISTORY = f"{_READ} im:message.history:readonly"
_REACT = "im:message.reactions:write_only im:message"
_UPLOAD = "im:resource im:resource:upload"
_CARDS = "cardkit:card:write"
_READ_COMMENTS = "docs:document.comment:read drive:drive drive:drive:readonly"
_COMMENT = (
    "docs:document.comment:create docs:document.comment:write_only docs:doc docs:doc:readonly "
    "drive:drive drive:drive:readonly sheets:spreadsheet sheets:spreadsheet:readonly"
)
_GROUP_HISTORY = "im:message.group_msg im:message.group_msg:readonly"
#: Any one of an endpoint's scopes will do. The narrowest comes first.
_ANY_OF = {
    "GET /contact/v3/users/*": "contact:contact.base:readonly contact:contact:access_as_app "
    "contact:contact:readonly contact:contact:readonly_as_app",
    "POST /contact/v3/users/batch_get_id": "contact:user.id:readonly",
    "POST /im/v1/chats": "im:chat:create im:chat",
    "GET /im/v1/chats": "im:chat:read im:chat.group_info:readonly im:chat:readonly im:chat",
    "POST /im/v1/chats/*/members": "im:chat.members:write_only im:chat",
    "POST /im/v1/pins": "im:message.pins:write_only im:message:send_as_bot im:message",
    "PATCH /im/v1/messages/*/urgent_app": "im:message.urgent im:message.urgent:app_send",
    "POST /im/v1/messages/*/forward": "im:message:send_as_bot im:message",
    "POST /ephemeral/v1/send": "im:message:send_as_bot im:message:update im:message",
    "GET /im/v1/chats/*": "im:chat:read im:chat:readonly im:chat",
    "GET /im/v1/chats/*/members": "im:chat.members:read im:chat.group_info:readonly "
    "im:chat:readonly im:chat",
    "POST /im/v1/messages": _SEND,
    "GET /im/v1/messages": _HISTORY,
    "POST /im/v1/messages/*/reply": _SEND,
    "PUT /im/v1/messages/*": _UPDATE,
    "PATCH /im/v1/messages/*": _UPDATE,
    "DELETE /im/v1/messages/*": "im:message:recall im:message:send_as_bot im:message",
    "GET /im/v1/messages/*": _READ,
    "POST /im/v1/messages/*/reactions": _REACT,
    "DELETE /im/v1/messages/*/reactions/*": _REACT,
    "GET /im/v1/messages/*/resources/*": _HISTORY,
    "POST /im/v1/images": _UPLOAD,
    "POST /im/v1/files": _UPLOAD,
    "POST /drive/v1/files/*/comments": _COMMENT,
    "POST /drive/v1/files/*/comments/batch_query": _READ_COMMENTS,
    "GET /drive/v1/files/*/comments/*/replies": _READ_COMMENTS,
    "POST /drive/v1/files/*/comments/*/replies": _COMMENT,
    "POST /interactive/v1/card/update": _UPDATE,
    "POST /cardkit/v1/cards": _CARDS,
    "PUT /cardkit/v1/cards/*": _CARDS,
    "PUT /cardkit/v1/cards/*/elements/*/content": _CARDS,
    "PATCH /cardkit/v1/cards/*/settings": _CARDS,
}


class Scopes:
    def __init__(
        self, published: Mapping[str, Needs], granted: Mapping[Bearer, frozenset[str]], state: State
    ) -> None:
        self._published = published
        self._granted = granted
        self._state = state

    def check(self, route: str, call: Call) -> None:
        """An app that was never published may do anything."""
        if (app := self._published.get(call.app_id)) is None or route not in _ANY_OF:
            return
        if call.user:
            _need(_ANY_OF[route], app.user_scopes, 99991672)
            # A token from `user_token` has no grant behind it.
            granted = self._granted.get(Bearer(call.app_id, call.tenant, call.user))
            _need(_ANY_OF[route], app.user_scopes if granted is None else granted, 99991679)
            return
        _need(_ANY_OF[route], app.scopes, 99991672)
        room = self._state.rooms.get(call.request.query.get("container_id", ""))
        if room is not None and room.group:
            _need(_GROUP_HISTORY, app.scopes, 230027)


def _need(any_of: str, held: frozenset[str], code: int) -> None:
    if held.isdisjoint(scopes := any_of.split()):
        refusal = Refusal(code, "access denied")
        refusal.detail["permission_violations"] = [{"subject": scope} for scope in scopes]
        raise refusal
