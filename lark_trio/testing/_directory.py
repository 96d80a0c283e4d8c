"""The embedded platform's users and chats, as the API describes them."""

from __future__ import annotations

from .._base.json import Object, as_list, as_text
from ._rooms import State
from ._rules import Call, Refusal, page, require

_DOMAIN = "@example.com"


def email_of(open_id: str) -> str:
    return open_id.removeprefix("ou_") + _DOMAIN


def owner_of(email: str, state: State) -> str:
    """The open id of the user with this address, or empty."""
    open_id = state.aliases.get(email) or f"ou_{email.lower().removesuffix(_DOMAIN)}"
    return open_id if "@" in email and open_id in state.names else ""


class Directory:
    def __init__(self, state: State) -> None:
        self._state = state
        #: The name, description and owner of each group that the bot has created.
        self.created: dict[str, Object] = {}

    def user(self, call: Call) -> Object:
        """Users here have only an open id."""
        by_open_id = call.request.query.get("user_id_type", "open_id") == "open_id"
        name = self._state.names.get(call.ids[0]) if by_open_id else None
        if name is None:
            raise Refusal(41012, "no such user")
        return {"user": {"open_id": call.ids[0], "name": name, "email": email_of(call.ids[0])}}

    def find(self, call: Call) -> Object:
        emails = [as_text(email) for email in as_list(call.body.get("emails"))]
        require(len(emails) <= 50, 99992402, "50 addresses at most")
        owners = ((email, owner_of(email, self._state)) for email in emails)
        return {"user_list": [{"email": e} | ({"user_id": id} if id else {}) for e, id in owners]}

    def chats(self, call: Call) -> Object:
        groups = [r for r in self._state.rooms.values() if r.group and r.tenant == call.tenant]
        items = [{"chat_id": r.id, "chat_status": "normal", **self._about(r.id)} for r in groups]
        return page(call, items, 100, 232001)

    def chat(self, call: Call) -> Object:
        room = self._state.rooms.get(call.ids[0])
        if room is None:
            raise Refusal(232006, "no such chat")
        counts = {"user_count": str(len(room.members)), "bot_count": "1"}
        if not room.group:
            return {"chat_mode": "p2p", **counts}
        return {"chat_mode": "group", "chat_type": "private", **self._about(room.id), **counts}

    def _about(self, chat_id: str) -> Object:
        return self.created.get(chat_id, {"name": "Group"})
