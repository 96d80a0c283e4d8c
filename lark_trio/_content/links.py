"""The platform's documents among the URLs in a text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_HOSTS = ("feishu.cn", "larksuite.com", "larkoffice.com")
#: By the first segment of the path.
_KINDS = {
    "docx": "docx",
    "docs": "doc",
    "doc": "doc",
    "wiki": "wiki",
    "sheets": "sheet",
    "base": "bitable",
}
#: It ends at the first character that no such URL holds, as Chinese is typed with no space.
_URL = re.compile(
    rf"(?:https?://|(?<![\w./@-]))(?P<host>[a-z0-9][a-z0-9.-]{{0,252}})(?::\d+)?/(?P<kind>{'|'.join(_KINDS)})"
    r"/(?P<token>[a-z0-9]+)(?![a-z0-9]|[/_-][a-z0-9])/?(?:[?#][\w=&%#+-]*[a-z0-9=])?",
    re.ASCII | re.IGNORECASE,
)
_PART = re.compile(r"[?&](?:sheet|table)=(\w+)")


@dataclass(frozen=True)
class DocumentLink:
    """A link to a document, a wiki's page, a sheet or a table."""

    #: The API's name: ``"docx"``, the older ``"doc"``, ``"wiki"``, ``"sheet"`` or ``"bitable"``.
    kind: str
    #: What the API takes for it.
    token: str
    #: As it was written.
    url: str
    #: The id of one sheet or one table in it, if the link names one.
    part: str = ""


def find(text: str, domain: str) -> tuple[DocumentLink, ...]:
    """Each once. A private deployment's are on hosts beside that of its API, which is `domain`."""
    beside = (urlsplit(domain).hostname or "").partition(".")[2]
    endings = tuple(f".{host}" for host in (*_HOSTS, beside) if "." in host)
    found: dict[tuple[str, str], DocumentLink] = {}
    for url in _URL.finditer(text):
        if f".{url['host'].lower()}".endswith(endings):
            part = named[1] if (named := _PART.search(url[0])) else ""
            link = DocumentLink(_KINDS[url["kind"].lower()], url["token"], url[0], part)
            found.setdefault((link.token, part), link)
    return tuple(found.values())
