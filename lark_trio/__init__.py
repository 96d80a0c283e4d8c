"""Feishu and Lark bots on Trio."""

from . import cards, filters
from ._api.attachments import Attachment
from ._api.caller import SentMessage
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
from ._bot.card_action import CardAction
from ._bot.comment import Comment
from ._bot.directory import ChatInfo
from ._bot.event import Event
from ._bot.message import Message
from ._bot.router import Router
from ._bot.signatures import CallNext
from ._bot.state import StateMap
from ._bot.timer import Timer
from ._bot.typed import Membership, MenuClick, Reaction
from ._bot.user import User
from ._client.asgi import WebhookApp
from ._client.client import Client
from ._content.media import Audio, Video
from ._content.writing import Content, File, Image, Markdown, Mention

__all__ = [
    "Api",
    "ApiError",
    "Assertion",
    "Attachment",
    "Audio",
    "AuthorizationError",
    "CallNext",
    "CardAction",
    "ChatInfo",
    "Client",
    "Comment",
    "ConfigError",
    "Content",
    "DoNotRetry",
    "Event",
    "File",
    "GaveUpError",
    "Histogram",
    "Image",
    "InboxError",
    "LarkError",
    "Limits",
    "LoginError",
    "Markdown",
    "Membership",
    "Mention",
    "MenuClick",
    "Message",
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
    "User",
    "Video",
    "WebhookApp",
    "WrongDomainError",
    "__version__",
    "cards",
    "filters",
]
