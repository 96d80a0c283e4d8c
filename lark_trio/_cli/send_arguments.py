"""The arguments of ``send``."""

from __future__ import annotations

import argparse

from .._wire.custom_bot import URL


def add_send_arguments(send: argparse.ArgumentParser) -> None:
    send.usage = "%(prog)s TO [TEXT] [options]\n       %(prog)s --to-file FILE [TEXT] [options]"
    for name, summary in {
        "to": f"an id, an email address or a webhook; default: the webhook in {URL}",
        "text": "`-` reads standard input",
    }.items():
        # With nargs="?", argparse would take no TEXT after an option.
        send.add_argument(name, metavar=name.upper(), help=summary).required = False
    what = send.add_mutually_exclusive_group()
    what.add_argument("--markdown", action="store_true", help="render TEXT as Markdown")
    what.add_argument("--card", metavar="FILE", help="send a card's JSON; `-` reads standard input")
    what.add_argument("--file", metavar="FILE", help="send this file")
    what.add_argument("--image", metavar="FILE", help="send this image")
    send.add_argument("--key", help="a repeat with the same key and content is not sent")
    send.add_argument("--id-type", choices=["user_id"], help="for ids that have no prefix")
    send.add_argument("--to-file", metavar="FILE", help="in place of TO: a list, or a CSV file")
    send.add_argument("--column", metavar="NAME", help="the heading or number of its column of ids")
    send.add_argument(
        "--encoding",
        default="utf-8",
        help="of the list, the card and standard input; default: UTF-8",
    )
