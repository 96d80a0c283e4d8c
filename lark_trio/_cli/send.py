"""``lark-trio send``: a message to one recipient, to a custom bot, or to a list."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import trio

from .._base.errors import ConfigError
from .._base.json import as_object
from .._client.client import Client
from .._client.custom_bot import CustomBot
from .._content.writing import Content, File, Image, Markdown
from .._wire.custom_bot import PATH, SECRET, URL
from . import recipients
from .send_to_many import send_to_many

_CARD_FIELDS = ("body", "elements", "i18n_elements", "header", "type")


def main(args: argparse.Namespace) -> int:
    to, text = _to_and_text(args)
    try:
        content = _content(args, text)
        if args.to_file is not None:
            return trio.run(send_to_many, Client.from_env(), _listing(args), content, args)
        if "://" in to or PATH in to:
            trio.run(_custom_bot(to, args).send, content)
        else:
            print(*trio.run(_send, to, content, args), sep="\n")
    except (ValueError, TypeError) as error:
        raise ConfigError(str(error).replace('id_type="user_id"', "--id-type user_id")) from None
    except OSError as error:
        if error.filename is None:
            raise
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None
    return 0


async def _send(to: str, content: Content, args: argparse.Namespace) -> tuple[str, ...]:
    return (await Client.from_env().api.send(to, content, id_type=args.id_type, key=args.key)).parts


def _to_and_text(args: argparse.Namespace) -> tuple[str, str | None]:
    """With a list, or a webhook in the environment, a lone argument is the text."""
    if [args.to, args.text, args.card, args.to_file].count("-") > 1:
        raise ConfigError("standard input can be read once: name a file for the other")
    if args.to_file is not None:
        if args.text is not None:
            raise ConfigError("--to-file takes the place of TO: give only TEXT, in quotes")
        return "", args.to
    if args.column is not None:
        raise ConfigError("--column is for --to-file")
    to = (args.to or "").strip()
    has_content = any(each is not None for each in (args.text, args.card, args.file, args.image))
    if args.to is not None and (
        has_content or args.id_type or recipients.is_address(to) or PATH in to
    ):
        return to, args.text
    if not (url := os.environ.get(URL, "").strip()):
        raise ConfigError(f"give TO and then TEXT, or set {URL} to a custom bot's URL")
    if "://" not in url:
        raise ConfigError(f"{URL} is no URL: copy all of it from the custom bot's settings")
    return url, args.to


def _custom_bot(url: str, args: argparse.Namespace) -> CustomBot:
    if args.key is not None:
        raise ConfigError("a custom bot cannot tell a repeat: drop --key, or send with an app")
    return CustomBot(url, os.environ.get(SECRET))


def _content(args: argparse.Namespace, text: str | None) -> Content:
    if any(path is not None for path in (args.card, args.file, args.image)):
        if text is not None:
            raise ConfigError("a message is TEXT, a card, a file or an image: send them one by one")
        if args.card is not None:
            return _card(args.card, args.encoding)
        return Image(args.image) if args.file is None else File(args.file)
    if text is None:
        raise ConfigError("give TEXT, `-` for standard input, or --card, --file or --image")
    if text == "-":
        text = _read("-", args.encoding).replace("\r\n", "\n").rstrip("\n")
    return Markdown(text) if args.markdown else text


def _name(path: str) -> str:
    return "standard input" if path == "-" else path


def _read(path: str, encoding: str) -> str:
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ConfigError(f"{_name(path)} is a workbook or an archive: save it as CSV UTF-8")
    try:
        if "\0" not in (text := data.decode(encoding)):
            return text.removeprefix("\ufeff")
    except LookupError:
        raise ConfigError(f"--encoding {encoding} is unknown: try utf-16 or gb18030") from None
    except UnicodeError:
        pass
    raise ConfigError(
        f"{_name(path)} is not {encoding} text: save it as UTF-8, or name its encoding, as in "
        "--encoding gb18030 or --encoding utf-16"
    )


def _card(path: str, encoding: str) -> dict[str, Any]:
    """A card's JSON, or a webhook's request that holds it."""
    try:
        whole = as_object(json.loads(_read(path, encoding)))
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{_name(path)} is not JSON, at line {error.lineno}, column {error.colno} "
            f"({error.msg}): JSON has straight double quotes, and no comments or trailing commas"
        ) from None
    except RecursionError:
        raise ConfigError(f"{_name(path)} is nested too deep to be a card") from None
    card = as_object(whole.get("card", whole))
    if not any(name in card for name in _CARD_FIELDS):
        raise ConfigError(f'{_name(path)} is no card: give one JSON object, with a "body"')
    return card


def _listing(args: argparse.Namespace) -> recipients.Listing:
    text = _read(args.to_file, args.encoding)
    try:
        return recipients.read(text, args.column, args.id_type is not None)
    except ConfigError as error:
        raise ConfigError(f"{_name(args.to_file)}: {error}") from None
