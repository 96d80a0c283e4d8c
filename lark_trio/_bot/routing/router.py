"""The decorators that a client and a `Router` share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextlib import asynccontextmanager
from datetime import tzinfo
from typing import Any, TypeVar, overload

from ..._wire.envelope import CARD_ACTION, MESSAGE, TIMER
from ..events import typed
from ..events.card_action import CardAction
from ..events.comment import COMMENT, Comment, load_if_for_bot
from ..events.conditions import Condition, Filter
from ..events.event import Event
from ..events.message import Message
from ..events.timer import Timer
from ..events.typed import Membership, MenuClick, Reaction
from ..state.scheduling import LONGEST_NAME, check_name
from .checks import (
    check_async,
    check_batch,
    check_filters,
    check_order,
    check_retries,
    check_signature,
    check_type,
)
from .cron import Cron
from .help import asks_for_help, help_text
from .manifest import declared
from .routes import Function, Handler, Scope, name_in_file
from .signatures import (
    CardActionType,
    CommentType,
    MembershipType,
    MenuType,
    MessageType,
    Middleware,
    OnCardAction,
    OnComment,
    OnError,
    OnEvent,
    OnMembership,
    OnMenu,
    OnMessage,
    OnReaction,
    OnTimer,
    Ordered,
    ReactionType,
    Seconds,
    Span,
)

Fn = TypeVar("Fn", bound=Function)
Self = TypeVar("Self", bound="Registry")


class Registry:
    """Of the handlers that match an event, the first registered runs, and ``"*"`` comes last."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def include(self, router: Router) -> None:
        """Put a router's handlers here, after those so far. Later additions to it count too."""
        if not isinstance(router, Router):
            raise TypeError(f"include takes a lark_trio.Router, not {type(router).__name__}")
        self._scope.add(router._scope)

    @overload
    def on(
        self,
        event_type: MessageType,
        *filters: Callable[[Message], object],
        ordered: Ordered[Message] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMessage], OnMessage]: ...
    @overload
    def on(
        self,
        event_type: CardActionType,
        *filters: Callable[[CardAction], object],
        ordered: Ordered[CardAction] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnCardAction], OnCardAction]: ...
    @overload
    def on(
        self,
        event_type: ReactionType,
        *filters: Callable[[Reaction], object],
        ordered: Ordered[Reaction] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnReaction], OnReaction]: ...
    @overload
    def on(
        self,
        event_type: MembershipType,
        *filters: Callable[[Membership], object],
        ordered: Ordered[Membership] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMembership], OnMembership]: ...
    @overload
    def on(
        self,
        event_type: MenuType,
        *filters: Callable[[MenuClick], object],
        ordered: Ordered[MenuClick] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMenu], OnMenu]: ...
    @overload
    def on(
        self,
        event_type: CommentType,
        *filters: Callable[[Comment], object],
        ordered: Ordered[Comment] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnComment], OnComment]: ...
    @overload
    def on(
        self,
        event_type: str,
        *filters: Callable[[Event], object],
        ordered: Ordered[Event] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnEvent], OnEvent]: ...
    def on(
        self,
        event_type: str,
        *filters: Condition,
        ordered: Ordered[Any] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[Any], Any]:
        """Handle events of one type. ``"*"`` gets what no other handler takes, except timers.

        Each decorator takes these.

        :param ordered: A line in which its events run one at a time, as for `on_message`. By
            default they run concurrently.
        :param attempts: How many runs an event gets before it is dead.
        :param retry_for: For how long a failed event is retried.
        """
        return self._route("on", (check_type(event_type),), filters, ordered, attempts, retry_for)

    def on_message(
        self,
        *filters: Callable[[Message], object],
        ordered: Ordered[Message] = True,
        batch: float | None = None,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMessage], OnMessage]:
        """Handle a `Message`. Those of one line run one at a time, in the order of arrival.

        :param ordered: The line: the chat by default, `Event.conversation` for ``"conversation"``,
            the topic for ``"thread"``, the sender for ``"user"``, or what a function makes of the
            message. ``False`` waits in none.
        :param batch: A sender's messages less than this many seconds apart make one run. The
            handler gets the last, and ``message.batch`` has them all.
        """
        return self._route("on_message", (MESSAGE,), filters, ordered, attempts, retry_for, batch)

    def on_card_action(
        self,
        *filters: Callable[[CardAction], object],
        ordered: Ordered[CardAction] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnCardAction], OnCardAction]:
        """Handle a `CardAction`. A returned dict answers it."""
        return self._route("on_card_action", (CARD_ACTION,), filters, ordered, attempts, retry_for)

    def on_reaction(
        self,
        *filters: Callable[[Reaction], object],
        ordered: Ordered[Reaction] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnReaction], OnReaction]:
        """Handle a `Reaction`, added or removed."""
        return self._route("on_reaction", typed.REACTIONS, filters, ordered, attempts, retry_for)

    def on_bot_added(
        self,
        *filters: Callable[[Membership], object],
        ordered: Ordered[Membership] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMembership], OnMembership]:
        """Handle a `Membership` when the bot joins a group."""
        return self._route(
            "on_bot_added", (typed.BOT_ADDED,), filters, ordered, attempts, retry_for
        )

    def on_bot_removed(
        self,
        *filters: Callable[[Membership], object],
        ordered: Ordered[Membership] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMembership], OnMembership]:
        """Handle a `Membership` when the bot leaves a group."""
        return self._route(
            "on_bot_removed", (typed.BOT_REMOVED,), filters, ordered, attempts, retry_for
        )

    def on_menu(
        self,
        *filters: Callable[[MenuClick], object],
        ordered: Ordered[MenuClick] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnMenu], OnMenu]:
        """Handle a `MenuClick`."""
        return self._route("on_menu", (typed.MENU,), filters, ordered, attempts, retry_for)

    def on_comment(
        self,
        *filters: Callable[[Comment], object],
        ordered: Ordered[Comment] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnComment], OnComment]:
        """Handle a `Comment` that mentions the bot. Its text is fetched before `filters` run."""
        return self._route(
            "on_comment",
            (COMMENT,),
            (Filter(load_if_for_bot), *filters),
            ordered,
            attempts,
            retry_for,
        )

    def on_timer(
        self,
        name: str,
        *filters: Callable[[Timer], object],
        ordered: Ordered[Timer] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnTimer], OnTimer]:
        """Handle the `Timer` of each ``schedule(name, ...)`` when it falls due."""
        return self._route(
            "on_timer", (TIMER + check_name(name),), filters, ordered, attempts, retry_for
        )

    def on_schedule(
        self,
        cron: str,
        *,
        timezone: str | tzinfo,
        name: str | None = None,
        ordered: Ordered[Timer] = False,
        attempts: int | None = None,
        retry_for: Seconds | None = None,
    ) -> Callable[[OnTimer], OnTimer]:
        """Handle a `Timer` at each time that a cron expression names.

        :param name: What the inbox knows it by. By default that is made of the handler's file and
            name, so a tick that is missed while those change is not made up for.
        """
        schedule = Cron.parse(cron, timezone)

        def register(fn: OnTimer) -> OnTimer:
            called = name or f"{name_in_file(fn)} {schedule}"[-LONGEST_NAME:]
            if called in self._scope.schedules:
                raise ValueError(f"there is a schedule called {called!r}: give this one a name=")
            self.on_timer(called, ordered=ordered, attempts=attempts, retry_for=retry_for)(fn)
            self._scope.schedules[called] = schedule
            return fn

        return register

    def add_help(self, *filters: Callable[[Message], object], title: str = "") -> None:
        """Answer ``/help`` and ``/帮助`` with the commands that have a ``help=``.

        It lists those registered here and in the routers included here, later ones too. Like any
        handler, it must come before one that takes every message. It waits in no line.

        :param filters: All must pass. A `filters.command` among them replaces the two names.
        :param title: Plain text for above the list.
        """
        if not isinstance(title, str):
            raise TypeError(f"title is plain text, not {type(title).__name__}")
        conditions = check_filters(filters, "add_help is no decorator: call client.add_help(). ")
        if not any(condition._commands for condition in conditions):
            conditions = (asks_for_help, *conditions)

        async def add_help(message: Message) -> None:  # errors call it by this name
            await message.reply(help_text(self._scope, title))

        self.on_message(*conditions, ordered=False)(add_help)

    def middleware(self, fn: Middleware) -> Middleware:
        """Wrap every handler in ``async def fn(event, call_next)``. The first is outermost."""
        check_async(fn, "event", "call_next")
        self._scope.middleware.append(fn)
        self._scope.replan()
        return fn

    def on_error(self, fn: OnError) -> OnError:
        """Call ``async def fn(event, error)`` once for each event that is given up."""
        check_async(fn, "event", "error")
        self._scope.error_hooks.append(fn)
        return fn

    def lifespan(self: Self, fn: Callable[[Self], Span]) -> Callable[[Self], Span]:
        """Run ``async def fn(client)`` to its ``yield`` before connecting, the rest after stop."""
        if not inspect.isasyncgenfunction(inspect.unwrap(fn)):
            raise TypeError("a lifespan hook is `async def hook(client)` with one `yield` in it")
        check_signature(inspect.unwrap(fn), "client")
        hook: Any = fn
        self._scope.lifespans.append(
            asynccontextmanager(fn) if inspect.isasyncgenfunction(fn) else hook
        )
        return fn

    def require(
        self, *scopes: str, user_scopes: Iterable[str] = (), events: Iterable[str] = ()
    ) -> None:
        """Tell ``lark-trio manifest`` and ``doctor`` of needs that the handlers do not imply.

        :param scopes: For calls as the bot, such as ``"cardkit:card:write"`` for a stream.
        :param user_scopes: For calls as a user.
        :param events: Events and callbacks that no handler names: those of ``"*"`` or of a wait.
        """
        self._scope.declared |= declared(scopes, user_scopes, events)

    def _route(
        self,
        decorator: str,
        types: tuple[str, ...],
        conditions: tuple[Condition, ...],
        ordered: object,
        attempts: object,
        retry_for: object,
        batch: object = None,
    ) -> Callable[[Fn], Fn]:
        # A decorator with no parentheses gets its handler in place of a filter.
        bare = f"write @client.{decorator}(...) with parentheses, over an `async def`. "
        filters, order = check_filters(conditions, bare), check_order(ordered)
        pause, retries = check_batch(batch, order), check_retries(attempts, retry_for)
        if order is False and decorator != "on_message":  # only a message has lines to go ahead of
            order = None

        def register(fn: Fn) -> Fn:
            check_async(fn, "event")
            self._scope.add(Handler(fn, types, filters, order, pause, retries))
            return fn

        return register


class Router(Registry):
    """Handlers that need no credentials, for any number of clients to `include`.

    Its `filters`, middleware and error hooks cover its own handlers and the routers that it
    includes, and no others.
    """

    def __init__(self, *filters: Condition) -> None:
        super().__init__(Scope(check_filters(filters)))

    def lifespan(self, fn: Callable[[Any], Span]) -> Callable[[Any], Span]:
        """Like `Client.lifespan`. The hook runs for each client that includes this router."""
        return super().lifespan(fn)
