"""Who the bot is, as far as its client knows without a request."""

from __future__ import annotations

from ..._base.json import as_text
from ..._content.addressing import Bot
from .event import Event


def bot_of(event: Event) -> Bot:
    transport = event._context.transport
    open_id, name = (as_text((transport.bot or {}).get(n)) for n in ("open_id", "app_name"))
    return Bot(transport.settings.app_id, open_id, name)
