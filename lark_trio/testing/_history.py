"""Reading the embedded platform's chats back: a message, a history, the members."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from .._base.json import Object, as_object, as_text
from .._content.received_card import NO_DIGEST
from ._bot_message import AT_TAG, BotMessage
from ._rooms import Posted, State
from ._rules import Call, Refusal, page, require


def find(state: State, message_id: str) -> Posted:
    posted = state.messages.get(message_id)
    if posted is None:
        raise Refusal(230001, "no such message")
    require(not posted.recalled, 230011, "the message was recalled")
    return posted


def describe(posted: Posted, whole_cards: bool = False) -> Object:
    mentions = _mentions(posted)
    content = json.dumps(_content(posted, mentions, whole_cards))
    sender = {"id": posted.sender, "id_type": "open_id", "sender_type": "user"}
    if posted.app_id:
        sender = {"id": posted.app_id, "id_type": "app_id", "sender_type": "app"}
    optional: Object = {**posted.links, "upper_message_id": posted.upper_id, "mentions": mentions}
    return {
        "message_id": posted.id,
        "chat_id": posted.chat.id,
        "msg_type": posted.kind,
        "create_time": str(int(posted.created * 1000)),
        "deleted": posted.recalled,
        "updated": posted.edits > 0,
        "sender": sender,
        "body": {"content": "This message was recalled" if posted.recalled else content},
        **{name: value for name, value in optional.items() if value},
    }


def _mentions(posted: Posted) -> list[Object]:
    """Unlike an event's, each has a plain string as its ``id``."""
    if not posted.app_id:
        return [m | {"id": as_object(m.get("id")).get("open_id")} for m in posted.mentions]
    pinged = dict.fromkeys(who for who in BotMessage(posted).pinged if who != "all")
    names = posted.chat.state.names
    return [
        {"key": f"@_user_{number}", "id": who, "name": names.get(who, "")}
        for number, who in enumerate(pinged, 1)
    ]


def _content(posted: Posted, mentions: list[Object], whole_cards: bool) -> Object:
    def key(tag: re.Match[str]) -> str:
        return next((m["key"] for m in mentions if m["id"] == tag[1]), "@_all")

    if posted.app_id and posted.kind == "text":
        text = AT_TAG.sub(key, as_text(posted.content.get("text")))
        wrapped = "".join(f"<p>{line}</p>" for line in text.split("\n"))
        return {"text": wrapped if posted.edits else text}
    if posted.app_id and posted.kind == "interactive" and not whole_cards:
        is_new = posted.content.get("schema") == "2.0"
        text = f"{NO_DIGEST}，以查看内容" if is_new else BotMessage(posted).text
        return {"title": None, "elements": [[{"tag": "text", "text": text}]]}
    return posted.content


def _wants_whole_cards(call: Call) -> bool:
    return call.request.query.get("card_msg_content_type") == "user_card_content"


def _with_all_it_holds(posted: Posted) -> Iterator[Posted]:
    yield posted
    for inner in posted.holds:
        yield from _with_all_it_holds(inner)


class History:
    def __init__(self, state: State) -> None:
        self._state = state

    def get(self, call: Call) -> Object:
        found = _with_all_it_holds(find(self._state, call.ids[0]))
        return {"items": [describe(posted, _wants_whole_cards(call)) for posted in found]}

    def messages(self, call: Call) -> Object:
        query = call.request.query
        container, order = query.get("container_id", ""), query.get("sort_type", "ByCreateTimeAsc")
        require(order in ("ByCreateTimeAsc", "ByCreateTimeDesc"), 230001, "unknown sort_type")
        if query.get("container_id_type") == "thread":
            found = self._of_topic(container)
        else:
            found = self._of_chat(container, query.get("start_time"), query.get("end_time"))
        if query.get("container_id_type") == "chat":  # of a topic, it lists only the root
            found = [posted for posted in found if not posted.in_thread]
        answer = page(call, found[:: -1 if order.endswith("Desc") else 1], 50, 230001)
        return answer | {"items": [describe(p, _wants_whole_cards(call)) for p in answer["items"]]}

    def members(self, call: Call) -> Object:
        room = self._state.rooms.get(call.ids[0])
        if room is None:
            raise Refusal(232006, "no such chat")
        members = [
            {"member_id_type": "open_id", "member_id": who, "name": self._state.names.get(who, "")}
            for who in sorted(room.members)
        ]
        return page(call, members, 100, 232001) | {"member_total": len(members)}

    def _of_topic(self, thread_id: str) -> list[Posted]:
        everything = self._state.messages.values()
        found = [p for p in everything if p.thread_id == thread_id and not p.upper_id]
        require(thread_id and found, 230001, "no such topic")
        return found

    def _of_chat(self, chat_id: str, start: str | None, end: str | None) -> list[Posted]:
        room = self._state.rooms.get(chat_id)
        if room is None:
            raise Refusal(230002, "no such chat")
        start, end = start or "0", end or "9" * 10
        require(re.fullmatch(r"\d{1,10} \d{1,10}", f"{start} {end}"), 230001, "times are seconds")
        return [posted for posted in room.history if int(start) <= int(posted.created) <= int(end)]
