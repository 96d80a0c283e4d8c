"""Telling the bot among those that a message mentions. The platform names it in several ways."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.json import Object, as_object, as_text
from .mentions import Roster
from .writing import Mention


@dataclass(frozen=True)
class Bot:
    """Its open id and name are empty until they have been fetched."""

    app_id: str
    open_id: str = ""
    name: str = ""

    def has_id(self, *ids: object) -> bool:
        return any(id and id in (self.open_id, self.app_id) for id in ids)


def roster(entries: list[Object], bot: Bot, from_bot: bool) -> Roster:
    """A message's ``mentions``, in which each form of the bot's has the bot's open id."""
    by_key, by_id = dict[str, Mention](), dict[str, Mention]()
    if bot.open_id:
        by_id[bot.app_id] = by_id[bot.open_id] = Mention(bot.open_id, bot.name)
    named = any(_names(entry, bot) for entry in entries)
    for entry in entries:
        id = as_text(entry.get("id")) or as_text(as_object(entry.get("id")).get("open_id"))
        is_bot = _names(entry, bot) or (from_bot and not named and _resembles(entry, bot))
        who = Mention(bot.open_id if is_bot and bot.open_id else id, as_text(entry.get("name")))
        by_key[as_text(entry.get("key"))] = by_id[id] = who
    return Roster(by_key, by_id)


def _app_id(entry: Object) -> str:
    places = (as_object(entry.get("bot_info")), as_object(entry.get("id")))
    plain = as_text(entry.get("id")) if entry.get("id_type") == "app_id" else ""
    return next(filter(None, (as_text(place.get("app_id")) for place in places)), plain)


def _names(entry: Object, bot: Bot) -> bool:
    return bot.has_id(entry.get("id"), as_object(entry.get("id")).get("open_id"), _app_id(entry))


def _resembles(entry: Object, bot: Bot) -> bool:
    """Another app may call us by its own open id for us, which leaves only the name to go by."""
    is_person = entry.get("mentioned_type") == "user" or as_object(entry.get("id")).get("user_id")
    return bool(bot.name) and entry.get("name") == bot.name and not (is_person or _app_id(entry))
