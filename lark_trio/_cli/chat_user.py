"""What a line typed into ``lark-trio chat`` does."""

from __future__ import annotations

import re
import shlex
import unicodedata
from itertools import islice

import trio

from .._base.json import Object, as_object
from ..testing import BotMessage, Chat
from ..testing._elements import (
    all_buttons,
    controls_of,
    fields_sent_by,
    form_value,
    initial_choice,
    link_of,
    press_action,
    role_in_form,
    set_action,
)
from ..testing._foreign import payloads_in
from ..testing._rooms import Posted
from ..testing._stage import Stage
from .chat_bot import Bot
from .chat_screen import REMEMBERED, Screen, recent

HELP = "Type a message. :1 presses button 1, :help lists the other commands, :quit leaves"
_COMMANDS = """\
:1 [name=value ...]  press button 1 of the newest card, and fill its form
:choose NAME CHOICE  use a select, a picker, a checker or an input
:as [NAME]           go on as another person, or list the people
:quote TEXT          quote the bot's last message, or yours if that is newer
:topic TEXT          talk in that message's topic
:forward [COUNT]     forward the last messages as one
:recall              recall your last message
:file PATH           send a file or an image
:voice PATH          send a voice message
:comment TEXT        mention the bot in a comment on a document
:authorize [no]      let the bot act as you, or decline
:skip SECONDS        let time pass for timers, waits and retries
:restart             stop the bot and start it again, as a deploy does
:replay FILE         deliver the events that `lark-trio inbox show` printed
@bot, @all, @NAME    mention, anywhere in a message"""
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
#: As a Chinese keyboard types them.
_QUOTES = str.maketrans("“”‘’\u3000", "\"\"'' ")


def command_in(line: str) -> tuple[str, str]:
    """The word after the colon, which is empty if there is none, and the rest of the line."""
    word, rest, *_ = *line.split(maxsplit=1), "", ""
    word = unicodedata.normalize("NFKC", word).lower()
    return word[1:] if word.startswith(":") else "", rest


def _words(typed: str) -> list[str]:
    try:
        return shlex.split(typed.translate(_QUOTES))
    except ValueError:
        raise ValueError('a quote is not closed: write a value like name="it\'s late"') from None


async def _read(typed: str) -> tuple[trio.Path, bytes]:
    path = await trio.Path(typed.strip("'\"")).expanduser()
    return path, await path.read_bytes()


