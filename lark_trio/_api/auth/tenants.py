"""Who the bot is in a tenant, and a store app's table of that."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from ..._base.json import Object
from .tokens import Credential

#: A tenant that is dropped from the table costs a request for its token when it is back.
MAX_TENANTS = 10_000


@dataclass(eq=False, repr=False)
class Identity:
    credential: Credential
    #: The bot's own ``open_id``, ``app_name`` and so on, once fetched.
    bot: Object | None = None


class Tenants:
    """The one that was used longest ago goes first."""

    def __init__(self, credential_of: Callable[[str], Credential]) -> None:
        self._credential_of = credential_of
        self._table: OrderedDict[str, Identity] = OrderedDict()
        self._guard = threading.Lock()  # under asyncio, both threads look tenants up

    def get(self, key: str) -> Identity:
        with self._guard:
            found = self._table.pop(key, None) or Identity(self._credential_of(key))
            self._table[key] = found
            if len(self._table) > MAX_TENANTS:
                self._table.popitem(last=False)
            return found
