"""What a model's events say to a stream. They are told apart by their shape. Nothing here waits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.errors import LarkError, final
from .answer import REASONING, Edit, Item
from .tasks import State, Task

_OPEN, _CLOSE = "<think>", "</think>"
_ANTHROPIC = ("message_", "content_block_", "ping")
_AG_UI_REASONING = (
    "REASONING_MESSAGE_CONTENT",
    "REASONING_MESSAGE_CHUNK",
    "THINKING_TEXT_MESSAGE_CONTENT",
)


class ModelError(LarkError):
    """`Stream.relay` has met an error among a model's events."""


def _get(event: object, *names: str) -> Any:
    """The first of these fields that an object or a dict has a value for."""
    is_dict = isinstance(event, Mapping)
    values = (event.get(name) if is_dict else getattr(event, name, None) for name in names)  # type: ignore[attr-defined]
    return next((value for value in values if value is not None), None)


def _text(event: object, *names: str) -> str:
    value = _get(event, *names)
    value = getattr(value, "value", value)  # an enum's
    return value if isinstance(value, str) else ""


def _thought(text: str) -> Iterator[Item]:
    if text:
        yield Edit("think", text, REASONING)


class _Message:
    """One message's text. A ``<think>`` counts only at its start: elsewhere it is spoken of."""

    def __init__(self) -> None:
        self._part = "start"
        #: What may yet turn out to be a tag.
        self._held = ""

    def read(self, chunk: str) -> Iterator[Item]:
        text, self._held = self._held + chunk, ""
        while self._part != "answer":
            if self._part == "thinking":
                thought, tag, text = text.partition(_CLOSE)
                if not tag:
                    at = thought.rfind("<")
                    if at >= 0 and _CLOSE.startswith(thought[at:]):
                        thought, self._held = thought[:at], thought[at:]
                yield from _thought(thought)
                if not tag:
                    return
                self._part = "start"
            elif (bare := text.lstrip()).startswith(_OPEN):
                text, self._part = bare.removeprefix(_OPEN), "thinking"
            elif _OPEN.startswith(bare):
                self._held = text[-100:]
                return
            else:
                text, self._part = text.lstrip("\r\n"), "answer"
        if text:
            yield text

    def end(self) -> Iterator[Item]:
        if self._part == "thinking":
            yield from _thought(self._held)
        elif self._held.strip():
            yield self._held


class Reader:
    """For all that one stream relays."""

    def __init__(self) -> None:
        self._message = _Message()
        #: Whether a message has had text, and whether that was an earlier one.
        self._has_text = self._needs_break = False
        #: The tool calls whose outcome is not known, by their ids.
        self._calls: dict[object, Task] = {}
        self._is_anthropic = False
        #: Whether the AG-UI message under way is somebody else's than the model's.
        self._is_foreign = False

    def read(self, event: object) -> Iterator[Item]:
        if isinstance(event, str):
            return self._say(event)
        kind, error = _text(event, "type"), _get(event, "error")
        if kind in ("error", "RUN_ERROR") or (error and not kind):
            words = _text(error, "message") or _text(event, "message", "error") or "no reason given"
            raise ModelError(f"the model has failed: {words}")
        if isinstance(choices := _get(event, "choices"), list):
            return self._openai(choices)
        if kind.isupper():
            return self._ag_ui(kind, event)
        if kind.startswith(_ANTHROPIC) or (kind and self._is_anthropic):
            return self._anthropic(kind, event)
        if _text(event, "object") == "chat.completion.chunk":  # as one that tells only the usage
            return iter(())
        what = f"an event of the type {kind!r}" if kind else f"a {type(event).__name__}"
        raise final(
            TypeError(
                "relay takes strings, OpenAI chat chunks, Anthropic stream events and AG-UI "
                f"events, not {what}: give it a generator that yields the text of each"
            )
        )

    def end_message(self) -> Iterator[Item]:
        """Any more text begins a paragraph."""
        message, self._message = self._message, _Message()
        yield from self._with_break(message.end())
        self._needs_break = self._has_text

    def end_calls(self, state: State) -> Iterator[Item]:
        for id in list(self._calls):
            yield from self._end_call(id, state)

    def _openai(self, choices: list[object]) -> Iterator[Item]:
        first = next((choice for choice in choices if not _get(choice, "index")), None)
        delta = _get(first, "delta")
        yield from _thought(_text(delta, "reasoning_content") or _text(delta, "reasoning"))
        yield from self._say(_text(delta, "content") or _text(delta, "refusal"))
        for call in _get(delta, "tool_calls") or ():
            id = _get(call, "index"), _text(call, "id")
            yield from self._call(id, _text(_get(call, "function", "custom"), "name"))

    def _anthropic(self, kind: str, event: object) -> Iterator[Item]:
        """The SDK's helper adds events that repeat these, such as ``text``."""
        self._is_anthropic = True
        if kind not in ("content_block_start", "content_block_delta"):
            return
        part = _get(event, "content_block", "delta")
        yield from _thought(_text(part, "thinking"))
        yield from self._say(_text(part, "text"))
        if _text(part, "type").endswith("tool_use"):
            yield from self._call(_text(part, "id"), _text(part, "name"))
        elif id := _text(part, "tool_use_id"):
            failed = _get(part, "is_error") or _text(_get(part, "content"), "error_code")
            yield from self._end_call(id, "failed" if failed else "done")

    def _ag_ui(self, kind: str, event: object) -> Iterator[Item]:
        call = _text(event, "tool_call_id", "toolCallId")
        if kind in ("TEXT_MESSAGE_START", "TEXT_MESSAGE_CHUNK") and (role := _text(event, "role")):
            self._is_foreign = role != "assistant"
        if kind in ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK") and not self._is_foreign:
            yield from self._say(_text(event, "delta"))
        elif kind == "TEXT_MESSAGE_END":
            self._is_foreign = False
            yield from self.end_message()
        elif kind in _AG_UI_REASONING:
            yield from _thought(_text(event, "delta"))
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_CHUNK"):
            yield from self._call(call, _text(event, "tool_call_name", "toolCallName"))
        elif kind == "TOOL_CALL_RESULT":
            yield from self._end_call(call, "done")

    def _say(self, chunk: str) -> Iterator[Item]:
        return self._with_break(self._message.read(chunk))

    def _with_break(self, items: Iterator[Item]) -> Iterator[Item]:
        for item in items:
            if isinstance(item, str):
                item = f"\n\n{item}" if self._needs_break else item
                self._has_text, self._needs_break = True, False
            yield item

    def _call(self, id: object, name: str) -> Iterator[Item]:
        if name and id not in self._calls:
            yield from self.end_message()
            self._calls[id] = Task(object(), name)
            yield self._calls[id]

    def _end_call(self, id: object, state: State) -> Iterator[Item]:
        if task := self._calls.pop(id, None):
            yield task._replace(state=state)
