"""The embedded ``/drive/v1``: comments on documents."""

from __future__ import annotations

from .._base.json import Object, as_list, as_object, as_text
from .._bot.events.comment import MAX_TEXT
from ._rooms import BOT_OPEN_ID, Document, State, Thread
from ._rules import Call, Refusal, page, require

_BAD_PARAMETER = 1069302
#: How many replies come with a comment. The rest must be paged through.
_INLINE = 20


def _describe(thread: Thread) -> Object:
    return {
        "comment_id": thread.id,
        "is_whole": not thread.quote,
        "is_solved": False,
        "quote": thread.quote,
        "has_more": len(thread.replies) > _INLINE,
        "reply_list": {"replies": list(thread.replies)[:_INLINE]},
    }


class Comments:
    def __init__(self, state: State) -> None:
        self._state = state

    def batch_query(self, call: Call) -> Object:
        threads = self._document(call).threads
        wanted = map(as_text, as_list(call.body.get("comment_ids")))
        return {"items": [_describe(threads[key]) for key in wanted if key in threads]}

    def replies(self, call: Call) -> Object:
        return page(call, list(self._thread(call).replies), 100, _BAD_PARAMETER)

    def create(self, call: Call) -> Object:
        replies = as_list(as_object(call.body.get("reply_list")).get("replies"))
        thread = Thread(self._state.world.new_id("comment"))
        self._write(call, thread, as_object(next(iter(replies), None)))
        return _describe(self._document(call).add(thread))

    def reply(self, call: Call) -> Object:
        thread = self._thread(call)
        require(thread.quote, _BAD_PARAMETER, "a comment on the whole document takes no replies")
        return self._write(call, thread, call.body)

    def _write(self, call: Call, thread: Thread, reply: Object) -> Object:
        document = self._document(call)
        elements = [as_object(e) for e in as_list(as_object(reply.get("content")).get("elements"))]
        sent = "".join(as_text(as_object(e.get("text_run")).get("text")) for e in elements)
        shown = sent.replace("&lt;", "<").replace("&gt;", ">")
        require(elements and len(shown) <= MAX_TEXT, _BAD_PARAMETER, "empty, or too long")
        require(not {"<", ">"} & set(sent), _BAD_PARAMETER, "angle brackets must be escaped")
        document.from_bot.append(shown)
        document.unread.append(shown)
        return thread.add(self._state.world.new_id("reply"), BOT_OPEN_ID, elements)

    def _document(self, call: Call) -> Document:
        require(call.request.query.get("file_type") == "docx", _BAD_PARAMETER, "wrong file_type")
        if call.ids[0] not in self._state.documents:
            raise Refusal(1069307, "no such document", 404)
        return self._state.documents[call.ids[0]]

    def _thread(self, call: Call) -> Thread:
        thread = self._document(call).threads.get(call.ids[1])
        if thread is None:
            raise Refusal(1069307, "no such comment", 404)
        return thread
