"""What a user writes, as an event carries it: a text, or a post if it has an image."""

from __future__ import annotations

from collections.abc import Mapping

import trio

from .._base.json import Object
from .._content.mentions import ALL_KEY
from .._content.writing import Image, Mention
from ._world import World


class Draft:
    def __init__(self, world: World, names: Mapping[str, str]) -> None:
        #: The images, by key.
        self.files: dict[str, tuple[str, bytes]] = {}
        self._world = world
        self._names = names
        self._mentions: dict[str, Object] = {}
        self._paragraphs: list[list[Object]] = [[]]

    @property
    def kind(self) -> str:
        return "post" if self.files else "text"

    @property
    def mentions(self) -> list[Object]:
        return list(self._mentions.values())

    @property
    def content(self) -> Object:
        *paragraphs, last = self._paragraphs
        if self.files:
            return {"title": "", "content": [*paragraphs, last] if last else paragraphs}
        lines = ([node.get("text") or node["user_id"] for node in p] for p in self._paragraphs)
        return {"text": "\n".join(map("".join, lines))}

    async def add(self, piece: str | Mention | Image) -> None:
        if isinstance(piece, str):
            self._add_text(piece)
        elif isinstance(piece, Mention):
            self._add_mention(piece)
        elif isinstance(piece, Image):
            source = piece.source
            data = source if isinstance(source, bytes) else await trio.Path(source).read_bytes()
            self._add_image(data)
        else:
            raise TypeError(
                f"a message cannot hold a {type(piece).__name__}: "
                "give a str, a Mention, a Chat or an Image"
            )

    def _add_text(self, text: str) -> None:
        for number, line in enumerate(text.split("\n")):
            if number:
                self._paragraphs.append([])
            if line:
                self._paragraphs[-1].append({"tag": "text", "text": line, "style": []})

    def _add_mention(self, who: Mention) -> None:
        key, name = ALL_KEY, who.name or self._names.get(who.open_id, "")
        if who.open_id != "all":
            new = {"key": f"@_user_{len(self._mentions) + 1}", "id": {"open_id": who.open_id}}
            key = self._mentions.setdefault(who.open_id, new | {"name": name})["key"]
        self._paragraphs[-1].append({"tag": "at", "user_id": key, "user_name": name, "style": []})

    def _add_image(self, data: bytes) -> None:
        """It has a paragraph to itself."""
        key = self._world.new_id("img")
        self.files[key] = "", data
        if not self._paragraphs[-1]:
            self._paragraphs.pop()
        self._paragraphs += [[{"tag": "img", "image_key": key}], []]
