"""A local Feishu/Lark on real sockets, for testing a bot with no account."""

from ._bot_message import BotMessage
from ._chat import Chat
from ._gateway import Ack, Delivery, Link
from ._platform import Platform
from ._routes import Request, Response

__all__ = ["Ack", "BotMessage", "Chat", "Delivery", "Link", "Platform", "Request", "Response"]
