"""The event that every handler gets."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import structs

from ..._api import messages
from ..._api.sending import SentMessage
from ..._base.errors import final
from ..._journal import steps
from ..._wire.envelope import Envelope
from ..._wire.tenancy import tenant_of
from ..._wire.timers import Setter
from ..._wire.whose import chat_of, user_of
from ..state.maps import StateMap
from ..state.scheduling import Scheduler
from ..state.storable import check_key, encode
from .asking import Asker, check_by
from .context import Context
from .conversation import Conversation

if TYPE_CHECKING:
    from .card_action import CardAction


class Event:
    """One event or callback, in either of the platform's envelopes."""

    _NO_CONVERSATION = "does not tell its conversation: keep a key, for client.conversation(key)"

    def __init__(self, envelope: Envelope, context: Context) -> None:
        #: The event's type, such as ``"im.message.receive_v1"``.
        self.type = envelope.type
        #: The platform's event id. A redelivery keeps it.
        self.id = envelope.id
        #: The payload as it arrived.
        self.raw = envelope.raw
        #: Whether the platform waits for a result, as for a card click.
        self.is_callback = envelope.is_callback
        #: The HTTP API of the client that got this event, in the event's tenant.
        self.api = context.api
        self._envelope = envelope
        self._context = context

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.type!r} id={self.id!r}>"

    @property
    def data(self) -> dict[str, Any]:
        """The body: the envelope's ``event``."""
        return self._envelope.body

    @property
    def tenant_key(self) -> str:
        """The tenant that it happened in, for `Api.for_tenant`. Empty if it names none."""
        return tenant_of(self.raw) or self._context.transport.tenant_key

    @property
    def created_at(self) -> datetime | None:
        """When the platform made this event, in UTC. A redelivery can be hours later."""
        return self._envelope.created_at

    @property
    def attempt(self) -> int:
        """1 in the first run, and one more after each run that has failed."""
        run = self._context.run
        return 1 if run is None else run.attempt

    @property
    def conversation(self) -> Conversation:
        """That of a message, of the card that was clicked, or of the event that set a timer.

        For an event that has none, this raises `ValueError`.
        """
        if name := self._envelope.conversation:
            return Conversation(self._context, name)
        raise final(ValueError(f"{self!r} {self._NO_CONVERSATION}"))

    @property
    def state(self) -> StateMap:
        """What the bot remembers of this user in this chat."""
        return self._state(*self._whose())

    @property
    def chat_state(self) -> StateMap:
        """What the bot remembers of this chat."""
        return self._state(self._whose()[0])

    @property
    def app_state(self) -> StateMap:
        """The `state` of the client that got this event. A store app has one for each tenant."""
        return self._state()

    async def schedule(
        self,
        name: str,
        data: Any = None,
        *,
        after: float | timedelta | None = None,
        at: datetime | None = None,
        key: str | int | None = None,
    ) -> str:
        """Like `Client.schedule`. The timer has this event's chat, user and tenant.

        So has its `key`: another user's timer, or the client's, is another timer.
        """
        return await self._scheduler().schedule(name, data, after, at, key)

    async def unschedule(self, name: str, *, key: str | int) -> bool:
        """Like `Client.unschedule`, for a timer of this event's chat and user."""
        return await self._scheduler().unschedule(name, key)

    async def answer(self, result: dict[str, Any] | None = None) -> bool:
        """Acknowledge now, with a callback's `result`, and carry on.

        Returns false if the event had been answered already.
        """
        encoded, run = self._encode(result), self._context.own_run
        return run is not None and await self._context.host.engine(
            run.answer, self._envelope, encoded
        )

    async def step(self, name: str, fn: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        """Run ``await fn(*args)`` once for this event, however often its handler runs.

        The result must be JSON, and comes back through JSON. If `fn` raises or is cut off, it runs
        again. No two steps of a run have the same `name`.
        """
        if not callable(fn):
            raise TypeError(
                "a step takes an async function and its arguments: step(name, fn, *args)"
            )
        limit = self._context.transport.settings.limits.journal_bytes
        call, as_json = functools.partial(fn, *args), functools.partial(encode, limit=limit)
        return await steps.step(self._context.host, check_key(name), call, as_json)

    async def sleep(self, delay: float | timedelta) -> None:
        """Wait for up to 14 days. Like any wait, it outlives a restart and holds up nothing."""
        await self._asker.sleep(delay)

    async def ask(
        self,
        card: dict[str, Any],
        *,
        timeout: float | timedelta,
        to: str | None = None,
        by: str | Iterable[str] | None = None,
        anyone: bool = False,
        in_thread: bool = False,
        name: str | None = None,
    ) -> CardAction:
        """Send `card`, and wait for a click on it, however soon that comes.

        Raises the built-in `TimeoutError` after `timeout`, which is 14 days at most.

        :param to: A user or a chat, as for `Api.send`. By default the card is a reply.
        :param by: The ids of those who may answer. By default that is the user whom it went to.
        :param anyone: Whoever sees the card may answer.
        :param name: What a later run knows the question by, so that the card may change.
        """
        asker = self._asker
        if to is None:
            where, users = self._for_card(self._destination(in_thread)), asker.users(by, anyone)
        elif in_thread:
            raise ValueError(
                "a card that goes to= somebody is no reply, and has no topic: drop one"
            )
        elif not to.startswith("oc_"):  # nobody else can click in a user's chat with the bot
            where, users = messages.to_receiver(to, None), check_by(by, anyone)
        elif to == asker.chat_id or by is not None or anyone:
            where, users = messages.to_receiver(to, None), asker.users(by, anyone)
        else:
            raise ValueError("say who may answer in that chat, with by= or anyone=True")
        click: CardAction = await asker.ask(card, where, users, timeout, name)
        return click

    async def wait_for_click(
        self,
        card: SentMessage | None = None,
        *,
        timeout: float | timedelta,
        by: str | Iterable[str] | None = None,
        anyone: bool = False,
        name: str | None = None,
    ) -> CardAction:
        """This user's next click on `card`, or on an unanswered card of this run's in this chat.

        The other arguments are as for `ask`.
        """
        if not isinstance(card, SentMessage | None):
            raise TypeError(
                "wait_for_click takes what `reply` or `send` returned: or use ask(card)"
            )
        asker, parts = self._asker, card.parts if card else None
        click: CardAction = await asker.click(parts, asker.users(by, anyone), timeout, name)
        return click

    @property
    def _asker(self) -> Asker:
        return Asker(self._context, self._envelope, *self._whose())

    def _destination(self, in_thread: bool) -> messages.Destination:
        raise ValueError(f"{self!r} has nowhere to reply to: say where the card goes, with to=")

    def _for_card(self, reply: messages.Destination) -> messages.Destination:
        """A click on a card that answers this event belongs to its conversation."""
        return structs.replace(reply, conversation=self._envelope.conversation)

    async def _conclude(self, result: object) -> bytes:
        """What its ack carries, now that its handler has returned `result`."""
        return self._encode(result)

    def _whose(self) -> tuple[str, str]:
        """The chat and the user's open id, where it tells them."""
        return chat_of(self._envelope), user_of(self._envelope)

    def _state(self, *owner: str) -> StateMap:
        transport = self._context.transport
        return StateMap(transport.values, self._context.host, transport.tenant_key, *owner)

    def _scheduler(self) -> Scheduler:
        host, transport = self._context.host, self._context.transport
        where = *self._whose(), *self._topic(), self._envelope.conversation
        setter = Setter(transport.tenant_key, *where)
        if (run := self._context.run) is None:
            return Scheduler(transport.values, host, setter)
        return Scheduler(transport.values, host, setter, run.let_in)

    def _topic(self) -> tuple[str, str]:
        """The message that its topic grew from, if it is in one, and its own."""
        return self._envelope.root_id, self._envelope.message_id

    def _encode(self, result: object) -> bytes:
        """A handler's result as the ack carries it. Only a dict is a result."""
        if not isinstance(result, dict):
            return b""
        try:
            return msgspec.json.encode(result)
        except TypeError as error:
            raise TypeError(f"a callback's result must be JSON: {error}") from None
