"""What was said in a message's conversation, read back from the platform."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._api.api import BaseApi
from .._base.errors import ApiError
from .._base.json import Object, as_object, as_text
from . import fetching

if TYPE_CHECKING:
    from .api import Api

#: How many messages that are not wanted are passed over in a listing.
MAX_PASSED = 500
#: The user is outside the app's range of contacts, or unknown to its tenant.
_NAMELESS = (41050, 41012)


@dataclass(frozen=True)
class Turn:
    """One message of a transcript."""

    #: ``"assistant"`` for this bot, and ``"user"`` for everybody else, other bots too.
    role: str
    #: Who said it. An id stands in for a name that the platform withholds.
    name: str
    #: As `Message.text` gives it. Of the bot's own card, only the answer.
    text: str


async def before(api: BaseApi, last: Object, is_direct: bool, count: int) -> list[Object]:
    """Up to `count` messages of `last`'s conversation that came before it, oldest first."""
    topic, root = (
        as_text(last.get("thread_id")),
        as_text(last.get("root_id") or last.get("parent_id")),
    )
    chat_id, is_whole_chat = as_text(last.get("chat_id")), is_direct and not topic
    if not count or not (is_whole_chat or root):
        return []
    found: list[Object] = []
    until, passed, is_earlier = fetching.written_at(last), 0, False
    with fetching.listing():
        async for item in fetching.newest_first(api, topic or chat_id, until=until):
            id = as_object(item).get("message_id")
            is_earlier = is_earlier or fetching.written_at(as_object(item)) < until
            belongs = id and (is_whole_chat or topic or root in (id, item.get("root_id")))
            if is_earlier and belongs and _was_said(item):
                found.append(item)
            else:
                passed += 1
            is_earlier = is_earlier or id == last.get("message_id")
            if len(found) == count or (id == root and not is_whole_chat):
                return found[::-1]
            if passed == MAX_PASSED:
                break
    if not is_whole_chat:
        found += await _quoted(api, last, root, found, count - len(found))
    return found[::-1]


def _was_said(item: Object) -> bool:
    return not item.get("deleted") and item.get("msg_type") != "system"


async def _quoted(
    api: BaseApi, last: Object, root: str, listed: list[Object], count: int
) -> list[Object]:
    """What `last` replies to, and so on up to `root`, where the listing has not reached that."""
    known = {item["message_id"]: item for item in listed}
    found: list[Object] = []
    item: Object | None = last
    while len(found) < count:
        wanted = as_text(as_object(item).get("parent_id")) or root
        if (item := known.pop(wanted, None)) is None:
            item = await fetching.unless_gone(api, wanted)
            found += [item] if item else []
        if wanted == root:
            break
    return found


async def name_of(api: Api, open_id: str) -> str:
    try:
        return (await api.user(open_id)).name
    except ApiError as error:
        if error.code not in _NAMELESS:
            raise
        return open_id
