"""Events that can be replied to."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import TYPE_CHECKING

from ..._api import messages, sending
from ..._api.sending import SentMessage
from ..._api.streams.answer import Options
from ..._api.streams.stream import Stream, writing
from ..._content.writing import Content
from .conditions import Condition, as_filters
from .event import Event
from .streaming import stoppable

if TYPE_CHECKING:
    from .message import Message


class Replyable(Event):
    """An event with somewhere to reply to."""

    async def reply(self, content: Content, *, in_thread: bool = False) -> SentMessage:
        """Reply. If the handler runs again, the same reply is not repeated."""
        destination = self._destination(in_thread)
        if isinstance(content, dict):
            destination = self._for_card(destination)
        return await sending.post(self._context.transport, destination, content)

    def stream(
        self, *, in_thread: bool = False, placeholder: str = "", interval: float | None = None
    ) -> AbstractAsyncContextManager[Stream]:
        """Reply with Markdown that grows as it is written. See `Message.stream`."""
        options = Options(placeholder, interval=interval)
        return writing(
            self._context.transport, self._for_card(self._destination(in_thread)), options
        )

    async def wait_for_message(
        self,
        *filters: Condition,
        timeout: float | timedelta,
        anyone: bool = False,
        name: str | None = None,
    ) -> Message:
        """This user's next message in this chat and topic that passes `filters` and middleware.

        No ordered handler then gets it. The other arguments are as for `ask`. With no `name`, the
        question is the last thing that the handler has said in this chat.
        """
        asker = self._asker
        users = asker.users(None, anyone)
        message: Message = await asker.message(as_filters(filters), users, timeout, name)
        return message


class InChat(Replyable):
    """Something that a user did in a chat."""

    @property
    def chat_id(self) -> str:
        """The chat that it happened in."""
        return self._envelope.chat_id

    @property
    def message_id(self) -> str:
        """The message that `reply` answers."""
        return self._envelope.message_id

    def _destination(self, in_thread: bool, or_send: bool = False) -> messages.Destination:
        reply = messages.to_message(self.message_id, in_thread, self.chat_id)
        if or_send and self.chat_id:
            return messages.or_to_chat(reply, self.chat_id, self._envelope.root_id)
        return reply

    async def reply(
        self, content: Content, *, in_thread: bool = False, or_send: bool = False
    ) -> SentMessage:
        """Reply. If the handler runs again, the same reply is not repeated.

        If this message has been recalled, that is an `ApiError`. With `or_send`, the answer goes to
        its topic or its chat instead.
        """
        destination = self._destination(in_thread, or_send)
        if isinstance(content, dict):
            destination = self._for_card(destination)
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
        """Reply with Markdown that grows as it is written.

        :param placeholder: Plain text to show at once, until the answer begins.
        :param stop_button: The label of a button with which the user whose event is being handled
            can cancel the block.
        :param interruptible: That user's next message in this chat and line cancels the block too,
            and then has its own turn.
        :param interval: The seconds between updates of the card. By default they begin at 0.2, and
            grow as the answer goes on.
        """
        options = Options(placeholder, stop_button, interval=interval)
        where, user = self._for_card(self._destination(in_thread, or_send)), self._envelope.actor
        return stoppable(self._context, where, options, interruptible, self.chat_id, user)
