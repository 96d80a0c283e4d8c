"""A received message's content as text that reads well, and the files in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from .._base.json import Object, as_list, as_object, as_text

_PLACEHOLDER = re.compile(r"@_user_\d+|@_all\b")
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
_DETAILS = ("file_name", "summary", "topic", "name", "text")


def _post(content: Object) -> Object:
    """A post, out of its locale wrapper if it has one."""
    if "content" in content or "elements" in content or "title" in content:
        return content
    return next((value for value in content.values() if "content" in as_object(value)), content)


def _paragraphs(post: Object) -> Iterator[list[Object]]:
    for paragraph in as_list(post.get("content") or post.get("content_v2") or post.get("elements")):
        nodes = paragraph if isinstance(paragraph, list) else [paragraph]
        yield [as_object(node) for node in nodes]


def _node_text(node: Object) -> str:
    tag, text = node.get("tag"), as_text(node.get("text")) or as_text(node.get("content"))
    if tag == "a":
        href = as_text(node.get("href"))
        return f"[{text}]({href})" if text and href and text != href else text or href
    if tag == "at":
        who = as_text(node.get("user_id"))
        if who == "all" or _PLACEHOLDER.fullmatch(who):
            return "@_all" if who == "all" else who
        return f"@{as_text(node.get('user_name')) or who}"
    if tag == "code_block":
        return f"```{as_text(node.get('language')).lower()}\n{text.removesuffix(chr(10))}\n```"
    if tag == "emotion":
        return f":{as_text(node.get('emoji_type'))}:"
    if tag == "note":
        return " ".join(as_text(as_object(n).get("text")) for n in as_list(node.get("elements")))
    return text or {"img": "[image]", "media": "[video]", "hr": "---"}.get(as_text(tag), "")


def _flatten(post: Object) -> str:
    lines = ["".join(map(_node_text, nodes)) for nodes in _paragraphs(post)]
    title = as_text(post.get("title"))
    return "\n".join([title, *lines] if title else lines)


def raw_text(kind: str, content: Object) -> str:
    """The text with its mention placeholders still in."""
    if kind == "text":
        return as_text(content.get("text"))
    if kind == "post":
        return _flatten(_post(content))
    if kind == "interactive" and (text := _flatten(content).strip()):
        return text
    if kind == "system" and (template := as_text(content.get("template"))):
        return re.sub(r"\{(\w+)\}", lambda field: _names(content.get(field[1])), template)
    detail: object = next((content[key] for key in _DETAILS if content.get(key)), "")
    detail = _flatten(detail) if isinstance(detail, dict) else as_text(detail)
    label = _LABELS.get(kind, kind or "message")
    return f"[{label}: {detail}]" if detail else f"[{label}]"


def _names(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return as_text(value) or as_text(as_object(value).get("text"))


def resolve_mentions(text: str, names: Mapping[str, str], own_key: str | None) -> str:
    """Put names for placeholders, in one pass, and drop a leading mention of the bot."""
    if own_key and (first := _PLACEHOLDER.match(text.lstrip())) and first[0] == own_key:
        text = text.lstrip()[len(own_key) :].lstrip()

    def name(found: re.Match[str]) -> str:
        key = found[0]
        if key == "@_all":
            return "@all"
        # Digits typed right after a mention run into its number.
        known = next((key[:n] for n in range(min(len(key), 12), 7, -1) if key[:n] in names), None)
        return f"@{names[known]}{key[len(known) :]}" if known else key

    return _PLACEHOLDER.sub(name, text)


def files(kind: str, content: Object) -> Iterator[tuple[str, str, str]]:
    """The kind, key and name of everything in a message that can be downloaded."""
    nodes = [{**content, "tag": kind}]
    if kind == "post":
        post = _post(content)
        nodes = [node for paragraph in _paragraphs(post) for node in paragraph]
        nodes += [{**as_object(file), "tag": "file"} for file in as_list(post.get("files"))]
    for node in nodes:
        tag = as_text(node.get("tag"))
        if tag in ("image", "img") and (key := as_text(node.get("image_key"))):
            yield "image", key, ""
        elif tag in ("file", "audio", "media") and (key := as_text(node.get("file_key"))):
            yield _LABELS.get(tag, tag), key, as_text(node.get("file_name"))
