"""From an inbox's URL to its store."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

import trio

from .._base.errors import ConfigError
from .._base.settings import Limits, Settings, Timing
from .store import Store

MEMORY = "memory"
_FORMS = '"memory", "sqlite:///relative.db", "sqlite:////absolute.db" or "redis://host:6379/0"'
_REDIS = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}


def parse_inbox(typed: object) -> str:
    """The URL in its plain form. It may hold a password, so no error repeats it."""
    if not isinstance(typed, str):
        raise ConfigError(f"inbox must be a str: {_FORMS}")
    scheme, _, rest = typed.strip().partition("://")
    scheme = scheme.lower()
    if scheme == MEMORY and not rest:
        return MEMORY
    if scheme == "sqlite":
        if not rest.startswith("/"):
            raise ConfigError(f"a SQLite inbox has three slashes, or four: {_FORMS}")
        if rest in ("/", "/:memory:") or "?" in rest:
            raise ConfigError(f"a SQLite inbox names a file, with no options: {_FORMS}")
        return f"sqlite://{rest}"
    if scheme in _REDIS:
        url = f"{_REDIS[scheme]}://{rest}"
        try:
            parts = urlsplit(url)
            if parts.hostname and parts.port != 0 and (parts.path.strip("/") or "0").isdecimal():
                return url
        except ValueError:
            pass
        raise ConfigError(
            "a Redis inbox is redis://[user:password@]host[:port][/number], with the password "
            "percent-encoded"
        )
    raise ConfigError(f"inbox must be {_FORMS}")


async def load_store(settings: Settings) -> Store | None:
    """None for a memory inbox. It uses a thread, for the sake of a slow import."""
    if settings.inbox is None or settings.inbox == MEMORY:
        return None
    args = settings.inbox, settings.timing, settings.limits
    own = trio.CapacityLimiter(1)
    return await trio.to_thread.run_sync(store_for, *args, abandon_on_cancel=True, limiter=own)


def store_for(url: str, timing: Timing, limits: Limits | None = None) -> Store:
    if url.startswith("sqlite:"):
        from .sqlite import SqliteStore

        return SqliteStore(os.path.expanduser(url.removeprefix("sqlite:///")), timing)
    try:
        from .redis import RedisStore
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"a Redis inbox needs {error.name}: install lark-trio with its [redis] extra"
        ) from None
    return RedisStore(url, timing, limits or Limits())
