"""The side of the API that typed events use, and that is no part of the public one."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from .._base.json import Object
from .._content.writing import Content
from .client import Api, SentMessage, Stream
from .messages import Destination


class Replies:
    """Each takes a `seed`, from which the platform tells a repeat of the same reply."""

    def __init__(self, api: Api) -> None:
        self._api = api

    @property
    def bot(self) -> Object | None:
        """What `Api.bot` has fetched, if it has."""
        return self._api._transport.bot

    async def post(self, destination: Destination, content: Content, seed: str) -> SentMessage:
        return await self._api._post(destination, content, seed)

    def stream(self, destination: Destination, seed: str) -> AbstractAsyncContextManager[Stream]:
        return self._api._stream(destination, seed)
