"""Feishu and Lark bots on Trio."""

from . import cards, filters, sync
from ._api.attachments import Attachment, LoadedAttachment
from ._api.broadcast import BroadcastResult
from ._api.sending import SentMessage
from ._api.streams.model_events import ModelError
from ._api.streams.stream import Stream
from ._base.errors import (
    ApiError,
    AuthorizationError,
    ConfigError,
    DoNotRetry,
    GaveUpError,
    InboxError,
    LarkError,
    LoginError,
    NetworkError,
    TooManyConnectionsError,
    WrongDomainError,
)
from ._base.settings import Assertion, Limits, Timing
from ._base.stats import Histogram, Stats
from ._base.status import State, Status
from ._base.version import __version__
from ._bot.api import Api
from ._bot.directory import ChatInfo
from ._bot.events.card_action import CardAction
from ._bot.events.comment import Comment
from ._bot.events.conversation import Conversation
from ._bot.events.event import Event
from ._bot.events.message import Message
from ._bot.events.timer import Timer
from ._bot.events.typed import Membership, MenuClick, Reaction
from ._bot.events.user import User
from ._bot.routing.router import Router
from ._bot.routing.signatures import CallNext
from ._bot.state.log import Log
from ._bot.state.maps import StateMap
from ._bot.throttling import throttle
from ._bot.transcript import Turn
from ._client.asgi import WebhookApp
from ._client.client import Client
from ._client.custom_bot import CustomBot
from ._client.health import HealthApp
from ._content.links import DocumentLink
from ._content.media import Audio, Video
from ._content.writing import Content, File, Image, Markdown, Mention

__all__ = [
    "Api",
    "ApiError",
    "Assertion",
    "Attachment",
    "Audio",
    "AuthorizationError",
    "BroadcastResult",
    "CallNext",
    "CardAction",
    "ChatInfo",
    "Client",
    "Comment",
    "ConfigError",
    "Content",
    "Conversation",
    "CustomBot",
    "DoNotRetry",
    "DocumentLink",
    "Event",
    "File",
    "GaveUpError",
    "HealthApp",
    "Histogram",
    "Image",
    "InboxError",
    "LarkError",
    "Limits",
    "LoadedAttachment",
    "Log",
    "LoginError",
    "Markdown",
    "Membership",
    "Mention",
    "MenuClick",
    "Message",
    "ModelError",
    "NetworkError",
    "Reaction",
    "Router",
    "SentMessage",
    "State",
    "StateMap",
    "Stats",
    "Status",
    "Stream",
    "Timer",
    "Timing",
    "TooManyConnectionsError",
    "Turn",
    "User",
    "Video",
    "WebhookApp",
    "WrongDomainError",
    "__version__",
    "cards",
    "filters",
    "sync",
    "throttle",
]
