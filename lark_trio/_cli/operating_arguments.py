"""The arguments of ``run`` and ``inbox``."""

from __future__ import annotations

import argparse

_DEFAULT = "LARK_TRIO_INBOX, or else the app's file in your state folder"
_ID = "a message's id, or else the event's"
_LEVELS = ["debug", "info", "warning", "error"]


def add_run_arguments(run: argparse.ArgumentParser) -> None:
    run.add_argument("targets", nargs="+", metavar="module:client")
    run.add_argument(
        "--inbox", metavar="URL", help=f"default: the client's own, or else {_DEFAULT}"
    )
    source = run.add_mutually_exclusive_group()
    source.add_argument(
        "--webhook", metavar="HOST:PORT", help="take events by HTTP, with no long connection"
    )
    source.add_argument("--no-link", action="store_true", help="take no events: only run timers")
    run.add_argument("--health", metavar="HOST:PORT", help="serve /livez, /readyz and /metrics")


def _word(typed: str) -> str:
    """An id, perhaps with the quotes that a log puts around it."""
    if not (word := typed.strip().strip("'\"")):
        raise argparse.ArgumentTypeError("it is empty")
    return word


def _count(typed: str) -> int:
    if not typed.isdecimal() or not int(typed):
        raise argparse.ArgumentTypeError(f"give a number above 0, not {typed!r}")
    return int(typed)


def _add_inbox_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--app", metavar="APP_ID", help="only this app's")
    parser.add_argument("--inbox", metavar="URL", help=f"default: {_DEFAULT}")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_inbox_arguments(inbox: argparse.ArgumentParser) -> None:
    _add_inbox_options(inbox)
    inbox.set_defaults(user="", keys=[])
    actions = inbox.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        """It takes its command's options too, and has no defaults that would undo those."""
        sub = actions.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        _add_inbox_options(sub)
        sub.add_argument("--env-file", metavar="FILE", help="read this instead of .env")
        sub.add_argument("--log-level", type=str.lower, choices=_LEVELS)
        sub.add_argument("--json-logs", action="store_true", help="log one JSON object a line")
        return sub

    trace = action("trace", "say what became of a recent event, or of a user's")
    trace.add_argument("keys", nargs="*", type=_word, default=[], metavar="ID", help=_ID)
    trace.add_argument("--limit", type=_count, default=20, help="the newest so many; default: 20")
    pending = action("pending", "list the events that are queued, running or to be retried")
    waits = action("waits", "list what handlers wait for")
    timers = action("timers", "list the timers that are set")
    state = action("state", "list the keys of state, without their values")
    state.add_argument("prefix", nargs="?", default="", metavar="PREFIX", help="of the keys")
    dead = action("list", "list the dead events")
    dead.add_argument("keys", nargs="*", type=_word, default=[], metavar="ID", help=_ID)
    for listing in (trace, pending, waits, timers, state, dead):
        listing.add_argument("--user", type=_word, metavar="OPEN_ID", help="only this user's")

    for choosing in (
        action("show", "print dead events as JSON, with their payloads"),
        action("retry", "queue dead events again"),
        action("purge", "delete dead events"),
        action("cancel", "end the waits of events, which are then dead"),
    ):
        choosing.add_argument("keys", nargs="*", type=_word, default=[], metavar="ID", help=_ID)
        choosing.add_argument("--all", action="store_true", default=False, help="every such event")

    backup = action("backup", "make a whole copy of a SQLite inbox, even while its bot runs")
    backup.add_argument("file", metavar="FILE", help="a new file")
