"""A drawing: ``[tag, attributes, *children]``, in which a string is always text.

The page makes an element of each list and a text node of each string, and parses no HTML. So what a
user or a bot writes can only be a child, or the value of an attribute that we name.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ..._base.json import Object, as_object, as_text
from ...testing._rooms import Posted
from ...testing._stage import Stage

Element = list[Any]
Node = Element | str

_WEB_URL = re.compile(r"https?://[^\s]+", re.IGNORECASE)
_URL_IN_TEXT = re.compile(r"(https?://[!#-&*-;=?-Z_a-z~]*[\w/=#-])", re.IGNORECASE | re.ASCII)
_LOCALES = {"en": "en_us", "zh": "zh_cn"}


def h(tag: str, *children: Node | None, **attributes: object) -> Element:
    """``h("p", "hi", class_="a", data_b=1)``. What is None, false or empty is left out."""
    named = {
        name.strip("_").replace("_", "-"): "" if value is True else str(value)
        for name, value in attributes.items()
        if value
    }
    return [tag, named, *filter(None, children)]


def word(name: str) -> Element:
    """One of the page's own, which has it in each language."""
    return h("span", data_word=name)


def link(url: object, *children: Node, class_: str = "") -> Element:
    """Only a web page can be opened, and it is told nothing of ours."""
    if not _WEB_URL.fullmatch(as_text(url)):
        return h("span", *children, class_=class_, title=as_text(url))
    return h("a", *children, class_=class_, href=url, target="_blank", rel="noopener noreferrer")


def with_links(text: str) -> Iterator[Node]:
    for number, part in enumerate(_URL_IN_TEXT.split(text)):
        yield link(part, part) if number % 2 else part


def color(name: object) -> str:
    """The platform's name for a colour, less its shade. The style sheet knows the names."""
    return as_text(name).partition("-")[0]


def as_json(title: str, value: object) -> Element:
    """For what cannot be drawn."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return h("figure", h("figcaption", word(title)), h("pre", text, tabindex="0"), class_="json")


def words_of(node: Node) -> str:
    """Its text, without that of its controls."""
    if isinstance(node, str):
        return node
    tag, attributes, *children = node
    if "data-element" in attributes or tag == "figure":
        return ""
    inside = "".join(map(words_of, children))
    return inside if tag in ("span", "a", "strong", "em", "s", "u", "code") else f" {inside} "


@dataclass(frozen=True)
class Context:
    """The message that is being drawn, and for whom."""

    posted: Posted
    stage: Stage
    language: str

    def translated(self, holder: Object, name: str) -> Any:
        """A card's field in the reader's language, if it has that."""
        given = as_object(holder.get(f"i18n_{name}") or holder.get("i18n"))
        return given.get(self.locale) or holder.get(name) or next(iter(given.values()), None)

    def text(self, holder: object) -> str:
        """Of a ``plain_text``."""
        return as_text(self.translated(as_object(holder), "content"))

    @property
    def locale(self) -> str:
        return _LOCALES[self.language]

    def mention(self, open_id: str, name: str = "") -> Element:
        shown = word("everyone") if open_id == "all" else name or self.stage.name_of(open_id)
        return h("span", "@", shown, class_="mention", data_who=open_id)

    def file_url(self, key: object) -> str:
        """Empty if the platform has no such file."""
        key = as_text(key)
        is_known = key in self.posted.files or self.stage.image(key) is not None
        return f"files/{quote(self.posted.id, safe='')}/{quote(key, safe='')}" if is_known else ""

    def image(self, key: object, alt: str = "") -> Element:
        if url := self.file_url(key):
            return h("img", src=url, alt=alt or key, title=alt)
        return h("span", word("picture"), " ", alt or as_text(key), class_="missing")
