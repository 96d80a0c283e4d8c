"""What a caller can set, checked once."""

from __future__ import annotations

import dataclasses
import math
import re
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any
from urllib.parse import urlsplit

from .errors import ConfigError, LoginError
from .version import __version__

FEISHU = "https://open.feishu.cn"
LARK = "https://open.larksuite.com"
USER_AGENT = f"lark-trio/{__version__}"
NO_CREDENTIALS = 1000040344
MIB = 1024 * 1024

_BRANDS = {
    **dict.fromkeys(["feishu", "飞书", "feishu.cn", "www.feishu.cn", "open.feishu.cn"], FEISHU),
    **dict.fromkeys(
        ["lark", "larksuite", "larksuite.com", "www.larksuite.com", "open.larksuite.com"], LARK
    ),
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESERVED_HEADERS = ("host", "connection", "upgrade", "content-length", "transfer-encoding")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on counts and bytes."""

    #: Handlers running at once.
    concurrency: int = 1000
    #: Accepted events waiting for their turn.
    queue_events: int = 50_000
    #: Payload held for accepted events, waiting or running.
    queue_bytes: int = 64 * MIB
    #: Finished ids that a memory inbox remembers.
    dedupe_ids: int = 100_000
    #: One event's payload, whole or joined from fragments.
    message_bytes: int = 32 * MIB
    #: One webhook request's body, which is read before anyone knows who sent it.
    webhook_bytes: int = MIB
    #: Fragments of one event.
    fragments: int = 10_000
    #: Failed runs after which any event is dead. By default that depends on who waits for it.
    attempts: int | None = None
    #: API requests in flight. As many downloads can be open besides.
    requests: int = 128
    #: State and timers, with their names.
    state_bytes: int = 64 * MIB
    #: All logs together. Past this, their oldest items go.
    log_bytes: int = 256 * MIB
    #: One event's journal, which is enough for 100,000 sends.
    journal_bytes: int = 32 * MIB
    #: Events whose handlers wait for a user or sleep.
    waits: int = 100_000

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if (type(value) is not int or value < 1) and (name, value) != ("attempts", None):
                raise ConfigError(f"Limits.{name} must be a whole number from 1 up, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Times in seconds. Those that default to ``None`` follow the server unless set."""

    #: From an event's arrival to its ack at the latest. The platform waits 3.
    ack_deadline: float = 2.5
    #: A handler is cancelled after working this long, and its event is dead. Waits do not count.
    handler_timeout: float = 900
    #: How long `stop` lets accepted events finish.
    grace_period: float = 10
    #: For discovery, and again for the handshake.
    connect_timeout: float = 10
    #: A link with no frame for this long is dropped.
    receive_timeout: float = 300
    #: After 12 s of silence the link gets a WebSocket ping, and this long to answer it.
    pong_timeout: float = 7
    #: Between platform pings.
    ping_interval: float | None = None
    #: The longest wait between reconnect attempts.
    reconnect_interval: float | None = None
    #: Attempts before giving up; negative means never.
    reconnect_count: int | None = None
    #: An incomplete event is forgotten this long after its last new fragment.
    fragment_timeout: float = 10
    #: How long a finished event's id is remembered. With an encrypt key, 16 hours at least.
    dedupe_window: float = 8 * 3600
    #: One HTTP request; for a file, each stretch without progress.
    request_timeout: float = 30
    #: The pause after an event's first failure. It doubles with each further one.
    retry_delay: float = 1
    #: A replica that Redis has not heard from for this long loses its events to the others.
    lease: float = 15
    #: How long an item stays in a log.
    log_age: float = 30 * 24 * 3600

    def __post_init__(self) -> None:
        for spec in dataclasses.fields(self):
            name, value = spec.name, getattr(self, spec.name)
            if value is None and spec.default is None:
                continue
            if name == "reconnect_count":
                fine, wanted = type(value) is int, "a whole number"
            elif type(value) not in (int, float):
                fine, wanted = False, "a number of seconds"
            elif name == "grace_period":
                fine, wanted = value >= 0, "0 or more seconds"
            elif name == "handler_timeout":
                fine, wanted = value > 0, "more than 0 seconds (math.inf for no limit)"
            else:
                fine, wanted = 0 < value < math.inf, "a finite number of seconds above 0"
            if not fine:
                raise ConfigError(f"Timing.{name} must be {wanted}, not {value!r}")


@dataclass(frozen=True)
class Assertion:
    """A client assertion, and the URL of a relay that should get the request, if any.

    The API's token then comes from the accounts host of Feishu or Lark, or from a private domain's
    own `/oauth/v3/token`.
    """

    #: The assertion itself.
    token: str = field(repr=False)
    #: The relay's URL, or None to ask the platform directly.
    relay: str | None = None


AssertionProvider = Callable[[str], Awaitable["str | Assertion"]]
SecretProvider = Callable[[], Awaitable[str]]


@dataclass(frozen=True, repr=False, kw_only=True)
class Settings:
    """One client's settings."""

    app_id: str
    app_secret: str
    #: Stands in for `app_secret`, when that was given as a function.
    secret_provider: SecretProvider | None = None
    store_app: bool = False
    verification_token: str = ""
    encrypt_key: str = ""
    #: Encrypts users' tokens in the store.
    token_key: str = ""
    domain: str
    assertion: AssertionProvider | None
    headers: Mapping[str, str]
    proxy: str | None
    trust_env: bool
    ssl_context: ssl.SSLContext | None
    #: None if the caller named none: see `location.locate`.
    inbox: str | None
    limits: Limits
    timing: Timing

    def require_credentials(self) -> None:
        if not self.app_id or not (self.app_secret or self.secret_provider or self.assertion):
            missing = "secret" if self.app_id else "id"
            raise LoginError(
                f"the app {missing} is missing: copy it from the developer console (Credentials & "
                f"Basic Info) into Client(app_id, app_secret), or set LARK_APP_{missing.upper()}",
                code=NO_CREDENTIALS,
            )


def parse_credential(name: str, value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise ConfigError(f"{name} must be a str, not {type(value).__name__}")
    return (value or "").strip()


def parse_domain(typed: Any) -> str:
    """The base URL for a brand's name, a host or a URL."""
    fix = 'use "feishu", "lark" or a URL such as "https://open.larksuite.com"'
    if not isinstance(typed, str):
        raise ConfigError(f"domain must be a str, not {type(typed).__name__}: {fix}")
    text = typed.strip()
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        host, port = url.hostname or "", url.port
        if host in _BRANDS and port in (None, 443) and url.scheme in ("http", "https"):
            return _BRANDS[host]  # whichever page of the console it was copied from
        host = host.encode("idna").decode()
    except ValueError:
        raise ConfigError(f"domain has a malformed host or port: {fix}") from None
    if url.username is not None or url.query or url.fragment:
        raise ConfigError(f"domain cannot hold a user name, a query or a fragment: {fix}")
    bare_word = "://" not in text and "." not in host and port is None
    if (
        url.scheme not in ("http", "https")
        or bare_word
        or not re.fullmatch(r"[\w.:-]+", host)
        or not re.fullmatch(r"[!-~]*", url.path)
    ):
        raise ConfigError(f"domain {text!r} is not understood: {fix}")
    authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{url.scheme}://{authority}{url.path.rstrip('/').removesuffix('/open-apis')}"


def parse_headers(headers: Mapping[str, str] | None) -> Mapping[str, str]:
    """Extra headers by lower-case name. A value may be a secret, so no error shows one."""
    checked = {}
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise ConfigError("a header's name holds a character that HTTP does not allow")
        if name.lower() in _RESERVED_HEADERS or name.lower().startswith("sec-websocket-"):
            raise ConfigError(f"the header {name} belongs to the protocol: leave it out")
        if not isinstance(value, str) or not re.fullmatch(r"[ -~\t]*", value.strip()):
            raise ConfigError(f"the header {name} needs a value of printable ASCII on one line")
        checked[name.lower()] = value.strip()
    return MappingProxyType(checked)
