"""One streaming card on the platform."""

from __future__ import annotations

import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import trio

from ..._base.errors import ApiError, LarkError
from ..._base.json import Object, as_text, dump
from ..paths import fill
from ..transport import Transport
from .answer import View
from .pace import TYPING
from .trail import Handle

log = logging.getLogger("lark_trio.api")

T = TypeVar("T")

#: Of a call that the platform refuses for a moment.
TRIES = 20
PAUSE = 0.2

_STREAM_ENDED = (200850, 300309)
#: A sequence number that is used, as a retry after a lost answer finds; a click under way; a
#: passing error of the server's.
_SEQUENCE_USED = 300317
_FOR_A_MOMENT = (_SEQUENCE_USED, 200810, 300120)
_TABLE = re.compile(r"^ {0,3}\|? ?:?-+:? ?\|", re.MULTILINE)
_STREAMING = {"streaming_mode": True, "streaming_config": TYPING}


async def insist(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call for as long as it is refused only for a moment."""
    for _ in range(TRIES):
        try:
            return await call()
        except ApiError as error:
            if error.code not in _FOR_A_MOMENT and "cardid is invalid" not in error.msg:
                raise
        await trio.sleep(PAUSE)
    return await call()


class LiveCard:
    """Its state is whole at every await, so any method can be cancelled and called again."""

    def __init__(self, transport: Transport, handle: Handle, view: View | None = None) -> None:
        self._transport = transport
        self.handle = handle
        #: What it was last known to show, and whether its layout is still known to be that.
        self.view = view or View()
        self._layout_known = view is not None

    @classmethod
    async def create(cls, transport: Transport, view: View) -> LiveCard:
        body = {"type": "card_json", "data": dump(view.card(_STREAMING))}
        created = await insist(lambda: _call(transport, "POST", "/cardkit/v1/cards", body))
        if not (card_id := as_text(created.get("card_id"))):
            raise ApiError("creating a card gave no card_id")
        return cls(transport, Handle(card_id), view)

    async def show(self, view: View) -> int:
        """Returns how many changes that took."""
        if self._layout_known and view.has_layout_of(self.view):
            changed = [pair for pair in view.texts.items() if pair not in self.view.texts.items()]
            for element, text in changed:
                await self._write(element, text)
            calls = len(changed)
        else:
            self._layout_known, calls = False, 1
            await self._replace(view.card(_STREAMING))
        self.view, self._layout_known = view, True
        return calls

    async def finish(self) -> None:
        """Take it out of streaming mode, one way or another."""
        settings = self.view.finished()
        try:
            # Users report that a streamed table is drawn only once the card has been replaced.
            if not _TABLE.search(self.view.answer):
                with suppress(LarkError):
                    return await self._configure(settings)
            await self._replace(self.view.card(settings))
        except LarkError as error:  # the text is there, and the platform ends it in ten minutes
            log.warning("could not take a card out of streaming mode: %s", error)

    async def _write(self, element: str, text: str) -> None:
        request = ("PUT", "/elements/{element_id}/content", {"content": text}, element)
        try:
            await self._change(*request)
        except ApiError as error:
            if error.code not in _STREAM_ENDED:  # as it does ten minutes after it began
                raise
            await self._configure(_STREAMING)
            await self._change(*request)

    async def _replace(self, card: Object) -> None:
        await self._change("PUT", "", {"card": {"type": "card_json", "data": dump(card)}})

    async def _configure(self, config: Object) -> None:
        await self._change("PATCH", "/settings", {"settings": dump({"config": config})})

    async def _change(self, method: str, part: str, body: Object, element: str = "") -> None:
        handle, step = self.handle, 1
        ids = {"card_id": handle.card_id, "element_id": element}
        path = fill(f"/cardkit/v1/cards/{{card_id}}{part}", ids)

        async def attempt() -> Object:
            nonlocal step
            handle.sequence += step
            try:
                return await _call(
                    self._transport, method, path, body | {"sequence": handle.sequence}
                )
            except ApiError as error:
                if error.code == _SEQUENCE_USED:
                    step = min(4 * step, 1 << 22)
                raise

        await insist(attempt)


def _call(transport: Transport, method: str, path: str, body: Object) -> Awaitable[Object]:
    return transport.call(method, path, body, safe=True, background=True)
