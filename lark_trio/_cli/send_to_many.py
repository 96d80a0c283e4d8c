"""``lark-trio send --to-file``: a broadcast, its progress and its failures."""

from __future__ import annotations

import argparse
import secrets
import sys

from .._api import messages
from .._client.client import Client
from .._client.parts import parts_of
from .._content.writing import Content
from .._journal.effects import digest
from .recipients import Listing
from .terminal import printable

#: With no key, the same command goes on with an unfinished one that began this recently.
RESUMABLE = 12 * 3600


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


async def send_to_many(
    client: Client, listing: Listing, content: Content, args: argparse.Namespace
) -> int:
    """Returns the exit status."""
    from tqdm import tqdm

    parts, people, failures = parts_of(client), listing.recipients, list(listing.failures)
    parts.settings.require_credentials()
    for row in listing.headings:
        _tell(f"line {row.line} is taken for a heading: {', '.join(row.cells)[:80]!r}")
    unfinished = f"unfinished/{digest(*(await messages.draft(content)).identities)}"
    if (key := args.key) is None:
        key = secrets.token_hex(6)
        if not await parts.values.swap(unfinished, None, key.encode(), RESUMABLE):
            key = (await parts.values.get(unfinished) or key.encode()).decode()
            _tell("going on with an earlier send of this message, which was cut short")
    sent = 0
    async with client.api:
        with tqdm(total=len(people), unit="message", disable=None) as bar:
            async for result in client.api.broadcast(
                people, content, key=key, id_type=args.id_type
            ):
                if result.message is None:
                    failures.append(f"{result.to}: {result.error}")
                else:
                    sent += 1
                    bar.write(printable(f"{result.to}\t{result.message.message_id}"))
                bar.update()
    await parts.values.swap(unfinished, key.encode(), None)
    for failure in failures:
        _tell(failure)
    advice = f". To send only to those, run it again with --key {key}" if failures else ""
    _tell(f"{sent} sent, {len(failures)} failed{advice}")
    return 1 if failures else 0
