"""What a line typed into ``lark-trio chat`` does."""

from __future__ import annotations

import re
import shlex

import trio

from .._api.users.asking import BUTTON
from .._content.writing import Mention
from ..testing import Ack, BotMessage, Chat, Delivery, Platform
from .chat_screen import Screen

HELP = "Type a message. :1 presses button 1, :help lists the other commands, :quit leaves"
_COMMANDS = """\
:1 [name=value ...]  press button 1 of the newest card, and fill its form
:choose NAME CHOICE  use a select, a picker, a checker or an input
:quote TEXT          quote the bot's last message, or yours if that is newer
:topic TEXT          talk in that message's topic
:forward [COUNT]     forward the last messages as one
:recall              recall your last message
:file PATH           send a file or an image
:voice PATH          send a voice message
:comment TEXT        mention the bot in a comment on a document
:authorize [no]      let the bot act as you, or decline
:skip SECONDS        let time pass for timers and schedules
@bot, @all           mention, anywhere in a message"""
_MENTION = re.compile(r"@(bot|all)(?![a-z0-9-]|\.[a-z])", re.IGNORECASE)  # but not in me@bot.io
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
#: How far back a quote, a forward or a recall can reach.
REMEMBERED = 100


def _with_mentions(text: str) -> list[str | Mention]:
    who = {"bot": Chat.bot, "all": Mention("all")}
    return [who[part.lower()] if n % 2 else part for n, part in enumerate(_MENTION.split(text))]


async def _read(typed: str) -> tuple[trio.Path, bytes]:
    path = await trio.Path(typed.strip("'\"")).expanduser()
    return path, await path.read_bytes()


class User:
    """A mistake in a line raises `ValueError`, `LookupError` or `OSError`."""

    def __init__(self, platform: Platform, chat: Chat, screen: Screen) -> None:
        self._platform = platform
        self._chat = chat
        self._screen = screen
        #: Both sides' messages, oldest first, and how many of the bot's have been put there.
        self._said: list[Delivery | BotMessage] = []
        self._heard = 0

    async def act(self, line: str) -> None:
        self._catch_up()
        word, _, rest = line.partition(" ")
        rest = rest.strip()
        if word == ":help":
            self._screen.say(_COMMANDS)
        elif word.startswith(":") and word[1:].isdecimal():
            await self._press(int(word[1:]), shlex.split(rest))
        elif word == ":choose":
            self._report(await self._choose(shlex.split(rest)))
        elif word == ":comment":
            await self._chat.comment(rest, quote="a passage")
        elif word == ":authorize":
            await self._authorize(rest)
        elif word == ":skip":
            if not re.fullmatch(r"\d+(\.\d+)?", rest):
                raise ValueError("give a number of seconds, as in :skip 3600")
            await self._platform.advance(float(rest))
        elif word == ":recall":
            await self._recall()
        else:
            self._said.append(await self._send(word, rest, line))

    def _catch_up(self) -> None:
        messages = self._chat.messages
        said = [*self._said, *messages[self._heard :]][-REMEMBERED:]
        self._said = [each for each in said if isinstance(each, Delivery) or not each.recalled]
        self._heard = len(messages)

    def _last(self, count: int = 1) -> list[Delivery | BotMessage]:
        if not self._said:
            raise LookupError("there is no message yet")
        return self._said[-count:]

    async def _send(self, word: str, rest: str, line: str) -> Delivery:
        chat = self._chat
        if word == ":file":
            path, data = await _read(rest)
            return await chat.send_file(path.name, data, image=path.suffix.lower() in _IMAGES)
        if word == ":voice":
            return await chat.send_voice((await _read(rest))[1])
        if word == ":forward":
            if rest and not (rest.isdecimal() and int(rest)):
                raise ValueError("write :forward, or :forward 3 for the last three messages")
            return await chat.forward(*self._last(int(rest or 2)))
        if word == ":quote":
            return await chat.say(_with_mentions(rest), quote=self._last()[0])
        if word == ":topic":
            return await chat.say(_with_mentions(rest), topic=self._last()[0])
        return await chat.say(_with_mentions(line))

    async def _recall(self) -> None:
        own = [message for message in self._said if isinstance(message, Delivery)]
        if not own:
            raise LookupError("you have no message to recall")
        self._said.remove(own[-1])
        await self._chat.recall(own[-1])

    async def _authorize(self, answer: str) -> None:
        if answer.lower() not in ("", "yes", "no"):
            raise ValueError("write :authorize, or :authorize no")
        try:
            await self._platform.authorize(self._chat, allow=answer.lower() != "no", timeout=2)
        except TimeoutError:
            raise LookupError("the bot is not asking to act as you") from None

    def _cards(self) -> list[BotMessage]:
        return [message for message in reversed(self._chat.messages) if not message.recalled]

    async def _press(self, number: int, fields: list[str]) -> None:
        card = next((message for message in self._cards() if message.buttons), None)
        if card is None or not 1 <= number <= len(card.buttons):
            raise LookupError(f"there is no button :{number}")
        form = dict(field.partition("=")[::2] for field in fields) or None
        if (label := card.buttons[number - 1]) == BUTTON:
            await self._authorize("yes")
        else:
            self._report(await self._chat.click(card, label, form=form))

    async def _choose(self, words: list[str]) -> Ack:
        if len(words) < 2:
            raise ValueError("write :choose NAME CHOICE")
        name, *rest = words
        card = next((message for message in self._cards() if name in message.choices), None)
        if card is None:
            raise LookupError(f"no card has anything called {name!r} to choose in")
        return await self._chat.choose(card, name, " ".join(rest))

    def _report(self, ack: Ack) -> None:
        self._screen.refresh()
        if ack.code != 200:
            self._screen.say("(the click failed)")
        elif toast := (ack.result or {}).get("toast"):
            self._screen.say(f"(toast: {toast.get('content')})")
