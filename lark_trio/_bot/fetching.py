"""Fetching messages, as the API describes them."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager
from typing import Any

from .._api.api import BaseApi
from .._api.messages import MESSAGE
from .._api.scopes import needing
from .._base.errors import ApiError
from .._base.json import Object, as_list, as_object, as_text
from .._wire.envelope import moment

RECALLED = 230011
GONE = (RECALLED, 230110)
_PAGE = 50
#: Without it, a card comes as a digest, and a 2.0 card as nothing at all.
_WHOLE_CARDS = {"card_msg_content_type": "user_card_content"}


async def get(api: BaseApi, message_id: str) -> tuple[Object, list[Object]]:
    """A message, and all that it holds if it is a merged forward."""
    with needing("im:message:readonly"):
        data = await api.request(
            "GET", MESSAGE, ids={"message_id": message_id}, params=_WHOLE_CARDS
        )
    items = [as_object(item) for item in as_list(data.get("items"))]
    own = next((item for item in items if item.get("message_id") == message_id), None)
    if own is None or own.get("deleted"):
        raise ApiError(f"the message {message_id} was recalled or deleted", code=RECALLED)
    return own, [item for item in items if item is not own]


async def unless_gone(api: BaseApi, message_id: str) -> Object | None:
    try:
        return (await get(api, message_id))[0]
    except ApiError as error:
        if error.code in GONE:
            return None
        raise


def written_at(item: Object) -> float:
    """In seconds. 0 if it does not say."""
    when = moment(item.get("create_time"))
    return when.timestamp() if when else 0


def unfold(forward_id: str, inside: list[Object]) -> list[Object]:
    """A forward's messages in reading order. Each names the forward that holds it."""
    held: dict[str, list[Object]] = {}
    ids = {as_text(item.get("message_id")) for item in inside} - {""}
    for item in sorted(inside, key=written_at):
        upper = as_text(item.get("upper_message_id"))
        held.setdefault(upper if upper in ids else forward_id, []).append(item)
    ahead, found = held.pop(forward_id, [])[::-1], []
    while ahead:
        item = ahead.pop()
        if nested := held.pop(as_text(item.get("message_id")), None):
            ahead += reversed(nested)
        else:
            found.append(item)
    return found


async def latest(api: BaseApi, container_id: str, limit: int) -> list[Object]:
    """The newest messages of a chat or a topic that are not recalled, oldest first."""
    if not isinstance(container_id, str) or not container_id.startswith(("oc_", "omt_")):
        raise ValueError(
            f"history takes a chat id (oc_...) or a topic's id (omt_...), not {container_id!r}: "
            "pass message.thread_id or message.chat_id"
        )
    check_limit(limit)
    found = []
    with listing():
        async for item in newest_first(api, container_id, min(limit, _PAGE)):
            if isinstance(item, dict) and not item.get("deleted"):
                found.append(item)
            if len(found) == limit:
                break
    return found[::-1]


def check_limit(limit: int) -> None:
    if type(limit) is not int or limit < 1:
        raise ValueError(f"limit must be 1 or more messages, not {limit!r}")


def listing() -> AbstractContextManager[None]:
    return needing("im:message:readonly", "im:message.group_msg")


def newest_first(
    api: BaseApi, container_id: str, page: int = _PAGE, until: float = 0
) -> AsyncIterator[Any]:
    """A chat's or a topic's messages. `until` spares a chat's later ones, to within a second."""
    is_topic = container_id.startswith("omt_")
    params = {
        "container_id_type": "thread" if is_topic else "chat",
        "container_id": container_id,
        "sort_type": "ByCreateTimeDesc",
        "page_size": page,
        **_WHOLE_CARDS,
    }
    if until and not is_topic:
        params["end_time"] = int(until) + 1
    return api.paginate("GET", "/im/v1/messages", params=params)
