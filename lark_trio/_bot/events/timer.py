"""The event of a timer or a schedule."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any

from ..._api import messages
from ..._base.json import as_text
from ..._wire.envelope import TIMER
from .replying import Replyable


class Timer(Replyable):
    """A timer that has fallen due, or a tick of a schedule.

    One that was set through an event has that event's `state`, and `reply` goes to its chat.
    """

    @property
    def name(self) -> str:
        """What it was scheduled as."""
        return self.type.removeprefix(TIMER)

    @property
    def key(self) -> str:
        """Its key. Empty for a tick."""
        return as_text(self._envelope.body.get("key"))

    @property
    def chat_id(self) -> str:
        """The chat of the event that set it. Empty if there was none."""
        return self._envelope.chat_id

    @property
    def data(self) -> Any:
        """What it was scheduled with. An empty dict if that was nothing."""
        return self._envelope.body.get("data")

    @property
    def due(self) -> datetime:
        """When it was to run, in UTC. After ticks were missed, this is the first of them."""
        return datetime.fromtimestamp(self._envelope.body.get("due", 0), timezone.utc)

    def _whose(self) -> tuple[str, str]:
        return self._envelope.chat_id, self._envelope.actor

    def _topic(self) -> tuple[str, str]:
        body = self._envelope.body
        return as_text(body.get("root_id")), as_text(body.get("message_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        (chat_id, open_id), (root_id, message_id) = self._whose(), self._topic()
        if in_thread:
            if not message_id:
                raise ValueError("no message set this timer, so it has no topic: drop in_thread=")
            return messages.to_message(root_id or message_id, True, chat_id)
        if not chat_id and not open_id:
            raise ValueError("no event in a chat set this timer: use timer.api.send(chat_id, ...)")
        return messages.to_receiver(chat_id or open_id, "chat_id" if chat_id else "open_id")
