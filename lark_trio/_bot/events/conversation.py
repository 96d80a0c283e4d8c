"""A direct chat, or in a group a topic or a chain of replies."""

from __future__ import annotations

import re
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec import structs

from ..._api import messages, sending
from ..._api.sending import SentMessage
from ..._api.streams.answer import Options
from ..._api.streams.stream import Stream
from ..._content.writing import Content
from ..._wire import conversations
from ..._wire.envelope import scoped
from ..state.log import Log
from ..state.maps import StateMap
from .context import Context
from .streaming import stoppable

if TYPE_CHECKING:
    from ..api import Api
    from .event import Event

_KEY = re.compile(r"(?:([\w-]+)/)?(oc_[\w-]+(?::[\w-]+)?)")


class Conversation:
    """A direct chat, or in a group a topic or a chain of replies, with its first message."""

    def __init__(self, context: Context, name: str) -> None:
        values, host, tenant = context.transport.values, context.host, context.transport.tenant_key
        #: The same for all of its events, on any replica. `Client.conversation` takes it.
        self.key = scoped(tenant, name)
        #: What the bot remembers of it.
        self.state = StateMap(values, host, tenant, "conversation", name)
        #: Its history, as the bot writes it.
        self.log = Log(values, host, self.key)
        self._followed = StateMap(values, host, tenant, "followed")
        self._context, self._name = context, name
        self._chat_id, self._root = conversations.parts_of(name)

    def __repr__(self) -> str:
        return f"<Conversation {self.key!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.key)

    async def reply(
        self, content: Content, *, in_thread: bool = False, or_send: bool = False
    ) -> SentMessage:
        """Send to the direct chat, or reply to the first message, in its topic if it has one.

        The arguments are as for `Message.reply`. In a direct chat they change nothing.
        """
        destination = self._destination(in_thread, or_send)
        return await sending.post(self._context.transport, destination, content)

    def stream(
        self,
        *,
        in_thread: bool = False,
        or_send: bool = False,
        placeholder: str = "",
        stop_button: str = "",
        interruptible: bool = False,
        interval: float | None = None,
    ) -> AbstractAsyncContextManager[Stream]:
        """Like `Message.stream`, for an answer that goes where `reply` does."""
        options = Options(placeholder, stop_button, interval=interval)
        destination = self._destination(in_thread, or_send)
        return stoppable(self._context, destination, options, interruptible, self._chat_id)

    async def follow(self, *, ttl: float | timedelta = 3600) -> None:
        """Have its events pass `filters.followed` for `ttl` seconds from now."""
        await self._followed.set(self._name, True, ttl)

    async def unfollow(self) -> None:
        """End that at once."""
        await self._followed.delete(self._name)

    def _destination(self, in_thread: bool, or_send: bool) -> messages.Destination:
        where = messages.to_receiver(self._chat_id, "chat_id")
        if self._root:
            reply = messages.to_message(self._root, in_thread, self._chat_id)
            where = messages.or_to_chat(reply, self._chat_id) if or_send else reply
        return structs.replace(where, conversation=self._name)


async def is_followed(event: Event) -> bool:
    name = event._envelope.conversation
    return bool(name and await event.conversation._followed.get(name))


def by_key(api: Api, key: object) -> Conversation:
    """A store app's keys name their tenant."""
    found = _KEY.fullmatch(key.strip()) if isinstance(key, str) else None
    if found is None or bool(found[1]) != (api._context.transport.store_app is not None):
        raise ValueError(f"{key!r} is not the key of a conversation: give event.conversation.key")
    return Conversation((api.for_tenant(found[1]) if found[1] else api)._context, found[2])
