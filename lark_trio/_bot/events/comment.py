"""A comment in a document. Its event has ids only, so the text is fetched."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import trio

from ..._api.scopes import needing
from ..._base.errors import ApiError, reworded
from ..._base.json import Object, as_list, as_object, as_text
from ..._content.addressing import Bot
from ..._content.labels import label
from ..._content.mentions import Piece, as_read
from ..._content.writing import Mention
from .. import documents
from .event import Event
from .identity import bot_of
from .user import User, user_of

COMMENT = "drive.notice.comment_add_v1"
#: The characters in one comment or reply.
MAX_TEXT = 10_000
_COMMENTS = "/drive/v1/files/{token}/comments"
_REPLIES = _COMMENTS + "/{comment_id}/replies"
#: A comment may be readable only a second or so after its event. The seconds between tries:
PAUSES = (0.3, 0.7, 1.5)
_NOT_FOUND = 1069307
_TAKES_NO_REPLY = 1069302
#: The types of file that can have a comment on the whole.
_WHOLE = ("doc", "docx")


class _Unlisted(ApiError):
    """The platform answered, and the comment was not in its answer."""


class Comment(Event):
    """A comment in a document, or a reply under one."""

    #: What it says, less a leading mention of the bot.
    text = ""
    #: The passage of the document that it is about.
    quote = ""
    #: Once loaded: the comment with its replies, and the token and type of the file that has it.
    _thread: Object | None = None
    _file = ("", "")
    #: Once loaded: the ids that its text mentions.
    _called: tuple[str, ...] = ()

    def _field(self, name: str) -> Any:
        return _field(self.data, name)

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
        return user_of(author_of(self.data))

    @property
    def mentions_bot(self) -> bool:
        """Whether it mentions the bot. Until it is loaded, that may mean only somebody."""
        if True not in (self._field("is_mentioned"), self._field("is_mention")):
            return False
        bot, told = bot_of(self), user_of(self._field("to_user_id")).open_id
        if bot.open_id and told and not bot.has_id(told):
            return False
        return not self._called or bot.has_id(*self._called)

    async def load(self) -> None:
        """Fetch `text` and `quote`. For a handler of ``on_comment``, that is done already.

        A new comment may not be readable at once, so it tries four times in 2.5 s.
        """
        if self._thread is not None:
            return
        self._file = await documents.resolve(self.api, self.file_token, self.file_type)
        with needing("docs:document.comment:read"):
            thread, reply = await self._fetch_when_readable()
        await self.api.bot()
        bot = bot_of(self)
        pieces = list(_pieces(reply, bot))
        self._called = tuple(piece.open_id for piece in pieces if isinstance(piece, Mention))
        self.text = as_read(pieces, bot.open_id)
        self.quote, self._thread = as_text(thread.get("quote")), thread

    async def reply(self, text: str) -> None:
        """Answer in plain text. If the handler runs again, the same reply is not repeated.

        A comment on the whole document, or a resolved one, takes no replies, so there the answer
        is a new comment on the document.

        Long text goes in parts of 10,000 characters.
        """
        if not isinstance(text, str):
            raise TypeError(f"a comment is plain text: give a str, not {type(text).__name__}")
        if not text.strip():
            raise ValueError("there is nothing to send: the text is empty")
        await self.load()
        with needing("docs:document.comment:create"):
            for start in range(0, len(text), MAX_TEXT):
                await self._write(_written(text[start : start + MAX_TEXT]))

    async def _write(self, reply: Object) -> None:
        is_closed = any(map(as_object(self._thread).get, ("is_whole", "is_solved")))
        kind = self._file[1]
        if not (is_closed and kind in _WHOLE):
            try:
                await self._post(_REPLIES, reply)
                return
            except ApiError as error:
                if error.code != _TAKES_NO_REPLY:
                    raise
                if kind not in _WHOLE:
                    advice = f"a {kind} takes no new comment instead: send its author a message"
                    raise reworded(error, f"{error}; {advice}") from None
        await self._post(_COMMENTS, {"reply_list": {"replies": [reply]}})

    async def _fetch_when_readable(self) -> tuple[Object, Object]:
        for pause in PAUSES:
            try:
                return await self._fetch()
            except ApiError as error:
                if error.code != _NOT_FOUND and not isinstance(error, _Unlisted):
                    raise
            await self._context.host.engine(trio.sleep, pause)
        return await self._fetch()

    async def _fetch(self) -> tuple[Object, Object]:
        """The comment, and the reply that the event is about. A comment's own words are a reply."""
        found = await self._post(f"{_COMMENTS}/batch_query", {"comment_ids": [self.comment_id]})
        thread = as_object(next(iter(as_list(found.get("items"))), None))
        replies = as_list(as_object(thread.get("reply_list")).get("replies"))
        if thread.get("has_more"):
            replies = [reply async for reply in self.api.paginate("GET", _REPLIES, **self._where)]
        wanted = as_text(self._field("reply_id"))
        for reply in map(as_object, reversed(replies)):
            is_senders = reply.get("user_id") in (self.sender.open_id, None)
            if reply.get("reply_id") == wanted if wanted else is_senders:
                return thread, reply
        raise _Unlisted(f"the comment {self.comment_id} was deleted, or cannot be read yet")

    @property
    def _where(self) -> Object:
        token, kind = self._file
        ids = {"token": token, "comment_id": self.comment_id}
        return {"ids": ids, "params": {"file_type": kind}}

    async def _post(self, path: str, body: Object) -> Object:
        only_reads = path.endswith("batch_query")
        return await self.api.request("POST", path, json=body, idempotent=only_reads, **self._where)


async def load_if_for_bot(comment: Comment) -> bool:
    """The first filter of every ``on_comment``. Each request may show that it is not for us."""
    if not comment.mentions_bot:
        return False
    await comment.api.bot()
    if not comment.mentions_bot or bot_of(comment).has_id(comment.sender.open_id):
        return False
    await comment.load()
    return comment.mentions_bot


def author_of(body: Object) -> Object:
    return as_object(_field(body, "from_user_id") or body.get("user_id"))


def _field(body: Object, name: str) -> Any:
    return body.get(name, as_object(body.get("notice_meta")).get(name))


def _pieces(reply: Object, bot: Bot) -> Iterator[Piece]:
    for element in map(as_object, as_list(as_object(reply.get("content")).get("elements"))):
        kind = as_text(element.get("type"))
        fields = as_object(element.get(kind))
        if kind == "person":
            who = as_text(fields.get("user_id"))
            yield Mention(bot.open_id, bot.name) if bot.has_id(who) else Mention(who)
        else:
            yield as_text(fields.get("text")) or as_text(fields.get("url"))
    for _ in as_list(as_object(reply.get("extra")).get("image_list")):
        yield "\n" + label("image")


def _written(text: str) -> Object:
    """The platform takes no bare angle bracket, and JSON no half of a character."""
    text = text.encode(errors="replace").decode().replace("<", "&lt;").replace(">", "&gt;")
    return {"content": {"elements": [{"type": "text_run", "text_run": {"text": text}}]}}
