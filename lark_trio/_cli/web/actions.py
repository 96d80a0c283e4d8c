"""What the page can ask for. A request that makes no sense raises `ValueError` or `LookupError`."""

from __future__ import annotations

import base64
from collections.abc import Awaitable, Callable

from ..._base.json import Object, as_list, as_object, as_text, load_object
from ..._bot.state.scheduling import FURTHEST
from ..._content.writing import Image
from ...testing import BotMessage, Chat
from ...testing._elements import CONTROLS, form_value, press_action, set_action
from ...testing._rooms import Posted
from ...testing._stage import Stage
from ..chat_bot import Bot
from .stories import Stories


def _element(source: object) -> Object:
    """A control comes back as it was drawn, so a click means what the person saw.

    It travels as text, in which a browser cannot round a large number.
    """
    element = load_object(as_text(source)) or {}
    if element.get("tag") not in ("button", *CONTROLS):
        raise ValueError("that is no control of a card")
    return element


class Actions:
    def __init__(self, stage: Stage, bot: Bot, stories: Stories) -> None:
        self._stage = stage
        self._bot = bot
        self._stories = stories
        self.by_name: dict[str, Callable[[Object], Awaitable[Object | None]]] = {
            "join": self._join,
            "say": self._say,
            "react": self._react,
            "recall": self._recall,
            "use": self._use,
            "authorize": self._authorize,
            "skip": self._skip,
            "restart": self._restart,
            "redeliver": self._redeliver,
            "paste": self._paste,
        }

    # As a person

    async def _join(self, asked: Object) -> Object:
        return {"id": self._stage.join(as_text(asked.get("name")))}

    async def _say(self, asked: Object) -> None:
        """Pictures share a post with the text. Any other file is a message of its own."""
        if (room := self._stage.rooms.get(as_text(asked.get("chat")))) is None:
            raise LookupError("there is no such chat")
        chat, text = self._stage.seat(as_text(asked.get("who")), room), as_text(asked.get("text"))
        quote, topic = (
            BotMessage(self._stage.message(as_text(asked[name]))) if asked.get(name) else None
            for name in ("quote", "topic")
        )
        files = [
            (
                as_text(file.get("name")),
                base64.b64decode(as_text(file.get("data"))),
                file.get("image"),
            )
            for file in map(as_object, as_list(asked.get("files")))
        ]
        for name, data, is_image in files:
            if not (is_image and text):
                await chat.send_file(name, data, image=bool(is_image), quote=quote, topic=topic)
        if text:
            images = [Image(data) for _, data, is_image in files if is_image]
            await chat.say([*self._stage.with_mentions(text), *images], quote=quote, topic=topic)

    async def _react(self, asked: Object) -> None:
        (chat, posted), emoji = self._at(asked), as_text(asked.get("emoji"))
        had = (emoji, chat.open_id) in posted.user_reactions
        await chat.react(BotMessage(posted), emoji, remove=had)

    async def _recall(self, asked: Object) -> None:
        chat, posted = self._at(asked)
        await chat.recall(BotMessage(posted))

    async def _use(self, asked: Object) -> Object:
        (chat, posted), element = self._at(asked), _element(asked.get("element"))
        if element["tag"] != "button":
            action = set_action(element, asked.get("choice"))
        elif "fields" in asked:
            fields = map(as_object, as_list(asked["fields"]))
            filled = [(_element(field.get("element")), field.get("choice")) for field in fields]
            action = press_action(element, form_value(filled))
        else:
            action = press_action(element, None)
        ack = await self._stage.act(chat.open_id, posted, action)
        return {"failed": ack.code != 200, "toast": as_object(ack.result).get("toast")}

    async def _authorize(self, asked: Object) -> None:
        chat, _ = self._at(asked)
        await self._stage.authorize(
            chat, as_text(asked.get("link")), allow=bool(asked.get("allow"))
        )

    def _at(self, asked: Object) -> tuple[Chat, Posted]:
        posted = self._stage.message(as_text(asked.get("message")))
        return self._stage.seat(as_text(asked.get("who")), posted.chat), posted

    # As the platform

    async def _skip(self, asked: Object) -> None:
        seconds = asked.get("seconds")
        if not isinstance(seconds, int | float) or not 0 < seconds <= FURTHEST:
            raise ValueError("time goes forward, by 100 years at most")
        self._stories.mark("skipped", seconds)
        await self._stage.advance(seconds)

    async def _restart(self, asked: Object) -> None:
        self._stories.mark("restarted")
        await self._bot.restart()

    async def _redeliver(self, asked: Object) -> None:
        await self._stories.delivery(as_text(asked.get("story"))).redeliver()

    async def _paste(self, asked: Object) -> None:
        await self._stage.paste(as_text(asked.get("text")))
