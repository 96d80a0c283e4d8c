"""Feishu and Lark bots on Trio."""

from . import cards, filters
from ._api.attachments import Attachment
from ._api.client import Api, SentMessage, Stream
from ._client import Client
from ._content.writing import File, Image, Markdown, Mention
from ._errors import (
    ApiError,
    ConfigError,
    GaveUpError,
    InboxError,
    LarkError,
    LoginError,
    NetworkError,
    TooManyConnectionsError,
    WrongDomainError,
)
from ._events.base import Event
from ._events.typed import CardAction, Membership, MenuClick, Message, Reaction, User
from ._settings import Assertion, Limits, Timing
from ._stats import Stats
from ._status import State, Status
from ._version import __version__

__all__ = [
    "Api",
    "ApiError",
    "Assertion",
    "Attachment",
    "CardAction",
    "Client",
    "ConfigError",
    "Event",
    "File",
    "GaveUpError",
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
    "SentMessage",
    "State",
    "Stats",
    "Status",
    "Stream",
    "Timing",
    "TooManyConnectionsError",
    "User",
    "WrongDomainError",
    "__version__",
    "cards",
    "filters",
]
