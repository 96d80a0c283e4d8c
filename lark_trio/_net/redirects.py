"""Where a redirect may lead, and which headers go along. No I/O."""

from __future__ import annotations

import string
from collections.abc import Mapping
from urllib.parse import quote, urljoin, urlsplit

from .._base.errors import ApiError

STATUSES = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 5
#: Any other header may be a credential: the token, or one of the caller's own.
_CARRIED = ("range", "if-range", "user-agent")


def carried(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in _CARRIED if name in headers}


def destination(url: str, location: str) -> str:
    """No error shows more of `location` than its host, as the rest is often signed."""
    try:
        found = urlsplit(urljoin(url, quote(location, safe=string.punctuation)))
        is_usable = found.hostname and found.port != 0 and found.username is None
    except ValueError:
        is_usable = False
    if not is_usable or found.scheme not in ("http", "https"):
        raise ApiError("the download was redirected to something that is no plain HTTP address")
    if found.scheme == "http" and url.startswith("https:"):
        raise ApiError(f"the download was redirected to {found.hostname} without TLS, and refused")
    return found._replace(path=found.path or "/", fragment="").geturl()
