"""What the probes of ``lark-trio selfcheck`` work with: a chat, a user, and a list to recall."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import trio

from .._api import messages
from .._base.errors import LarkError, NetworkError
from .._base.json import Object, as_text
from .._client.client import Client
from .._client.parts import parts_of
from .._content.writing import Content
from .prompts import ask
from .terminal import printable

#: For one send or one recall, which Ctrl-C does not cut short.
_SECONDS = 15.0


class Failed(Exception):
    """The platform is not as we assume. The message goes in the report, so it quotes nobody."""


class Skipped(Exception):
    """Nothing was learnt. The message goes in the report too."""


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A send that is cancelled may leave a message whose id nobody knows."""
    with trio.move_on_after(_SECONDS, shield=True) as scope:
        yield
    if scope.cancelled_caught:
        raise NetworkError(f"the platform did not answer in {_SECONDS:g} s")


class Trial:
    def __init__(
        self, client: Client, chat: messages.Destination, lines: AsyncIterator[str]
    ) -> None:
        self.client = client
        self.transport = parts_of(client).transport
        self.chat = chat
        self.lines = lines
        #: The ids of the messages that are still in the chat.
        self.sent: list[str] = []

    def note(self, message: Object) -> Object:
        if (message_id := as_text(message.get("message_id"))) not in ("", *self.sent):
            self.sent.append(message_id)
        return message

    async def send(self, content: Content, seed: str = "") -> Object:
        """As a bot would. The same `seed` makes the same ``uuid``, whatever the content."""
        seed = seed or messages.random_seed()
        await trio.lowlevel.checkpoint()
        with uninterrupted():
            parts = (await messages.draft(content)).parts
            alike = messages.Draft(parts, [b""] * len(parts))
            uuids = alike.uuids(self.chat, seed)
            sent = await messages.deliver(self.transport, self.chat, alike, uuids)
            return self.note(sent[0])

    def body(self, kind: str, content: str) -> Object:
        fields = {"msg_type": kind, "content": content, "uuid": messages.random_seed()}
        return self.chat.fields | fields

    async def send_raw(self, kind: str, content: str) -> Object:
        """With nothing defused."""
        await trio.lowlevel.checkpoint()
        with uninterrupted():
            body = self.body(kind, content)
            return self.note(await self.transport.call("POST", self.chat.path, body, safe=True))

    async def see(self, question: str) -> None:
        """Return if the user says yes."""
        answer = await ask(self.lines, question)
        if answer is None:
            raise Skipped("the user did not say")
        if not answer:
            raise Failed("the user saw something else")

    async def recall_all(self) -> None:
        """It goes on past a refusal, but not once the platform is out of reach."""
        for message_id in list(self.sent):
            try:
                with uninterrupted():
                    await messages.recall(self.transport, message_id)
            except LarkError as error:
                print(printable(f"      {error}"))
                if isinstance(error, NetworkError):
                    return
            else:
                self.sent.remove(message_id)
