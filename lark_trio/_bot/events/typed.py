"""The smaller typed events, and the class for each type."""

from __future__ import annotations

from ..._api import messages
from ..._base.json import as_object, as_text
from ..._content.labels import any_language
from ..._wire.envelope import CALLBACKS, CARD_ACTION, MESSAGE, Envelope
from .card_action import CardAction
from .comment import COMMENT, Comment
from .context import Context, Run
from .event import Event
from .message import Message
from .replying import Replyable
from .timer import Timer
from .user import User, user_of

REACTIONS = ("im.message.reaction.created_v1", "im.message.reaction.deleted_v1")
BOT_ADDED = "im.chat.member.bot.added_v1"
BOT_REMOVED = "im.chat.member.bot.deleted_v1"
MENU = "application.bot.menu_v6"


class Reaction(Replyable):
    """An emoji added to a message, or taken off it."""

    @property
    def added(self) -> bool:
        """True if the emoji was added, and false if it was taken off."""
        return self.type == REACTIONS[0]

    @property
    def emoji(self) -> str:
        """The platform's name for the emoji, such as ``"THUMBSUP"``."""
        return as_text(as_object(self.data.get("reaction_type")).get("emoji_type"))

    @property
    def message_id(self) -> str:
        """The message that was reacted to."""
        return as_text(self.data.get("message_id"))

    @property
    def operator(self) -> User:
        """Empty when an app reacted."""
        return user_of(self.data.get("user_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        return messages.to_message(self.message_id, in_thread)


class Membership(Replyable):
    """The bot was added to a group, or removed from it. `reply` goes to the group."""

    @property
    def chat_id(self) -> str:
        """The group's id."""
        return as_text(self.data.get("chat_id"))

    @property
    def chat_name(self) -> str:
        """The group's name."""
        return as_text(self.data.get("name") or any_language(self.data.get("i18n_names")))

    @property
    def operator(self) -> User:
        """The user who added or removed the bot."""
        return user_of(self.data.get("operator_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        _refuse_topic(in_thread)
        return messages.to_receiver(self.chat_id, "chat_id")


class MenuClick(Replyable):
    """A click on the bot's menu. `reply` goes to the user."""

    @property
    def key(self) -> str:
        """The item's event key, as it was set in the developer console."""
        return as_text(self.data.get("event_key"))

    @property
    def operator(self) -> User:
        """The user who clicked."""
        return user_of(as_object(self.data.get("operator")).get("operator_id"))

    def _destination(self, in_thread: bool) -> messages.Destination:
        _refuse_topic(in_thread)
        return messages.to_receiver(self.operator.open_id, "open_id")


def _refuse_topic(in_thread: bool) -> None:
    if in_thread:
        raise ValueError("this event is no message, so no topic can grow from it: drop in_thread=")


_CLASSES: dict[str, type[Event]] = {
    MESSAGE: Message,
    CARD_ACTION: CardAction,
    **dict.fromkeys(REACTIONS, Reaction),
    BOT_ADDED: Membership,
    BOT_REMOVED: Membership,
    MENU: MenuClick,
    COMMENT: Comment,
}
KNOWN_TYPES = frozenset(_CLASSES).union(
    CALLBACKS,
    {
        "im.message.recalled_v1",
        "im.message.message_read_v1",
        "im.chat.access_event.bot_p2p_chat_entered_v1",
    },
)


def make_event(envelope: Envelope, context: Context, run: Run) -> Event:
    kind = _CLASSES.get(envelope.type) or (Timer if envelope.is_timer else Event)
    return kind(envelope, context.of(envelope, run))
