"""``lark-trio selfcheck``: try our assumptions with a user's own app, and report what held."""

from __future__ import annotations

import argparse
import platform
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

import trio

from .._api import messages
from .._api.scopes import SCOPE_MISSING
from .._base.errors import ApiError, ConfigError, LarkError
from .._base.settings import FEISHU, LARK
from .._base.tasks import open_nursery
from .._base.version import __version__
from .._client.client import Client
from .._client.parts import parts_of
from .probes import BURST, PROBES
from .prompts import ask, typed_lines
from .terminal import printable
from .trial import Failed, Skipped, Trial

_NOTICE = """\
This sends up to 22 messages as the app {app} to {chat}, where all members will see them:
short texts, four cards, a blue square, and a burst of {burst} that meets the chat's rate limit.
Each text begins with "selfcheck" and mentions no person. It asks what you see, and then recalls
them all. If you forward the square when it asks, it reads the chat's last five messages to find it.
The report stays on this machine, and holds no secret, id or text of yours."""
_UNTRIED = (
    "Not tried, as it takes hours: whether time with no connection uses up an event's retries."
)


class _Finding(NamedTuple):
    verdict: str
    claim: str
    #: Our own words and the platform's numbers, as its words may hold an id.
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict:<6}{self.claim}: {self.detail}"


async def _try(probe: Callable[[Trial], Awaitable[str]], claim: str, trial: Trial) -> _Finding:
    try:
        return _Finding("ok", claim, await probe(trial))
    except Failed as failure:
        return _Finding("FAIL", claim, str(failure))
    except Skipped as reason:
        return _Finding("skip", claim, str(reason))
    except LarkError as error:
        print(printable(f"      {error}"))
        if error.code == SCOPE_MISSING:
            return _Finding("skip", claim, "the app lacks a scope")
        status = f", HTTP {error.status}" if isinstance(error, ApiError) else ""
        code = f", code {error.code}" if error.code else ""
        return _Finding("FAIL", claim, f"{type(error).__name__}{code}{status}")


async def _cancel_on_signal(signals: AsyncIterator[int], scope: trio.CancelScope) -> None:
    await anext(signals)
    print("\nStopping, once the messages are recalled.")
    scope.cancel()


async def _run(trial: Trial) -> tuple[list[_Finding], bool]:
    """The findings, and whether a signal cut them short. Either way the messages are recalled."""
    findings: list[_Finding] = []
    probing = trio.CancelScope()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trial.client.api, open_nursery() as nursery:
            nursery.start_soon(_cancel_on_signal, signals, probing)
            try:
                with probing:
                    await trial.send("selfcheck begins")  # a wrong chat or secret ends it here
                    for probe, claim in PROBES.items():
                        findings.append(await _try(probe, claim, trial))
                        print(findings[-1], flush=True)
            finally:
                count = len(trial.sent)
                await trial.recall_all()
            nursery.cancel_scope.cancel()
    findings += [_Finding("skip", c, "interrupted") for c in [*PROBES.values()][len(findings) :]]
    verdict, recalled = "FAIL" if trial.sent else "ok", f"{count - len(trial.sent)} of {count}"
    findings.append(_Finding(verdict, "The bot can recall its messages", recalled))
    return findings, probing.cancelled_caught


def _report(findings: list[_Finding], domain: str) -> str:
    where = {FEISHU: "Feishu", LARK: "Lark"}.get(domain, "a domain other than Feishu's or Lark's")
    versions = f"lark-trio {__version__}, Python {platform.python_version()}, {platform.system()}"
    heading = f"selfcheck on {where}, {time.strftime('%Y-%m-%d')}: {versions}"
    return "\n".join([heading, *map(str, findings), _UNTRIED, ""])


async def _selfcheck(client: Client, chat: str, to: messages.Destination, path: str) -> int:
    print(printable(_NOTICE.format(app=client.app_id, chat=chat, burst=BURST)))
    async with aclosing(typed_lines()) as lines:
        if not await ask(lines, "Go on?", default=False):
            print("Nothing was sent.")
            return 1
        findings, interrupted = await _run(Trial(client, to, lines))
    report = _report(findings, parts_of(client).settings.domain)
    print(f"\n{report}")
    try:
        async with await trio.open_file(path, "x", encoding="utf-8") as file:
            await file.write(report)
    except OSError as error:
        raise LarkError(f"cannot write {path} ({error.strerror}): copy the report above") from None
    print(printable(f"The report is in {path}"))
    return 130 if interrupted else int(any(finding.verdict == "FAIL" for finding in findings))


def main(args: argparse.Namespace) -> int:
    chat = args.chat.strip()
    try:
        to = messages.to_receiver(chat, None)
    except ValueError:
        raise ConfigError(
            f"--chat takes a chat id (oc_...), an open id (ou_...) or an email, not {chat!r}"
        ) from None
    client = Client.from_env(inbox="memory")
    parts_of(client).settings.require_credentials()
    path = args.report or time.strftime("selfcheck-%Y%m%d-%H%M%S.txt")
    return trio.run(_selfcheck, client, chat, to, path)
