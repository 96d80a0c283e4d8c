"""What the embedded platform refuses in a card or a post.

This shares nothing with the client's own check, so that it can referee it.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._base.json import Object, as_list, as_object, as_text
from ._rules import Refusal, require

CARD_BYTES = 30 * 1024

#: CardKit's code for a card that is too large. CardKit has its own for some other faults too.
_CARDKIT = 200860
_DATA = ("value", "behaviors", "rows", "chart_spec", "config", "data")
_BOXES = ("column_set", "form", "interactive_container", "collapsible_panel")
_INTERACTIVE = re.compile(
    r"button|input|checker|(multi_)?select_(static|person)|select_img|date_picker|picker_(date)?time"
)
_SCHEME = re.compile(r"([a-z][a-z\d+.-]*):", re.IGNORECASE)
_HTML_TARGET = re.compile(r"""\s(?:href|url)\s*=\s*["']?([^\s"'>]*)""")


@dataclass(frozen=True)
class _Node:
    tag: str
    fields: Object
    #: How many containers are around it, and the form among them.
    depth: int
    form: _Node | None


@dataclass
class _Markup:
    """What Markdown holds outside its code."""

    tables: int = 0
    links: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)


def check_card(card: Object, too_large: int) -> None:
    """Refuse a bad card. `too_large` is the endpoint's code for one over 30 KB."""
    text = json.dumps(card, ensure_ascii=False, separators=(",", ":"))
    require(len(text.encode(errors="replace")) <= CARD_BYTES, too_large, "the card is over 30 KB")
    if card.get("type") == "template":
        _expect(as_object(card.get("data")).get("template_id"), "template does not exist", 200380)
    elif card.get("schema") == "2.0":
        nodes = list(_nodes(card))
        _check_whole(card, nodes, cardkit=too_large == _CARDKIT)
        _check_places(nodes)
        _check_forms(nodes)
        _check_content(nodes, markdown_tables=True)
    else:
        for language in as_object(card.get("i18n_elements")).values() or [card]:
            _check_content(list(_nodes(language)), markdown_tables=False)


def check_post(content: Object) -> None:
    """Refuse a post that links to a file on the sender's disk."""
    for node in _nodes(content):
        targets = [as_text(node.fields.get("href"))] if node.tag == "a" else []
        if node.tag == "md":
            markup = _read(as_text(node.fields.get("text")))
            targets = markup.links + markup.images
        require("file" not in map(_scheme, targets), 230001, "invalid href")


def _expect(condition: object, message: str, code: int = 11310, own_code: int = 0) -> None:
    """Most faults share one code, and tell their own `code` in the message."""
    if not condition:
        detail = f"Failed to create card content, ext=ErrCode: {code}; ErrMsg: {message}"
        raise Refusal(own_code, message) if own_code else Refusal(230099, detail)


def _check_whole(card: Object, nodes: list[_Node], cardkit: bool) -> None:
    ids = [name for node in nodes if (name := as_text(node.fields.get("element_id")))]
    shared = as_object(card.get("config")).get("update_multi") is not False
    for holds, message, code in (
        (len(nodes) <= 200, "element exceeds the limit", 300305),
        (len(ids) == len(set(ids)), "duplicate element_id", 300301),
        (not {"elements", "i18n_elements"} & card.keys(), "unknown property: elements", 0),
        (shared, "update_multi is false", 300302),
    ):
        _expect(holds, message, own_code=code if cardkit else 0)
    for name in ids:
        _expect(re.fullmatch("[a-zA-Z][a-zA-Z0-9_]*", name) and len(name) <= 20, "bad element_id")


