"""The embedded platform's pins, buzzes, cards for one member, and groups that the bot makes."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable

import trio

from .._base.json import Object, as_list, as_object, as_text
from ._card_rules import check_card
from ._directory import Directory, owner_of
from ._gateway import Delivery
from ._history import find
from ._rooms import BOT_OPEN_ID, Posted, Room, State
from ._rules import Call, Refusal, require
from ._world import KEPT, keep


def _ids(call: Call, field: str, most: int, code: int) -> list[str]:
    ids = [as_text(id) for id in as_list(call.body.get(field))]
    require(len(ids) <= most, code, f"{field} holds {most} at most")
    return ids


class Everyday:
    #: Makes a delivery for an app, of an event's type and body.
    delivery: Callable[..., Delivery]

    def __init__(self, state: State, directory: Directory) -> None:
        self._state = state
        self._directory = directory
        self._uuids: dict[tuple[str, ...], tuple[float, str]] = {}
        self.pinned: dict[str, Posted] = {}
        #: Each is a message, and the open id of the user that it was for.
        self.buzzes: deque[tuple[Posted, str]] = deque(maxlen=KEPT)
        self.whispers: deque[tuple[Posted, str]] = deque(maxlen=KEPT)

    def pin(self, call: Call) -> Object:
        posted = find(self._state, as_text(call.body.get("message_id")))
        keep(self.pinned, posted.id, posted)
        return {"pin": {"message_id": posted.id, "chat_id": posted.chat.id}}

    def buzz(self, call: Call) -> Object:
        posted, ids = find(self._state, call.ids[0]), _ids(call, "user_id_list", 200, 230001)
        require(posted.sender == BOT_OPEN_ID, 230012, "not the bot's message")
        require(call.request.query.get("user_id_type"), 230001, "user_id_type is missing")
        members = [id for id in ids if id in posted.chat.members]
        require(members, 230001, "none of these users is in the chat")
        self.buzzes.extend((posted, id) for id in members)
        return {"invalid_user_id_list": [id for id in ids if id not in members]}

    def whisper(self, call: Call) -> Object:
        body, state = call.body, self._state
        room = self._group(as_text(body.get("chat_id")), 230002)
        user = as_text(body.get("open_id")) or owner_of(as_text(body.get("email")), state)
        require(user in room.members, 230001, "the user is not in the chat")
        require(body.get("msg_type") == "interactive", 230001, "msg_type must be interactive")
        check_card(card := as_object(body.get("card")), 230025)
        posted = Posted(state.world.new_id("om"), room, "interactive", card, BOT_OPEN_ID)
        self.whispers.append((posted, user))
        return {"message_id": posted.id}

    def create_chat(self, call: Call) -> Object:
        state, owner = self._state, as_text(call.body.get("owner_id"))
        uuid = call.request.query.get("uuid", "")
        require(len(uuid) <= 50, 232001, "uuid is over 50 characters")
        earlier = self._uuids.get(repeat := (call.app_id, call.tenant, owner, uuid))
        if earlier and trio.current_time() - earlier[0] < 10 * 3600:
            return {"chat_id": earlier[1]}
        members = {*_ids(call, "user_id_list", 50, 232001), owner} - {""}
        require(members <= state.names.keys(), 232043, "some of these users do not exist")
        deliver = functools.partial(self.delivery, call.app_id, tenant=call.tenant)
        room = Room(state.world.new_id("oc"), True, deliver, state, call.tenant)
        keep(state.rooms, room.id, room).members = members
        about = {name: as_text(call.body.get(name)) for name in ("name", "description", "owner_id")}
        keep(self._directory.created, room.id, about)
        if uuid:
            keep(self._uuids, repeat, (trio.current_time(), room.id))
        return {"chat_id": room.id, **about}

    def add_members(self, call: Call) -> Object:
        room, ids = self._group(call.ids[0], 232006), _ids(call, "id_list", 50, 232001)
        unknown = [id for id in ids if id not in self._state.names]
        require(ids, 232027, "id_list is empty")
        is_lenient = call.request.query.get("succeed_type") == "1"
        require(is_lenient or not unknown, 232043, "some of these users do not exist")
        room.members.update(id for id in ids if id not in unknown)
        return {"invalid_id_list": [], "not_existed_id_list": unknown}

    def _group(self, chat_id: str, code: int) -> Room:
        room = self._state.rooms.get(chat_id)
        if room is None or not room.group:
            raise Refusal(code, "no such group")
        return room
