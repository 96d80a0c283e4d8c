"""What each decorator takes, for type checkers.

A variable with a bound lets a decorator refuse a function for another event, and still give back
the type of the very function that it got.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any, Literal, TypeVar

from ..events.card_action import CardAction
from ..events.comment import Comment
from ..events.event import Event
from ..events.message import Message
from ..events.timer import Timer
from ..events.typed import Membership, MenuClick, Reaction

#: A middleware's second argument. It runs the rest, and gives the handler's result.
CallNext = Callable[[], Awaitable[Any]]

E = TypeVar("E")
#: An event's line.
Ordered = bool | Literal["chat", "conversation", "thread", "user"] | Callable[[E], object]
Seconds = float | timedelta

OnEvent = TypeVar("OnEvent", bound=Callable[[Event], Awaitable[object]])
OnMessage = TypeVar("OnMessage", bound=Callable[[Message], Awaitable[object]])
OnCardAction = TypeVar("OnCardAction", bound=Callable[[CardAction], Awaitable[object]])
OnReaction = TypeVar("OnReaction", bound=Callable[[Reaction], Awaitable[object]])
OnMembership = TypeVar("OnMembership", bound=Callable[[Membership], Awaitable[object]])
OnMenu = TypeVar("OnMenu", bound=Callable[[MenuClick], Awaitable[object]])
OnComment = TypeVar("OnComment", bound=Callable[[Comment], Awaitable[object]])
OnTimer = TypeVar("OnTimer", bound=Callable[[Timer], Awaitable[object]])
OnError = TypeVar("OnError", bound=Callable[[Event, BaseException], Awaitable[object]])
Middleware = TypeVar("Middleware", bound=Callable[[Event, CallNext], Awaitable[object]])
#: What a lifespan hook returns.
Span = TypeVar("Span", bound=AsyncIterator[object] | AbstractAsyncContextManager[object])

# The types of event for which `on` makes something more particular than an `Event`.
MessageType = Literal["im.message.receive_v1"]
CardActionType = Literal["card.action.trigger"]
ReactionType = Literal["im.message.reaction.created_v1", "im.message.reaction.deleted_v1"]
MembershipType = Literal["im.chat.member.bot.added_v1", "im.chat.member.bot.deleted_v1"]
MenuType = Literal["application.bot.menu_v6"]
CommentType = Literal["drive.notice.comment_add_v1"]
