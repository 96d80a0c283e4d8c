"""``lark-trio manifest``"""

from __future__ import annotations

import argparse
import json

from .._bot.routing.manifest import has_catch_all, manifest_of
from .._wire.needs import Needs
from .bots import load_handlers


def listing(needs: Needs) -> str:
    sections = {
        "Events": needs.events,
        "Callbacks": needs.callbacks,
        "Scopes": needs.scopes,
        "User scopes": needs.user_scopes,
    }
    blocks = ("\n  ".join([title, *sorted(names)]) for title, names in sections.items() if names)
    return "\n".join(blocks) or "No event, callback or scope."


def main(args: argparse.Namespace) -> int:
    bot = load_handlers(args.target)
    needs = manifest_of(bot)
    if args.json:
        print(json.dumps(needs.json(), indent=2))
        return 0
    print(listing(needs))
    if needs.scopes or needs.user_scopes:
        print("\nPaste this into the batch import of the console's Permissions & Scopes page:")
        print(json.dumps(needs.scopes_json()))
    print("\nThis covers handlers and plain replies. Declare the rest with client.require(...).")
    if has_catch_all(bot):
        print('Name the events of the "*" handler too, with client.require(events=[...]).')
    return 0
