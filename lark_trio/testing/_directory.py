"""The embedded platform's users and chats, as the API describes them."""

from __future__ import annotations

from .._base.json import Object
from ._rooms import State
from ._rules import Call, Refusal


class Directory:
    def __init__(self, state: State) -> None:
        self._state = state

    def user(self, call: Call) -> Object:
        """Users here have only an open id."""
        by_open_id = call.request.query.get("user_id_type", "open_id") == "open_id"
        name = self._state.names.get(call.ids[0]) if by_open_id else None
        if name is None:
            raise Refusal(41012, "no such user")
        return {"user": {"open_id": call.ids[0], "name": name}}

    def chat(self, call: Call) -> Object:
        room = self._state.rooms.get(call.ids[0])
        if room is None:
            raise Refusal(232006, "no such chat")
        counts = {"user_count": str(len(room.members)), "bot_count": "1"}
        if not room.group:
            return {"chat_mode": "p2p", **counts}
        return {"chat_mode": "group", "chat_type": "private", "name": "Group", **counts}
