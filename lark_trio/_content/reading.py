"""A received message's content as text that reads well, and the files in it."""

from __future__ import annotations

import re

from .._base.json import Object, as_list, as_object, as_text
from . import labels, received_card, received_post
from .mentions import Piece, Roster, join

_LABELS = {
    "media": "video",
    "interactive": "card",
    "merge_forward": "forwarded messages",
    "share_chat": "shared chat",
    "share_user": "shared contact",
    "share_calendar_event": "calendar event",
    "general_calendar": "calendar event",
    "calendar": "calendar event",
    "video_chat": "video call",
    "hongbao": "red packet",
}
_SUBJECTS = ("file_name", "summary", "topic", "name", "text", "title", "chat_id", "user_id")
_TIMES = {"start_time": "from", "end_time": "until", "due_time": "due"}
#: How many of a system message's fields are filled in.
MAX_FIELDS = 20
_FILES = ("file", "audio", "media", "video")


def read(kind: str, content: Object, roster: Roster) -> list[Piece]:
    if kind == "text":
        return list(roster.split(as_text(content.get("text"))))
    if join(pieces := _words(kind, content, roster)).strip():
        return pieces
    return [labels.label(_LABELS.get(kind, kind or "message"), *_details(content, roster))]


def unwrap_edited(text: str) -> str:
    """Users report that the API gives an edited text with each line in ``<p>``."""
    if not (text.startswith("<p>") and text.endswith("</p>")):
        return text
    return re.sub(r"</p>\n?<p>", "\n", text.removeprefix("<p>").removesuffix("</p>"))


def as_written(pieces: list[Piece]) -> str:
    """A text of the bot's, less the zero-width spaces that kept its markup from working."""
    return re.sub(r"(?<=[<\]!])\u200b", "", join(pieces)).strip()


def _words(kind: str, content: Object, roster: Roster) -> list[Piece]:
    match kind:
        case "post":
            return received_post.read(content, roster)
        case "interactive":
            return received_card.read(content, roster)
        case "system":
            return [_notice(content)]
        case "audio":
            return [as_text(content.get("speech_to_text"))]
    return []


def _notice(content: Object) -> str:
    def fill(field: re.Match[str]) -> str:
        value = content.get(field[1])
        return ", ".join(filter(None, map(_name, as_list(value) or [value])))

    return re.sub(r"\{(\w+)\}", fill, as_text(content.get("template")), count=MAX_FIELDS).strip()


def _name(value: object) -> str:
    """A system message's field is a string, a person, or a text with its translations."""
    fields = as_object(value)
    forms = [value, *map(fields.get, ("text", "name", "open_id", "id"))]
    forms += as_object(fields.get("i18n_text")).values()
    return next(filter(None, map(as_text, forms)), "")


def _details(content: Object, roster: Roster) -> list[str]:
    subject = next(filter(None, map(content.get, _SUBJECTS)), None)
    organizer = _name(content.get("organizer_display_name") or content.get("organizer"))
    is_post = isinstance(subject, dict)
    return [
        join(received_post.read(as_object(subject), roster)) if is_post else as_text(subject),
        " / ".join(filter(None, map(_name, as_list(content.get("options"))))),
        "closed" if content.get("options") and content.get("status") else "",
        f"by {organizer}" if organizer else "",
        *(f"{n} {at}" for n in ("latitude", "longitude") if (at := as_text(content.get(n)))),
        *(f"{word} {at}" for n, word in _TIMES.items() if (at := labels.time(content.get(n)))),
    ]


def files(kind: str, content: Object) -> list[tuple[str, str, str]]:
    """The kind, key and name of everything in a message that can be downloaded, once each."""
    found: dict[str, tuple[str, str, str]] = {}
    for node in received_post.nodes(content) if kind == "post" else [{**content, "tag": kind}]:
        tag, name = as_text(node.get("tag")), as_text(node.get("file_name"))
        if tag in ("image", "img") and (key := as_text(node.get("image_key"))):
            found.setdefault(key, ("image", key, ""))
        elif tag in _FILES and (key := as_text(node.get("file_key"))):
            first_kind, _, first_name = found.get(key, (_LABELS.get(tag, tag), key, ""))
            found[key] = first_kind, key, first_name or name
    return list(found.values())