class User:
    """A mistake in a line raises `ValueError`, `LookupError` or `OSError`."""

    _chat: Chat

    def __init__(self, stage: Stage, bot: Bot, screen: Screen, in_group: bool) -> None:
        self._stage = stage
        self._bot = bot
        self._screen = screen
        self._in_group = in_group
        self._become(next(iter(stage.people)))

    @property
    def name(self) -> str:
        return self._chat.name

    async def act(self, line: str) -> None:
        (command, rest), chat = command_in(line), self._chat
        match command:
            case "help":
                self._screen.say(_COMMANDS)
            case number if number.isdecimal():
                await self._press(int(number), _words(rest))
            case "choose":
                await self._choose(_words(rest))
            case "as":
                self._play(rest)
            case "quote":
                await chat.say(self._stage.with_mentions(rest), quote=self._last(1)[0])
            case "topic":
                await chat.say(self._stage.with_mentions(rest), topic=self._last(1)[0])
            case "forward":
                if rest and not (rest.isdecimal() and int(rest)):
                    raise ValueError("write :forward, or :forward 3 for the last three messages")
                await chat.forward(*self._last(int(rest or 2)))
            case "recall":
                await self._recall()
            case "file":
                path, data = await _read(rest)
                await chat.send_file(path.name, data, image=path.suffix.lower() in _IMAGES)
            case "voice":
                await chat.send_voice((await _read(rest))[1])
            case "comment":
                await chat.comment(rest, quote="a passage")
            case "authorize":
                await self._authorize(rest)
            case "skip":
                if not re.fullmatch(r"\d+(\.\d+)?", rest):
                    raise ValueError("give a number of seconds, as in :skip 3600")
                await self._stage.advance(float(rest))
            case "restart":
                await self._bot.restart()
                self._screen.say("(the bot has restarted)")
            case "replay":
                await self._replay(rest)
            case _:
                await chat.say(self._stage.with_mentions(line))

    # People

    def _become(self, open_id: str) -> None:
        self._screen.here = self._stage.group if self._in_group else self._stage.direct(open_id)
        self._chat = self._stage.seat(open_id, self._screen.here)

    def _play(self, name: str) -> None:
        if name:
            self._become(self._stage.join(name.strip("'\"").lstrip("@＠")))
            self._screen.say(f"(you are {self.name}, {self._chat.open_id})")
        else:
            people = (f"{name}: {open_id}" for open_id, name in self._stage.people.items())
            self._screen.say(f"({', '.join(people)})")

    async def _authorize(self, answer: str) -> None:
        if answer.lower() not in ("", "yes", "no"):
            raise ValueError("write :authorize, or :authorize no")
        try:
            await self._stage.authorize(self._chat, allow=answer.lower() != "no", timeout=2)
        except TimeoutError:
            raise LookupError("the bot is not asking to act as you") from None

    # Messages

    def _history(self) -> list[Posted]:
        """Newest first."""
        return [
            p for p in islice(reversed(self._screen.here.history), REMEMBERED) if not p.recalled
        ]

    def _last(self, count: int) -> list[BotMessage]:
        if not (history := self._history()):
            raise LookupError("there is no message yet")
        return [BotMessage(posted) for posted in reversed(history[:count])]

    async def _recall(self) -> None:
        own = next((p for p in self._history() if p.sender == self._chat.open_id), None)
        if own is None:
            raise LookupError("you have no message to recall")
        await self._chat.recall(BotMessage(own))

    async def _replay(self, typed: str) -> None:
        if not typed:
            raise ValueError("write :replay FILE, after `lark-trio inbox show KEY > FILE`")
        for payload in payloads_in((await _read(typed))[1]):
            await self._stage.paste(payload.decode())

    # Cards

    def _cards(self) -> list[BotMessage]:
        """Newest first, of all the chats that this person is in."""
        rooms = (room for room in self._stage.rooms.values() if self._chat.open_id in room.members)
        return [message for _, message in reversed(recent(rooms)) if not message.recalled]

    async def _press(self, number: int, typed: list[str]) -> None:
        card = next((message for message in self._cards() if message.buttons), None)
        buttons = all_buttons(card.content) if card else []
        if card is None or not 1 <= number <= len(buttons):
            raise LookupError(f"there is no button :{number}")
        button = buttons[number - 1]
        fields = fields_sent_by(button, card.content)
        if self._stage.asks_for_authorization(link_of(button)):
            await self._authorize("yes")
        elif role_in_form(button) == "reset":
            raise ValueError("that button only clears its form: the bot hears nothing of it")
        elif fields is not None:
            await self._use(card, press_action(button, self._filled(fields, typed)))
        elif typed:
            raise ValueError(f"the button :{number} sends no form, so it takes no fields")
        else:
            await self._use(card, press_action(button, None))

    def _filled(self, fields: dict[str, Object], typed: list[str]) -> Object:
        choices = {name: initial_choice(field) for name, field in fields.items()}
        for word in typed:
            name, *value = re.split("[=＝]", word, maxsplit=1)
            if name not in fields or not value:
                raise LookupError(
                    f"{word!r} fills no field: write {', '.join(f'{n}=...' for n in fields)}, "
                    "with quotes around a value that has a space"
                )
            choices[name] = self._choice(fields[name], value[0])
        return form_value((fields[name], choice) for name, choice in choices.items())

    def _choice(self, control: Object, typed: str) -> str:
        """A person can be chosen by name."""
        if not control["tag"].endswith("person"):
            return typed
        names = (name.strip() for name in re.split("[,，]", typed))
        return ",".join(self._stage.called(name) or name for name in names)

    async def _choose(self, words: list[str]) -> None:
        if len(words) < 2:
            raise ValueError("write :choose NAME CHOICE")
        name, *rest = words
        card = next((message for message in self._cards() if name in message.choices), None)
        if card is None:
            raise LookupError(f"no card has anything called {name!r} to choose in")
        control = controls_of(card.content)[name]
        await self._use(card, set_action(control, self._choice(control, " ".join(rest))))

    async def _use(self, card: BotMessage, action: Object) -> None:
        ack = await self._stage.act(self._chat.open_id, self._stage.message(card.id), action)
        self._screen.refresh()
        if ack.code != 200:
            self._screen.say("(the click failed)")
        elif toast := as_object(as_object(ack.result).get("toast")):
            self._screen.say(f"(toast: {toast.get('content')})")
