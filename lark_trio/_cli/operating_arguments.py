"""The arguments of ``run`` and ``inbox``."""

from __future__ import annotations

import argparse

_DEFAULT = "LARK_TRIO_INBOX, or else the app's file in your state folder"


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


def add_inbox_arguments(inbox: argparse.ArgumentParser) -> None:
    inbox.add_argument("action", choices=["list", "show", "retry", "purge"])
    inbox.add_argument("keys", nargs="*", metavar="KEY", help="as `list` prints them")
    inbox.add_argument("--all", action="store_true", help="every dead event")
    inbox.add_argument("--app", metavar="APP_ID", help="only this app's")
    inbox.add_argument("--inbox", metavar="URL", help=f"default: {_DEFAULT}")
