"""Reading a document's text."""

from __future__ import annotations

from .._api.api import BaseApi
from .._api.scopes import needing
from .._base.json import as_object, as_text
from .._content import links
from .._content.links import DocumentLink

#: Where each kind that has a text gives it, and with what scope.
_TEXTS = {
    "docx": ("/docx/v1/documents/{token}/raw_content", "docx:document:readonly"),
    "doc": ("/doc/v2/{token}/raw_content", "docs:document.content:read"),
}


def parse(link: DocumentLink | str, domain: str) -> DocumentLink:
    if isinstance(link, DocumentLink):
        return link
    if not isinstance(link, str):
        raise TypeError(f"give one of message.links, or a URL, not a {type(link).__name__}")
    if len(found := links.find(link, domain)) != 1:
        raise ValueError(
            f"that holds {len(found)} links to documents: give one of message.links, or one URL "
            "such as https://example.feishu.cn/docx/..."
        )
    return found[0]


async def resolve(api: BaseApi, token: str, kind: str) -> tuple[str, str]:
    """The token and the kind of a file. A wiki's page is a file under another token."""
    if kind != "wiki":
        return token, kind
    with needing("wiki:node:read"):
        found = await api.request("GET", "/wiki/v2/spaces/get_node", params={"token": token})
    node = as_object(found.get("node"))
    return as_text(node.get("obj_token")), as_text(node.get("obj_type"))


async def text_of(api: BaseApi, link: DocumentLink) -> str:
    token, kind = await resolve(api, link.token, link.kind)
    if kind not in _TEXTS:
        raise ValueError(
            f"the link leads to a {kind or 'file'}, and only a document has a text: "
            "read it with api.request"
        )
    path, scope = _TEXTS[kind]
    with needing(scope):
        return as_text((await api.request("GET", path, ids={"token": token})).get("content"))
