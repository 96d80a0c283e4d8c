"""Which store a client has: the one rule for the library and the commands."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from .._base.errors import ConfigError, InboxError
from .._base.settings import Limits, Timing
from .contract import Store
from .operating import OperableStore

MEMORY = "memory"
VARIABLE = "LARK_TRIO_INBOX"
#: In the working directory.
LOCAL_FILE = "lark-trio.db"
WAYS_OUT = (
    f"name a folder that can be written in STATE_DIRECTORY, or another inbox in {VARIABLE} or "
    'Client(inbox=): "sqlite:////path/bot.db", "redis://host:6379/0", or "memory" to store nothing'
)
_FORMS = '"memory", "sqlite:///relative.db", "sqlite:////absolute.db" or "redis://host:6379/0"'
_REDIS = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}


class DurableStore(Store, OperableStore, Protocol):
    """One that other processes can reach."""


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


def from_environment() -> str | None:
    typed = os.environ.get(VARIABLE, "").strip()
    try:
        return parse_inbox(typed) if typed else None
    except ConfigError as error:
        raise ConfigError(f"{VARIABLE}: {error}") from None


def locate(named: str | None, app: str, domain: str) -> str:
    """The URL of an app's inbox. It looks at the disk, so it blocks."""
    if url := named or from_environment():
        return url
    if not app:
        raise ConfigError(f"an inbox belongs to an app: set LARK_APP_ID, or name one in {VARIABLE}")
    from .sqlite.file import holds

    if holds(local := os.path.abspath(LOCAL_FILE), app):
        return f"sqlite:///{local}"
    folder = state_folder()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InboxError(f"cannot make {folder} ({error.strerror}): {WAYS_OUT}") from None
    digest = hashlib.sha256(f"{app} {domain}".encode()).hexdigest()[:8]
    return f"sqlite:///{folder / re.sub(r'[^A-Za-z0-9_]', '_', app)[:64]}-{digest}.db"


def state_folder() -> Path:
    """systemd gives a service a list of them."""
    if given := os.environ.get("STATE_DIRECTORY", "").split(os.pathsep)[0].strip():
        return Path(os.path.abspath(os.path.expanduser(given)))
    import platformdirs

    return platformdirs.user_state_path("lark-trio", appauthor=False)


def file_of(url: str) -> str:
    """Empty unless it is SQLite's."""
    return os.path.expanduser(url.removeprefix("sqlite:///")) if url.startswith("sqlite:") else ""


def store_for(url: str, timing: Timing, limits: Limits) -> DurableStore:
    """For any URL but memory's. It imports the driver, so it blocks."""
    if path := file_of(url):
        from .sqlite.store import SqliteStore

        return SqliteStore(path, timing, limits)
    try:
        from .redis.store import RedisStore
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"a Redis inbox needs {error.name}: install lark-trio with its [redis] extra"
        ) from None
    return RedisStore(url, timing, limits)
