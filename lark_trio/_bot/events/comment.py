"""A comment in a document. Its event has ids only, so the text is fetched."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._api.scopes import needing
from ..._base.errors import ApiError
from ..._base.json import Object, as_list, as_object, as_text
from ..._content.mentions import Piece, as_read
from ..._content.writing import Mention
from .event import Event
from .user import User, user_of

COMMENT = "drive.notice.comment_add_v1"
#: The characters in one comment or reply.
MAX_TEXT = 10_000
_COMMENTS = "/drive/v1/files/{token}/comments"
_REPLIES = _COMMENTS + "/{comment_id}/replies"


class Comment(Event):
    """A comment in a document, or a reply under one."""

    #: What it says, less a leading mention of the bot.
    text = ""
    #: The passage of the document that it is about.
    quote = ""
    #: Once loaded: the comment with its replies, and the token and type of the file that has it.
    _thread: Object | None = None
    _file = ("", "")

    def _field(self, name: str) -> Any:
        return self.data.get(name, as_object(self.data.get("notice_meta")).get(name))

    @property
    def file_token(self) -> str:
        """The document's token, as the Drive API takes it."""
        return as_text(self._field("file_token"))

    @property
    def file_type(self) -> str:
        """``docx``, ``sheet`` and so on."""
        return as_text(self._field("file_type"))

    @property
    def comment_id(self) -> str:
        """The comment's id. A reply has that of the comment that it is under."""
        return as_text(self._field("comment_id"))

    @property
    def sender(self) -> User:
        """The user who wrote it."""
        return user_of(self._field("from_user_id") or self.data.get("user_id"))

    @property
    def mentions_bot(self) -> bool:
        """Whether it mentions the bot."""
        return True in (self._field("is_mentioned"), self._field("is_mention"))

    async def load(self) -> None:
        """Fetch `text` and `quote`. For a handler of ``on_comment``, that is done already."""
        if self._thread is not None:
            return
        self._file = await self._find_file()
        with needing("docs:document.comment:read"):
            found = await self._post(f"{_COMMENTS}/batch_query", {"comment_ids": [self.comment_id]})
            thread = as_object(next(iter(as_list(found.get("items"))), None))
            own = await self._own_reply(thread)
        bot = as_text((await self.api.bot()).get("open_id"))
        self.text = as_read(list(_pieces(own)), bot)
        self.quote, self._thread = as_text(thread.get("quote")), thread

    async def reply(self, text: str) -> None:
        """Answer in plain text. If the handler runs again, the reply is made again.

        A comment on the whole document, or a resolved one, takes no replies, so there the answer
        is a new comment on the document.
        """
        if not isinstance(text, str):
            raise TypeError(f"a comment is plain text: give a str, not {type(text).__name__}")
        if not text.strip():
            raise ValueError("there is nothing to send: the text is empty")
        await self.load()
        is_closed = any(map(as_object(self._thread).get, ("is_whole", "is_solved")))
        with needing("docs:document.comment:create"):
            for start in range(0, len(text), MAX_TEXT):
                reply = _written(text[start : start + MAX_TEXT])
                if is_closed:
                    await self._post(_COMMENTS, {"reply_list": {"replies": [reply]}})
                else:
                    await self._post(_REPLIES, reply)

    async def _find_file(self) -> tuple[str, str]:
        """A wiki's page is a document under another token."""
        if self.file_type != "wiki":
            return self.file_token, self.file_type
        params = {"token": self.file_token}
        found = await self.api.request("GET", "/wiki/v2/spaces/get_node", params=params)
        node = as_object(found.get("node"))
        return as_text(node.get("obj_token")), as_text(node.get("obj_type"))

    async def _own_reply(self, thread: Object) -> Object:
        """A comment's own words are the first of its replies."""
        replies = as_list(as_object(thread.get("reply_list")).get("replies"))
        if thread.get("has_more"):
            replies = [reply async for reply in self.api.paginate("GET", _REPLIES, **self._where)]
        wanted = as_text(self._field("reply_id"))
        for reply in map(as_object, reversed(replies)):
            is_senders = reply.get("user_id") in (self.sender.open_id, None)
            if reply.get("reply_id") == wanted if wanted else is_senders:
                return reply
        raise ApiError(f"the comment {self.comment_id} was deleted, or cannot be read yet")

    @property
    def _where(self) -> Object:
        token, kind = self._file
        ids = {"token": token, "comment_id": self.comment_id}
        return {"ids": ids, "params": {"file_type": kind}}

    async def _post(self, path: str, body: Object) -> Object:
        only_reads = path.endswith("batch_query")
        return await self.api.request("POST", path, json=body, idempotent=only_reads, **self._where)


async def load_if_for_bot(comment: Comment) -> bool:
    """The first filter of every ``on_comment``."""
    if not comment.mentions_bot:
        return False
    if comment.sender.open_id == (await comment.api.bot()).get("open_id"):
        return False
    await comment.load()
    return True


def _pieces(reply: Object) -> Iterator[Piece]:
    for element in map(as_object, as_list(as_object(reply.get("content")).get("elements"))):
        kind = as_text(element.get("type"))
        fields = as_object(element.get(kind))
        if kind == "person":
            yield Mention(as_text(fields.get("user_id")))
        else:
            yield as_text(fields.get("text")) or as_text(fields.get("url"))


def _written(text: str) -> Object:
    """The platform takes no bare angle bracket, and JSON no half of a character."""
    text = text.encode(errors="replace").decode().replace("<", "&lt;").replace(">", "&gt;")
    return {"content": {"elements": [{"type": "text_run", "text_run": {"text": text}}]}}
