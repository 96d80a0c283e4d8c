"""Which proxy, if any, leads to a host."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from .._base.errors import ConfigError

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks5": 1080}
_ALIASES = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def login(self) -> str | None:
        """For HTTP's Basic scheme. A token is often given as a name with no password."""
        if not self.username and not self.password:
            return None
        pair = f"{self.username or ''}:{self.password or ''}"
        return base64.b64encode(pair.encode(errors="surrogateescape")).decode()


def parse_proxy(typed: str, source: str = "proxy") -> Proxy:
    """A proxy's URL. It may hold a password, so no error repeats it."""
    text = typed.strip()
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        scheme = _ALIASES.get(url.scheme, url.scheme)
        host = (url.hostname or "").encode("idna").decode()
        # An @ further on means that a / ? or # in the password has cut the host short.
        if scheme not in _DEFAULT_PORTS or "@" in url.path + url.query + url.fragment:
            raise ValueError
        if url.port == 0 or not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError
    except ValueError:
        raise ConfigError(
            f"{source} is not a proxy URL: write http://host:port or socks5://host:port, with "
            "any user:password@ percent-encoded"
        ) from None
    username, password = (
        part and unquote(part, errors="surrogateescape") for part in (url.username, url.password)
    )
    if scheme.startswith("socks") and not f"{username}{password}".isascii():
        raise ConfigError(f"{source} is a SOCKS proxy, whose name and password must be ASCII")
    return Proxy(scheme, host, url.port or _DEFAULT_PORTS[scheme], username, password)


def _variable(*names: str) -> tuple[str, str]:
    """The first of these variables that is set, in either case, and its value."""
    for name in names:
        for spelling in (name, name.upper()):
            if value := os.environ.get(spelling, "").strip():
                return spelling, value
    return "", ""


def _exempts(entry: str, host: str, port: int) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        name = entry.removesuffix(f":{port}").strip("[]").lstrip("*").strip(".")
        return entry == "*" or host == name or host.endswith(f".{name}")


def from_environment(host: str, port: int, secure: bool) -> Proxy | None:
    name, value = _variable("https_proxy" if secure else "http_proxy", "all_proxy")
    exempt = _variable("no_proxy")[1].lower().replace(",", " ").replace(";", " ").split()
    if not value or any(_exempts(entry, host, port) for entry in exempt):
        return None
    return parse_proxy(value, name)
