"""The commands and their arguments."""

from __future__ import annotations

import argparse
import os

from .._base.version import __version__
from .operating_arguments import add_inbox_arguments, add_run_arguments
from .send_arguments import add_send_arguments

WITHOUT_ENV_FILE = ("demo", "init")


def _port(typed: str) -> int:
    if not typed.isdecimal() or int(typed) > 65535:
        raise argparse.ArgumentTypeError(f"give a number up to 65535, not {typed!r}")
    return int(typed)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lark-trio", description="Feishu and Lark bots on Trio.")
    parser.add_argument("--version", action="version", version=f"lark-trio {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    levels = ["debug", "info", "warning", "error"]

    def command(name: str, summary: str, level: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("--log-level", type=str.lower, choices=levels, default=level)
        sub.add_argument("--json-logs", action="store_true", help="log one JSON object a line")
        if name not in WITHOUT_ENV_FILE:
            sub.add_argument("--env-file", metavar="FILE", help="read this instead of .env")
        return sub

    command("demo", "watch a bot on the embedded platform; needs no account", "error")

    init = command("init", "write a small project, and create its app by QR code", "warning")
    init.add_argument("folder", nargs="?", metavar="DIR", help="default: this directory")
    init.add_argument("--agent", action="store_true", help="a bot in front of a language model")
    init.add_argument("--asyncio", action="store_true", help="the plain bot on asyncio, not Trio")
    init.add_argument("--no-app", action="store_true", help="do not offer to create an app")
    init.add_argument("--domain", help="feishu, lark or a URL; default: LARK_DOMAIN, or feishu")

    chat = command("chat", "try your bot in the terminal or a browser; needs no account", "warning")
    chat.add_argument("target", metavar="module:client")
    chat.add_argument("--group", action="store_true", help="a group: write @bot to mention it")
    chat.add_argument("--setup", metavar="FILE", help="its setup(platform) adds routes and users")
    chat.add_argument("--web", action="store_true", help="serve a page that draws cards")
    chat.add_argument("--port", type=_port, default=0, help="the page's; default: any free one")

    listen = command("listen", "print an app's events as JSON lines", "info")
    listen.add_argument("--ack", action="store_true", help="use them up, so that no bot gets them")

    run = command("run", "serve one bot or many until SIGTERM", "info")
    add_run_arguments(run)

    for serving in (chat, run):
        serving.add_argument("--reload", action="store_true", help="start again at each save")
        serving.add_argument(  # what --reload gives its child
            "--supervised",
            dest="supervisor",
            action="store_const",
            const=os.getppid(),
            help=argparse.SUPPRESS,
        )

    add_send_arguments(command("send", "send a message, to one recipient or to a list", "warning"))

    inbox = command("inbox", "trace events, retry dead ones, or make a backup", "warning")
    add_inbox_arguments(inbox)

    manifest = command("manifest", "list the events, callbacks and scopes a bot needs", "warning")
    manifest.add_argument("target", metavar="module:client", help="a client or a router")
    manifest.add_argument("--json", action="store_true", help="print them as JSON")

    doctor = command("doctor", "find out why a bot cannot connect, or what its app lacks", "error")
    doctor.add_argument("target", nargs="?", metavar="module:client", help="default: LARK_*")

    selfcheck = command("selfcheck", "try what lark-trio assumes, with your own app", "critical")
    selfcheck.add_argument(
        "--chat", required=True, metavar="ID", help="a chat id, or your open id or email address"
    )
    selfcheck.add_argument("--report", metavar="FILE", help="default: selfcheck-DATE-TIME.txt")
    return parser
