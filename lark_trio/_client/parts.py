"""A client as the adapters and the commands see it: its equipment, and its `serve` if any."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from .._base.errors import ConfigError
from .._base.host import Host
from .._base.settings import Settings
from .._bot.routing.handlers import Handlers
from .._sources.link.options import LinkOptions
from . import sources
from .equipment import Equipment
from .serving import Lifespan, Serving

#: True while a command imports a bot's module, which must not connect by itself.
being_loaded = ContextVar("lark_trio being_loaded", default=False)


class Parts(Equipment):
    def __init__(
        self, settings: Settings, host: Host, handlers: Handlers, link: LinkOptions | None = None
    ) -> None:
        super().__init__(settings, host, handlers, link)
        #: For the next `serve`.
        self.source: sources.MakeSource = sources.link
        #: The `serve` that is under way.
        self.serving: Serving | None = None
        self.watchers = self.story.watchers
        self._lock = threading.RLock()  # re-entrant, as a signal handler may call `stop`
        self._stopped_early = False

    @contextmanager
    def fed_by(self, source: sources.MakeSource) -> Iterator[None]:
        """The source of each `serve` that begins inside the block."""
        before, self.source = self.source, source
        try:
            yield
        finally:
            self.source = before

    def begin(self, lifespans: Sequence[Lifespan] = (), link: bool = True) -> Serving:
        """A `serve` that is yet to be run. `end` must follow."""
        if being_loaded.get():
            raise ConfigError(
                'the module serves as it is imported: put that under `if __name__ == "__main__":`'
            )
        serving = Serving(self, self.source if link else sources.nothing, lifespans)
        with self._lock:
            if self.serving is not None:
                raise RuntimeError("this client is already serving: make another Client")
            self.serving = serving
            if self._stopped_early and not self.has_served:
                serving.stop()
            self.has_served = True
        return serving

    def end(self) -> None:
        self.serving = None

    def stop(self, grace: float | None = None) -> None:
        """From any thread. `grace` replaces `Timing.grace_period`."""
        with self._lock:
            self._stopped_early = not self.has_served
            if self.serving is not None:
                self.serving.stop(grace)


class HasParts:
    """The base of every kind of client."""

    _parts: Parts


def parts_of(client: object) -> Parts:
    """For the commands and the embedded platform."""
    if not isinstance(client, HasParts):
        raise TypeError(f"{type(client).__name__} is not a client of lark-trio's")
    return client._parts
