"""What a stream has been told so far, and how its current card should look. Nothing here waits."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ... import cards
from ..._base.json import Object
from ..._content.card_rules import MAX_LABEL
from ..._content.card_text import Draft
from ..._content.splitting import Cut
from ..._content.writing import RICH_BYTES, wire_size
from .tasks import Task, Tasks

#: The least time between a card's updates: the platform allows ten a second.
SHORTEST_INTERVAL = 0.1
#: What a card has room for beside the answer: characters of a status line, a label or the
#: reasoning's end, and bytes of the elements that it ends with.
MAX_LINE = 200
MAX_REASONING = 1500
MAX_ENDING = 10_000
SUMMARY = 60
REASONING = "Reasoning"
_MARKUP = re.compile(r"^[ \t#>]+|[*`~]|!\[[^]]*\]\(img_[\w-]*\)?", re.MULTILINE)


@dataclass(frozen=True)
class Options:
    placeholder: str = ""
    stop_button: str = ""
    #: What a press of that button carries.
    stop_value: Object | None = None
    #: None is for one that grows.
    interval: float | None = None

    def __post_init__(self) -> None:
        for name, most in (("placeholder", MAX_LINE), ("stop_button", MAX_LABEL)):
            if not isinstance(text := getattr(self, name), str) or len(text) > most:
                raise ValueError(f"{name} must be a str of {most} characters at most")
        if (interval := self.interval) is None:
            return
        if not isinstance(interval, int | float) or not SHORTEST_INTERVAL <= interval < math.inf:
            raise ValueError(
                f"interval must be {SHORTEST_INTERVAL} seconds or more, as the platform allows a "
                f"card ten changes a second: not {interval!r}"
            )


class Edit(NamedTuple):
    """Anything that a writer says, other than more text."""

    kind: Literal["replace", "status", "think", "end_with"]
    text: str = ""
    title: str = ""
    elements: tuple[Object, ...] = ()


Item = str | Edit | Task


@dataclass(frozen=True)
class View:
    """One card's look. An empty part is left out."""

    #: The answer as it was written, and as the card's Markdown.
    source: str = ""
    answer: str = ""
    reasoning: str = ""
    reasoning_title: str = ""
    status: str = ""
    #: The stop button, or what the answer ends with.
    below: tuple[Object, ...] = ()
    tasks: str = ""

    @property
    def texts(self) -> dict[str, str]:
        """By element id: the parts that can be rewritten without replacing the card."""
        names = "reasoning", "tasks", "answer", "status"
        return {name: text for name in names if (text := getattr(self, name))}

    def has_layout_of(self, other: View) -> bool:
        return (
            self.texts.keys() == other.texts.keys()
            and self.below == other.below
            and self.reasoning_title == other.reasoning_title
        )

    def card(self, config: Object) -> Object:
        elements: list[Object] = []
        if self.reasoning:
            elements.append(cards.panel(self.reasoning_title, _aside("reasoning", self.reasoning)))
        if self.tasks:
            elements.append(_aside("tasks", self.tasks))
        if self.answer:
            elements.append({"tag": "markdown", "element_id": "answer", "content": self.answer})
        if self.status:
            elements.append(_aside("status", self.status))
        card = cards.card(*elements, *self.below)
        card["config"] |= config
        return card

    def finished(self) -> Object:
        """The settings that end its streaming, and put the answer's start in the chat list."""
        start = _MARKUP.sub("", self.source[:MAX_LINE])
        summary = " ".join(start.split())[:SUMMARY].replace("<", "<\u200b")
        return {"streaming_mode": False} | ({"summary": {"content": summary}} if summary else {})


def _aside(element_id: str, text: str) -> Object:
    """Plain text, as it may well quote a user or a web page."""
    element = cards.text(text)
    element["text"] |= {"element_id": element_id, "text_size": "notation", "text_color": "grey"}
    return element


class Answer:
    def __init__(self, options: Options) -> None:
        #: The current card's, and all after it.
        self.text = ""
        self.ending: tuple[Object, ...] = ()
        #: Whether what earlier cards show has been taken back.
        self.was_replaced = False
        self._placeholder = options.placeholder
        self._button: tuple[Object, ...] = ()
        if options.stop_button and options.stop_value:
            self._button = (cards.button(options.stop_button, options.stop_value),)
        self._status = self._reasoning = self._reasoning_title = ""
        self._tasks = Tasks()
        self._draft = Draft()

    def take_in(self, said: Iterable[Item]) -> None:
        chunks = [self.text]
        for item in said:
            if isinstance(item, str):
                chunks.append(item)
                self._status = "" if item else self._status
            elif isinstance(item, Task):
                self._tasks.note(item)
            elif item.kind == "replace":
                chunks, self._status, self.was_replaced = [item.text], "", True
            elif item.kind == "status":
                self._status = " ".join(item.text.split())[:MAX_LINE]
            elif item.kind == "think":
                whole = self._reasoning + item.text
                too_long = len(whole) > MAX_REASONING
                self._reasoning = f"…{whole[1 - MAX_REASONING :]}" if too_long else whole
                self._reasoning_title = item.title[:MAX_LINE]
            else:
                self.ending = item.elements
        self.text = "".join(chunks)

    def view(self, closed: bool) -> tuple[View, Cut]:
        """The current card, and how much of the text that holds."""
        text, reasoning = self.text, self._reasoning.strip()
        parts = reasoning, self._tasks.lines(), self._status, self._button, self.ending
        beside = [part for part in parts if part]
        room = RICH_BYTES - (wire_size([*beside, self._reasoning_title]) + 1000 if beside else 0)
        place = self._draft.first_card(text, room)
        source = text[: place.at] + place.close
        answer = self._draft.markdown(source) if source.strip() else ""
        title = self._reasoning_title if reasoning else ""
        if place.at < len(text):
            return View(source, answer, reasoning, title, tasks=self._tasks.lines(None)), place
        if closed:
            tasks = self._tasks.lines("failed")
            return View(source, answer, reasoning, title, "", self.ending, tasks), place
        answer = answer or cards.escape(self._placeholder)
        tasks = self._tasks.lines()
        return View(source, answer, reasoning, title, self._status, self._button, tasks), place

    def move_on(self, rest: str) -> None:
        """The card is finished, and `rest` is for the next."""
        self.text, self._placeholder, self._reasoning = rest, "", ""
        self._tasks.move_on()
