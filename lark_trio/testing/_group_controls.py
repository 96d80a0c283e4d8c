"""The controls of `Platform` for custom bots, and for what a bot does in a chat besides talk."""

from __future__ import annotations

from collections.abc import Iterable

from ._bot_message import BotMessage
from ._chat import Chat
from ._directory import email_of
from ._http import Service
from ._rooms import State


class GroupControls:
    domain: str
    _service: Service
    _state: State

    def custom_bot(
        self, chat: Chat, *, secret: str | None = None, keywords: str | Iterable[str] = ()
    ) -> str:
        """Add a custom bot to a chat, and return its URL. Its posts are among the chat's messages.

        With a `secret` it checks signatures. With `keywords`, each post must hold one of them.
        """
        words = [keywords] if isinstance(keywords, str) else list(keywords)
        return self.domain + self._service.custom_bots.add(chat._room, secret or "", words)

    def email(self, user: Chat) -> str:
        """A user's address, such as ``ann@example.com`` for Ann."""
        return email_of(user.open_id)

    def chat_in(self, chat_id: str, user: str = "Ann") -> Chat:
        """A user in a group that exists, such as one from ``api.create_chat``."""
        if chat_id not in self._state.rooms:
            raise LookupError(f"there is no chat {chat_id!r}")
        return Chat(self._state.rooms[chat_id], user)

    def pinned(self, chat: Chat) -> list[str]:
        """The ids of the messages that the bot has pinned in a chat."""
        pins = list(self._service.everyday.pinned.values())
        return [posted.id for posted in pins if posted.chat.id == chat.id]

    def buzzed(self, message: BotMessage) -> list[str]:
        """The open ids that the bot has buzzed with a message, once for each time."""
        buzzes = list(self._service.everyday.buzzes)
        return [user for posted, user in buzzes if posted.id == message.id]

    def whispers(self, chat: Chat) -> list[BotMessage]:
        """The cards in a chat that only its user sees."""
        cards, mine = list(self._service.everyday.whispers), (chat.id, chat.open_id)
        return [BotMessage(posted) for posted, user in cards if (posted.chat.id, user) == mine]
