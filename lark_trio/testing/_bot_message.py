"""A message from the bot, as its reader sees it."""

from __future__ import annotations

import html
import re
from typing import TYPE_CHECKING, Any

from .._base.json import Object, as_list, as_object, as_text
from ._elements import buttons_of, controls_of, options_of, walk
from ._world import TIMEOUT, on_trio

if TYPE_CHECKING:
    from ._rooms import Posted

AT_TAG = re.compile(r"""<at\s+(?:user_)?id=["']?([\w-]+)["']?\s*>.*?</at>""")

#: The zero-width spaces with which markup is kept from working.
_UNSEEN = re.compile(r"(?<=[<\]!])\u200b")


class BotMessage:
    """A message from the bot. It follows later edits."""

    def __init__(self, posted: Posted) -> None:
        self._posted = posted
        self._world = posted.chat.state.world

    def __repr__(self) -> str:
        return f"<BotMessage {self.kind} {self.text[:60]!r}>"

    @property
    def id(self) -> str:
        """The ``message_id`` that the bot was given for it."""
        return self._posted.id

    @property
    def kind(self) -> str:
        """The ``msg_type``."""
        return self._posted.kind

    @property
    def content(self) -> dict[str, Any]:
        """As the bot sent it; for a card, the card."""
        return self._posted.content

    @property
    def reply_to(self) -> str | None:
        """The id of the message that it answers, or None."""
        return self._posted.reply_to

    @property
    def in_thread(self) -> bool:
        """Whether it was sent into a topic."""
        return self._posted.in_thread

    @property
    def thread_id(self) -> str | None:
        """Its topic, if it is in one or one has grown from it."""
        return self._posted.thread_id or None

    @property
    def recalled(self) -> bool:
        """Whether it has been taken back."""
        return self._posted.recalled

    @property
    def streaming(self) -> bool:
        """Whether it is a streaming card that has not finished."""
        return bool(as_object(self.content.get("config")).get("streaming_mode"))

    @property
    def file(self) -> tuple[str, bytes] | None:
        """The name and bytes of an image, a file, a voice message or a video."""
        return next(iter(self._posted.files.values()), None)

    @property
    def buttons(self) -> list[str]:
        """The labels of a card's buttons, for `Chat.click`."""
        return list(buttons_of(self.content))

    @property
    def choices(self) -> dict[str, list[str]]:
        """What `Chat.choose` can set, by name, with the labels of any options."""
        return {name: list(options_of(node)) for name, node in controls_of(self.content).items()}

    @property
    def text(self) -> str:
        """What a reader sees, with Markdown left as it is and a mention as ``@id``.

        Of a folded panel, that is the title.
        """
        lines = ["".join(shown for shown, _ in line) for line in self._lines(unfold=False)]
        return _UNSEEN.sub("", "\n".join(lines))

    @property
    def pinged(self) -> list[str]:
        """The ids that this message notifies: ``"all"`` for everyone."""
        return [who for line in self._lines(unfold=True) for _, pings in line for who in pings]

    @on_trio
    async def finished(self, timeout: float = TIMEOUT) -> BotMessage:
        """Wait for the end of a streaming answer."""
        await self._world.until(lambda: not self.streaming, timeout, "the stream did not finish")
        return self

    def _lines(self, unfold: bool) -> list[list[tuple[str, list[str]]]]:
        def markup(text: object) -> tuple[str, list[str]]:
            return AT_TAG.sub(r"@\1", as_text(text)), AT_TAG.findall(as_text(text))

        def piece(node: Object) -> tuple[str, list[str]]:
            if node["tag"] == "at":
                return f"@{node.get('user_id')}", [as_text(node.get("user_id"))]
            if node["tag"] in ("markdown", "lark_md"):
                shown, pings = markup(node.get("content"))
                return re.sub(r"&#\d+;", lambda m: html.unescape(m[0]), shown), pings
            if node["tag"] == "table":
                return _table_text(node), []
            text = node.get("text") or node.get("content")
            return markup(text) if node["tag"] == "md" else (as_text(text), [])

        if self.kind == "text":
            return [[markup(self.content.get("text"))]]
        if self.kind == "post":
            post = as_object(next(iter(self.content.values()), None))
            return [[piece(node) for node in walk(line)] for line in as_list(post.get("content"))]
        texts = ("markdown", "lark_md", "plain_text", "table")
        return [[piece(node)] for node in walk(self.content, unfold) if node["tag"] in texts]


def _table_text(table: Object) -> str:
    columns = [as_object(column) for column in as_list(table.get("columns"))]
    rows = [[column.get("display_name", "") for column in columns]]
    for row in map(as_object, as_list(table.get("rows"))):
        rows.append([row.get(as_text(column.get("name")), "") for column in columns])
    return "\n".join(" | ".join(map(str, row)) for row in rows)
