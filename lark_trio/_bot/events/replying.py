"""Events that can be replied to, and those that can start a conversation."""

from __future__ import annotations

import dataclasses
import functools
import math
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, cast

import trio

from ..._api import messages, sending
from ..._api.sending import SentMessage
from ..._api.streams.answer import Options
from ..._api.streams.pump import Origin
from ..._api.streams.stream import Stream
from ..._content.writing import Content
from ..._wire.envelope import CARD_ACTION, MESSAGE
from ..routing.filter import Condition, Filter, as_filters
from ..routing.routes import Route
from .context import Question, Wanted
from .event import Event

if TYPE_CHECKING:
    from .card_action import CardAction
    from .message import Message


class Replyable(Event):
    """An event with somewhere to reply to."""

    _replies = 0
    #: Whether its handler may have run before. Only a durable inbox knows.
    _ran_before: bool | None = None

    def _destination(self, in_thread: bool) -> messages.Destination:
        raise NotImplementedError

    def _next_seed(self) -> str:
        self._replies += 1
        return f"{self._envelope.key}/{self._replies}"

    async def reply(self, content: Content, *, in_thread: bool = False) -> SentMessage:
        """Reply. If the handler runs again within an hour, the same reply is not repeated."""
        destination = self._destination(in_thread)
        return await sending.post(self._context.transport, destination, content, self._next_seed())

    def stream(
        self, *, in_thread: bool = False, placeholder: str = "", interval: float = Options.interval
    ) -> AbstractAsyncContextManager[Stream]:
        """Reply with Markdown that grows as it is written. See `Message.stream`."""
        origin = Origin(self._next_seed(), self._ran_before)
        options = Options(placeholder, interval=interval)
        return sending.stream(
            self._context.transport, self._destination(in_thread), origin, options
        )


class InChat(Replyable):
    """Something that a user did in a chat, which can start a conversation."""

    #: The topic that its waits stay in. A click does not tell its own.
    _topic: str | None = None
    #: The messages of its conversation, any of which a topic may grow from. Made when first needed.
    _said: set[str] | None = None

    @property
    def chat_id(self) -> str:
        """The chat that it happened in."""
        return self._envelope.chat_id

    @property
    def message_id(self) -> str:
        """The message that `reply` answers."""
        raise NotImplementedError

    def _destination(self, in_thread: bool, or_send: bool = False) -> messages.Destination:
        reply = messages.to_message(self.message_id, in_thread, self.chat_id)
        if or_send and self.chat_id:
            return messages.or_to_chat(reply, self.chat_id, self._envelope.root_id)
        return reply

    async def reply(
        self, content: Content, *, in_thread: bool = False, or_send: bool = False
    ) -> SentMessage:
        """Reply. If the handler runs again within an hour, the same reply is not repeated.

        If this message has been recalled, that is an `ApiError`. With `or_send`, the answer goes to
        its topic or its chat instead.
        """
        destination = self._destination(in_thread, or_send)
        sent = await sending.post(self._context.transport, destination, content, self._next_seed())
        self._note(*sent.parts)
        return sent

    def stream(
        self,
        *,
        in_thread: bool = False,
        or_send: bool = False,
        placeholder: str = "",
        stop_button: str = "",
        interval: float = Options.interval,
    ) -> AbstractAsyncContextManager[Stream]:
        """Reply with Markdown that grows as it is written.

        :param placeholder: Plain text to show at once, until the answer begins.
        :param stop_button: The label of a button with which this user can cancel the block.
        :param interval: The seconds between updates of the card.
        """
        origin = Origin(self._next_seed(), self._ran_before)
        value = {"stop_stream": origin.seed}
        options = Options(placeholder, stop_button, value, interval)
        pressed = functools.partial(self._until_pressed, value) if stop_button else None
        destination = self._destination(in_thread, or_send)
        return sending.stream(self._context.transport, destination, origin, options, pressed)

    async def _until_pressed(self, value: object) -> None:
        """On Trio. Other users' presses are answered too, and change nothing."""
        context, asker = self._context, self._envelope
        # No middleware: the bot may know nothing of clicks, and this user has been let in.
        route = Route.of_wait((Filter(lambda click: click.value == value),), self._scopes, ())
        wanted = Wanted(
            CARD_ACTION, self.chat_id, "", route, in_background=True, tenant=asker.tenant
        )
        while True:
            try:
                taken = await context.session.wait_for(asker, context, wanted, math.inf, None)
            except RuntimeError:  # the client is not serving, so no press can come
                await trio.sleep_forever()
            taken.settle(True)
            await context.session.answer(taken.event._envelope, b"")
            if taken.event._envelope.actor == asker.actor:
                return

    async def wait_for_message(
        self, *filters: Condition, timeout: float, anyone: bool = False
    ) -> Message:
        """This user's next message in this chat and topic that passes `filters` and middleware.

        No ordered handler then gets it. Raises the built-in `TimeoutError` after `timeout` seconds.
        """
        wanted = dataclasses.replace(
            self._wanted(MESSAGE, anyone, filters),
            thread_id=self._topic,
            roots=frozenset(self._note(self.message_id) - {""}),
        )
        return cast("Message", await self._wait(wanted, timeout))

    async def wait_for_click(
        self, card: SentMessage | None = None, *, timeout: float, anyone: bool = False
    ) -> CardAction:
        """This user's next click on `card`, or on any card in this chat."""
        return cast("CardAction", await self._wait(self._click_on(card, anyone), timeout))

    async def ask(
        self, card: dict[str, Any], *, timeout: float, anyone: bool = False, in_thread: bool = False
    ) -> CardAction:
        """Reply with `card`, and wait for this user's click on it, however soon that comes."""
        if not isinstance(card, dict):
            raise TypeError(
                f"ask takes a card, not {type(card).__name__}: for a question in words, reply "
                "and then wait_for_message"
            )

        async def question() -> Wanted:
            return self._click_on(await self.reply(card, in_thread=in_thread), anyone)

        return cast("CardAction", await self._wait(self._click_on(None, anyone), timeout, question))

    def _note(self, *message_ids: str) -> set[str]:
        if self._said is None:
            self._said = set()
        self._said.update(message_ids)
        return self._said

    def _wanted(self, kind: str, anyone: bool, conditions: tuple[Condition, ...] = ()) -> Wanted:
        route = Route.of_wait(as_filters(conditions), self._scopes, self._passed)
        actor = "" if anyone else self._envelope.actor
        return Wanted(kind, self.chat_id, actor, route, tenant=self._envelope.tenant)

    def _click_on(self, card: SentMessage | None, anyone: bool) -> Wanted:
        wanted = self._wanted(CARD_ACTION, anyone)
        if card is None or not card.message_id:
            return wanted
        return dataclasses.replace(wanted, chat_id="", card_id=card.message_id)

    async def _wait(
        self, wanted: Wanted, timeout: float, question: Question | None = None
    ) -> InChat:
        if not isinstance(timeout, int | float) or math.isnan(timeout) or timeout < 0:
            raise ValueError(f"timeout must be 0 or more seconds, not {timeout!r}")
        context = self._context
        taken = await context.host.fetch(
            context.session.wait_for, self._envelope, context, wanted, timeout, question
        )
        answer = cast(InChat, taken.event)
        answer._said = self._note(answer.message_id)
        answer._ran_before = None if self._ran_before is None else True  # it has no record here
        if answer._topic is None and answer.chat_id == self.chat_id:
            answer._topic = self._topic
        return answer
