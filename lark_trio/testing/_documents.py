"""The embedded platform's documents and wiki pages, and who may read each."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from .._base.json import Object
from ._chat import Chat
from ._logins import TENANT
from ._routes import Handler, Request, Response
from ._world import keep


@dataclass(frozen=True)
class _File:
    token: str
    text: str
    tenant: str
    #: Open ids, with an empty one for the bot.
    readers: frozenset[str]

    def is_open_to(self, request: Request) -> bool:
        return request.user in self.readers and request.tenant == self.tenant


class Documents:
    """It answers through `route`, which is `Platform.route`."""

    def __init__(self, route: Callable[[str, str, Handler], None]) -> None:
        self._files: dict[str, _File] = {}
        self._pages: dict[str, _File] = {}
        route("GET", "/docx/v1/documents/{token}/raw_content", self._text)
        route("GET", "/wiki/v2/spaces/get_node", self._node)

    def add(
        self, text: str, *readers: Chat, bot: bool = False, wiki: bool = False, tenant: str = TENANT
    ) -> str:
        """The URL of a new document, or with `wiki` of a page that holds one."""
        ids = frozenset(reader.open_id for reader in readers) | ({""} if bot else set())
        token, page = secrets.token_hex(12), secrets.token_hex(12)
        file = keep(self._files, f"dox{token}", _File(f"dox{token}", text, tenant, ids))
        if not wiki:
            return f"https://example.feishu.cn/docx/{file.token}"
        keep(self._pages, f"wik{page}", file)
        return f"https://example.feishu.cn/wiki/wik{page}"

    def _text(self, request: Request) -> Object | Response:
        if (file := self._files.get(request.ids["token"])) is None:
            return Response({"code": 1770002, "msg": "not found"}, 404)
        if not file.is_open_to(request):
            return Response({"code": 1770032, "msg": "forbidden"}, 403)
        return {"content": file.text}

    def _node(self, request: Request) -> Object | Response:
        token = request.query.get("token", "")
        if (file := self._pages.get(token)) is None:
            return Response({"code": 131005, "msg": "node not found"}, 400)
        if not file.is_open_to(request):
            return Response({"code": 131006, "msg": "node permission denied"}, 400)
        return {"node": {"node_token": token, "obj_token": file.token, "obj_type": "docx"}}
