"""What names a conversation: a direct chat's id, or a group's and that of the first message."""

from __future__ import annotations

from .._base.json import Object, as_text


def name_of(message: Object, is_direct: bool) -> str:
    """`message` is as an event or the API gives it."""
    chat_id = as_text(message.get("chat_id"))
    if is_direct or not chat_id:
        return chat_id
    root = message.get("root_id") or message.get("parent_id") or message.get("message_id")
    return f"{chat_id}:{as_text(root)}"


def parts_of(name: str) -> tuple[str, str]:
    """The chat, and in a group the first message."""
    chat_id, _, root = name.partition(":")
    return chat_id, root
