"""Conditions on events. Combine them with ``&``, ``|`` and ``~``."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

from ._bot.events.card_action import CardAction
from ._bot.events.conditions import Command, Filter
from ._bot.events.conversation import is_followed
from ._bot.events.event import Event
from ._bot.events.message import Message
from ._bot.events.sender import is_among
from ._bot.events.typed import MenuClick

__all__ = [
    "Filter",
    "chat",
    "command",
    "direct",
    "followed",
    "group",
    "has_attachment",
    "max_age",
    "mentions_bot",
    "menu",
    "pattern",
    "sender",
    "value",
]


def _on_message(predicate: Callable[[Message], object]) -> Filter:
    return Filter(lambda event: isinstance(event, Message) and predicate(event))


def _names(function: str, given: tuple[str, ...]) -> frozenset[str]:
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"filters.{function} takes strings: for a list, write {function}(*names)")
    return frozenset(name.strip() for name in given) - {""}


#: A one-to-one chat.
direct = _on_message(lambda message: message.is_direct)
#: A group chat.
group = _on_message(lambda message: not message.is_direct)
#: The bot is mentioned by name. ``@all`` does not count.
mentions_bot = _on_message(lambda message: message.mentions_bot)
#: The message holds an image, a file, a voice message or a video.
has_attachment = _on_message(lambda message: message.attachments)


#: The event is in a conversation that the bot follows: see `Conversation.follow`.
followed = Filter(is_followed)


def command(name: str, *aliases: str, help: str = "") -> Filter:
    """The text is ``/name``, in any case, perhaps with arguments.

    :param help: Plain text that says what the command does. `Client.add_help` lists the commands
        that have one.
    """
    _names("command", (name, *aliases))
    typed = (each.strip() for each in (name, *aliases))
    wanted = tuple(dict.fromkeys(each.lstrip("/／").lower() for each in typed if each))
    if not wanted or not all(re.fullmatch(r"[\w-]+", n) for n in wanted):
        raise ValueError("a command is one word: read the rest from message.arguments")
    if not isinstance(help, str):
        raise TypeError(f"help is plain text, not {type(help).__name__}")
    return Filter(Command(wanted, " ".join(help.split())))


def pattern(regex: str | re.Pattern[str]) -> Filter:
    """The text holds a match, which the handler finds in ``message.match``."""
    compiled = re.compile(regex)

    def search(message: Message) -> object:
        found = compiled.search(message.text)
        message.match = found or message.match
        return found

    return _on_message(search)


def sender(*ids: str) -> Filter:
    """The sender or operator has one of these open ids (``ou_``), union ids (``on_``) or user ids.

    A user id counts only if the event shows that its user is in the app's own tenant.
    """
    allowed = _names("sender", ids)
    return Filter(lambda event: is_among(event, allowed))


def chat(*ids: str) -> Filter:
    """The event is in one of these chats."""
    allowed = _names("chat", ids)

    def check(event: Event) -> bool:
        chat_id = event.chat_id if hasattr(event, "chat_id") else event.data.get("chat_id")
        return chat_id in allowed

    return Filter(check)


def max_age(seconds: float | timedelta) -> Filter:
    """No older than this: the platform redelivers for seven hours. An undated event passes."""
    limit = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)

    def check(event: Event) -> bool:
        made = getattr(event, "sent_at", None) or event.created_at
        return made is None or datetime.now(timezone.utc) - made <= limit

    return Filter(check)


def value(exactly: str | None = None, /, **fields: object) -> Filter:
    """A card action whose value is this string, or a dict with these fields."""

    def check(event: Event) -> bool:
        if not isinstance(event, CardAction):
            return False
        if exactly is not None:
            return bool(event.value == exactly)
        held = event.value if isinstance(event.value, dict) else {}
        return all(name in held and held[name] == wanted for name, wanted in fields.items())

    return Filter(check)


def menu(*keys: str) -> Filter:
    """A menu click with one of these event keys."""
    allowed = _names("menu", keys)
    return Filter(lambda event: isinstance(event, MenuClick) and event.key in allowed)
