"""What the platform answers to discovery and to a handshake, and whether a retry can help.

`NetworkError` means try again; `LoginError` means do not.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlsplit

from .._base.errors import (
    LarkError,
    LoginError,
    NetworkError,
    TooManyConnectionsError,
    WrongDomainError,
    quoted,
)
from .._base.json import Object, as_object, as_text, load_object
from .._base.settings import FEISHU, LARK

DISCOVERY_PATH = "/callback/ws/endpoint"
BUSY = 1
INTERNAL_ERROR = 1000040343
TOO_MANY_CONNECTIONS = 1000040350
WRONG_DOMAIN = 1000040351


@dataclass(frozen=True)
class Endpoint:
    """Where the gateway is. `resource` holds credentials."""

    secure: bool
    host: str
    port: int
    authority: str
    service: int
    resource: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)


def parse_endpoint(url: str) -> Endpoint:
    try:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        service = int(query.get("service_id", "0"))
        if parts.scheme not in ("ws", "wss") or not parts.hostname or not 0 <= service < 2**31:
            raise ValueError
        secure = parts.scheme == "wss"
        resource = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return Endpoint(
            secure=secure,
            host=parts.hostname.encode("idna").decode(),
            port=parts.port or (443 if secure else 80),
            authority=parts.netloc.rpartition("@")[2],
            service=service,
            resource=quote(resource, safe="%/?&=:@!$'()*+,;[]|"),
            secrets=(parts.query, *(value for value in query.values() if len(value) >= 6)),
        )
    except ValueError:
        raise NetworkError("discovery gave no usable WebSocket URL") from None


def login_refusal(code: int, msg: str, domain: str, store_app: bool = False) -> LoginError:
    said = f"{domain} refused the login (code {code}: {msg or 'no reason given'})"
    if code == WRONG_DOMAIN:
        other = {FEISHU: '"lark"', LARK: '"feishu"'}.get(domain, '"feishu" or "lark"')
        return WrongDomainError(
            f"{said}: the app lives on the other brand, so set the domain to {other}", code=code
        )
    if code == TOO_MANY_CONNECTIONS:
        return TooManyConnectionsError(
            f"{said}: an app may hold 50 long connections, so stop some of its other clients",
            code=code,
        )
    kind = "store" if store_app else "custom (self-built)"
    return LoginError(
        f"{said}: check the app id and secret in the developer console, and that the app is a "
        f"{kind} one and enabled",
        code=code,
    )


def parse_discovery(
    status: int, body: bytes, domain: str, secrets: Iterable[str]
) -> tuple[str, Object]:
    """The gateway's URL and the ``ClientConfig``."""
    answer = load_object(body) or {}
    code, msg = answer.get("code"), quoted(answer.get("msg") or "", secrets)
    if status != 200:
        raise NetworkError(
            f"discovery at {domain} answered HTTP {status} {msg}".strip(), code=status
        )
    if type(code) is not int:
        raise NetworkError(
            f"{domain} does not answer like the platform: check the domain and proxy"
        )
    if code in (BUSY, INTERNAL_ERROR):
        raise NetworkError(f"the platform is busy (code {code}: {msg})", code=code)
    if code:
        raise login_refusal(code, msg, domain)
    data = as_object(answer.get("data"))
    return as_text(data.get("URL")), as_object(data.get("ClientConfig"))


def handshake_refusal(head: bytes, endpoint: Endpoint, domain: str) -> LarkError | None:
    """The error in the head of the gateway's HTTP response, unless it is an upgrade."""
    first, *lines = head.decode(errors="replace").split("\r\n")
    if first.split()[1:2] == ["101"]:
        return None
    pairs = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    status = headers.get("handshake-status", "")
    msg = quoted(headers.get("handshake-msg", first), endpoint.secrets)
    if status == "403":
        return login_refusal(403, msg, domain)
    if status == "514" and headers.get("handshake-autherrcode") == str(TOO_MANY_CONNECTIONS):
        return login_refusal(TOO_MANY_CONNECTIONS, msg, domain)
    return NetworkError(
        f"the gateway {endpoint.authority} refused the handshake ({msg})",
        code=int(status) if status.isdecimal() and len(status) < 12 else None,
    )