def _check_places(nodes: list[_Node]) -> None:
    for node in nodes:
        _expect(node.tag not in ("note", "action"), f"unsupported tag {node.tag}", 200861)
        _expect(node.tag not in ("table", "form") or not node.depth, f"a {node.tag} is nested")
        _expect(node.tag not in _BOXES or node.depth < 5, "containers nest over 5 deep")
        _expect(
            all(isinstance(child, dict) for child in as_list(node.fields.get("elements"))),
            "an element is not an object",
        )
        if _INTERACTIVE.fullmatch(node.tag):
            label = as_object(node.fields.get("text" if node.tag == "button" else "placeholder"))
            _expect(len(as_text(label.get("content"))) <= 100, "a label is over 100 characters")


def _check_forms(nodes: list[_Node]) -> None:
    named = [node for node in nodes if node.tag == "form" or _INTERACTIVE.fullmatch(node.tag)]
    uses = Counter(as_text(node.fields.get("name")) for node in named)
    submitted = set()
    for node in named:
        if node.form or node.tag == "form":
            name = as_text(node.fields.get("name"))
            _expect(name, f"a form's {node.tag} has no name")
            _expect(uses[name] == 1, f"duplicate name {name}")
        if node.form and node.tag == "button":
            kind, old_kind = node.fields.get("form_action_type"), node.fields.get("action_type")
            _expect(kind in ("submit", "reset") or old_kind, "a button has no form_action_type")
            if kind == "submit" or old_kind == "form_submit":
                submitted.add(id(node.form))
    for node in named:
        _expect(node.tag != "form" or id(node) in submitted, "a form has no submit button")


def _check_content(nodes: list[_Node], markdown_tables: bool) -> None:
    tables = 0
    for node in nodes:
        markup = _Markup()
        if node.tag in ("markdown", "lark_md"):
            markup = _read(as_text(node.fields.get("content")))
        if node.tag == "img":
            markup.images.append(as_text(node.fields.get("img_key")))
        if node.tag == "markdown" and markdown_tables:
            _expect(markup.tables <= 4, "too many tables in an element")
            tables += markup.tables
        tables += node.tag == "table"
        for key in markup.images:
            _expect(key.startswith("img_"), "card contains invalid image keys", 200570)
        for link in markup.links:
            allowed = _scheme(link) in ("", "http", "https", "tel", "lark")
            require(allowed, 230001, "the link's scheme is not allowed")
        for behavior in as_list(node.fields.get("behaviors")):
            target = as_text(as_object(behavior).get("default_url"))
            require(_scheme(target) != "file", 230001, "the link's scheme is not allowed")
    _expect(tables <= 5, "too many tables in the card")


def _nodes(root: object) -> Iterator[_Node]:
    """Every object with a tag, but for those in the sender's own data."""
    pending: list[tuple[object, int, _Node | None]] = [(root, 0, None)]
    while pending:
        value, depth, form = pending.pop()
        fields = as_object(value)
        if tag := as_text(fields.get("tag")):
            node = _Node(tag, fields, depth, form)
            yield node
            depth += tag in _BOXES
            form = node if tag == "form" else form
        children = as_list(value) or [item for key, item in fields.items() if key not in _DATA]
        pending.extend((child, depth, form) for child in reversed(children))


def _scheme(url: str) -> str:
    found = _SCHEME.match(url)
    return found[1].lower() if found else ""


def _read(text: str) -> _Markup:
    """Read CommonMark with tables and without HTML blocks, as the platform does."""
    markup = _Markup()
    if not any(sign in text for sign in ("](", "]:", "<", "|")):
        return markup

    from markdown_it import MarkdownIt  # slow to import, and most tests never need it

    parser = MarkdownIt("commonmark").enable("table").disable("html_block")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # it would hide file://
    for block in parser.parse(text):
        markup.tables += block.type == "table_open"
        for token in block.children or ():
            if token.type == "image":
                markup.images.append(str(token.attrs["src"]))
            elif token.type == "link_open":
                markup.links.append(str(token.attrs["href"]))
            elif token.type == "html_inline":
                markup.links += _HTML_TARGET.findall(token.content)
    return markup
