"""A stream that its asker can stop."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from ..._api.messages import Destination
from ..._api.streams.answer import Options
from ..._api.streams.stream import Stream, Watch, writing
from ..._journal.effects import Here
from ..._wire.envelope import CARD_ACTION, MESSAGE
from .context import Context
from .wanted import Wanted


def stoppable(
    context: Context,
    destination: Destination,
    options: Options,
    interruptible: bool,
    chat_id: str,
    user: str = "",
) -> AbstractAsyncContextManager[Stream]:
    """The asker is the user whose event is being handled, or else `user`."""
    if not (options.stop_button or interruptible):
        return writing(context.transport, destination, options)
    if (run := context.run) is None:
        raise ValueError(
            "only a handler can hear a stop button or the asker's next message: leave out "
            "stop_button= and interruptible="
        )
    event, asker = run.envelope, run.envelope.actor or user
    users = (asker,) if asker else ()

    async def pressed(at: Here, token: str) -> None:
        wanted = Wanted(CARD_ACTION, event.tenant, (chat_id,), users, stop_token=token)
        await run.until_pressed(at, wanted)

    async def interrupted(at: Here, token: str) -> None:
        since = event.sent_at.timestamp() if event.sent_at else 0
        wanted = Wanted(MESSAGE, event.tenant, (chat_id,), users, written_since=since)
        await run.until_interrupted(at, wanted, destination.conversation)

    watches: list[Watch] = [pressed] if options.stop_button else []
    watches += [interrupted] if interruptible else []
    return writing(context.transport, destination, options, watches)
