"""The arguments of ``send``."""

from __future__ import annotations

import argparse

WEBHOOK, WEBHOOK_SECRET = "LARK_WEBHOOK_URL", "LARK_WEBHOOK_SECRET"


def add_send_arguments(send: argparse.ArgumentParser) -> None:
    send.add_argument(
        "to",
        nargs="?",
        metavar="TO",
        help=f"a chat's or user's id, an email address, or `webhook` for the URL in {WEBHOOK}",
    )
    send.add_argument("text", nargs="?", metavar="TEXT", help="`-` reads standard input")
    what = send.add_mutually_exclusive_group()
    what.add_argument("--markdown", action="store_true", help="render TEXT as Markdown")
    what.add_argument("--card", metavar="FILE", help="send a card's JSON; `-` reads standard input")
    what.add_argument("--file", metavar="FILE", help="send this file")
    what.add_argument("--image", metavar="FILE", help="send this image")
    send.add_argument("--key", help="a repeat with the same key and content is not sent")
    send.add_argument("--id-type", choices=["user_id"], help="for ids that have no prefix")
    send.add_argument("--to-file", metavar="FILE", help="in place of TO: a list, or a CSV file")
    send.add_argument("--column", metavar="NAME", help="the heading or number of its column of ids")
    send.add_argument("--encoding", default="utf-8-sig", help="of the list; default: UTF-8")
