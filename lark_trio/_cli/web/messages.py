"""A message as the page gets it: who sent it, what it answers, and its drawing."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..._base.json import Object, as_list, as_object, as_text
from ..._content.mentions import Roster
from ..._content.writing import Mention
from ...testing import BotMessage
from ...testing._bot_message import AT_TAG
from ...testing._rooms import BOT_OPEN_ID, Posted
from ...testing._stage import Stage
from .cards import draw_card
from .markdown import draw_markdown, emoji
from .tree import Context, Element, Node, as_json, h, link, with_links, words_of

SUMMARY = 80
_STYLES = {"bold": "strong", "italic": "em", "underline": "u", "lineThrough": "s"}


def describe(posted: Posted, buzzed: list[str], stage: Stage, language: str) -> Object:
    about = {
        "id": posted.id,
        "sender": posted.sender,
        "time": posted.created,
        "topic": posted.root_id if posted.in_thread else "",
    }
    if posted.recalled:
        return about | {"recalled": True}
    drawing = _draw(Context(posted, stage, language))
    reactions: dict[str, list[str]] = {}
    for name, who in [
        *posted.user_reactions,
        *((e, BOT_OPEN_ID) for e in posted.reactions.values()),
    ]:
        reactions.setdefault(name, []).append(who)
    return about | {
        "kind": posted.kind,
        "drawing": drawing,
        "summary": " ".join(words_of(drawing).split())[:SUMMARY],
        "quotes": "" if posted.in_thread else posted.parent_id,
        "reactions": list(reactions.items()),
        "buzzed": list(dict.fromkeys(buzzed)),
        "edited": posted.edits > 0,
        "streaming": BotMessage(posted).streaming,
        "json": json.dumps(posted.content, ensure_ascii=False, indent=2),
    }


def _draw(context: Context) -> Element:
    content = context.posted.content
    match context.posted.kind:
        case "text":
            return h("div", *_text(as_text(content.get("text")), context), class_="plain")
        case "post":
            return _post(content, context)
        case "interactive":
            return draw_card(content, context)
        case "image":
            return context.image(content.get("image_key"))
        case "file" | "audio" | "media":
            return _file(content, context)
    return as_json("unknown", {context.posted.kind: content})


def _roster(posted: Posted) -> Roster:
    by_key = {}
    for entry in posted.mentions:
        open_id = as_text(as_object(entry.get("id")).get("open_id"))
        by_key[as_text(entry.get("key"))] = Mention(open_id, as_text(entry.get("name")))
    return Roster(by_key, {})


def _text(text: str, context: Context) -> Iterator[Node]:
    """The bot mentions by tags, and a user by keys."""
    if context.posted.sender == BOT_OPEN_ID:
        pieces = [Mention(part) if n % 2 else part for n, part in enumerate(AT_TAG.split(text))]
    else:
        pieces = list(_roster(context.posted).split(text))
    for piece in pieces:
        if isinstance(piece, str):
            yield from with_links(piece)
        else:
            yield context.mention(piece.open_id, piece.name)


def _post(content: Object, context: Context) -> Element:
    translations = (content.get(context.locale), *content.values())
    post = content if "content" in content else next(filter(None, map(as_object, translations)), {})
    title = as_text(post.get("title"))
    paragraphs = (
        h("div", *(_post_node(node, context) for node in as_list(nodes)), class_="line")
        for nodes in as_list(post.get("content"))
    )
    return h("div", h("h3", title) if title else None, *paragraphs, class_="post")


def _post_node(value: object, context: Context) -> Node:
    node = as_object(value)
    text = as_text(node.get("text"))
    match node.get("tag"):
        case "text":
            drawn = h("span", *with_links(text), class_="plain")
        case "a":
            drawn = link(node.get("href"), text or as_text(node.get("href")))
        case "at":
            who = _roster(context.posted).who(as_text(node.get("user_id")))
            return who if isinstance(who, str) else context.mention(who.open_id, who.name)
        case "md":
            return draw_markdown(text, context)
        case "img":
            return context.image(node.get("image_key"))
        case "code_block":
            return h("pre", text, tabindex="0")
        case "emotion":
            return emoji(as_text(node.get("emoji_type")))
        case "hr":
            return h("hr")
        case _:
            return as_json("unknown", value)
    for style, tag in _STYLES.items():
        if style in as_list(node.get("style")):
            drawn = h(tag, drawn)
    return drawn


def _file(content: Object, context: Context) -> Element:
    key = as_text(content.get("file_key"))
    name, data = context.posted.files.get(key, ("", b""))
    name = name or as_text(content.get("file_name")) or context.posted.kind
    size = f"{len(data) / 1024:,.0f} KB" if len(data) >= 1024 else f"{len(data)} B"
    label = h("span", name), " ", h("small", size)
    return h("a", *label, class_="file", href=context.file_url(key), download=name)
