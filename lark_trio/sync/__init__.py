"""Blocking calls, for scripts and for web frameworks with no event loop."""

from ._api import Api
from ._custom_bot import CustomBot
from ._results import BroadcastResult, SentMessage, Stream

__all__ = ["Api", "BroadcastResult", "CustomBot", "SentMessage", "Stream"]
