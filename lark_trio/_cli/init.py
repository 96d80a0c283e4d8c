"""``lark-trio init``: a small project, and an app for it."""

from __future__ import annotations

import argparse
import io
import os
import shlex
import sys
import tempfile
from contextlib import aclosing, suppress
from fnmatch import fnmatchcase
from pathlib import Path

import trio

from .._api.registration import Registration
from .._base.env import VARIABLES, load_env_file, read_env_file
from .._base.errors import ConfigError, LarkError
from .._base.settings import FEISHU, LARK, parse_domain
from .._bot.routing.manifest import manifest_of
from .._client.client import Client
from .._client.parts import parts_of
from .._net.dial import Dialer
from .._net.http import Http
from .._wire.needs import Needs
from .._wire.registration import NewApp
from . import console, starter, starter_agent
from .bots import load_handlers
from .manifest import listing
from .prompts import ask, typed_lines
from .starter import Project
from .terminal import printable

_NEXT = {
    "lark-trio chat bot:client --reload": "talk to the bot here, with no account",
    "pytest": "run its test, after `pip install pytest`",
    "lark-trio manifest bot:client": "list what its app needs",
    "lark-trio doctor bot:client": "check the credentials and the app",
    "lark-trio run bot:client --reload": "serve it",
}
_FOR_AGENT = {"pip install openai": "then set MODEL_URL, MODEL_NAME and MODEL_KEY in .env"}
_BY_HAND = "Run `lark-trio init` there again, or make an app at {}/app and fill in .env."


def _create(name: str, text: str, mode: int = 0o666) -> None:
    try:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        print(f"kept   {name}, which was there already")
        return
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    print(f"wrote  {name}")


def _is_ignored(pattern: str, rules: list[str]) -> bool:
    """As in git, the last rule that fits decides."""
    fitting = [rule for rule in rules if fnmatchcase(pattern, rule.removeprefix("!"))]
    return bool(fitting) and not fitting[-1].startswith("!")


def _complete_gitignore() -> None:
    file = Path(".gitignore")
    if file.is_symlink():
        print(f"git reads no .gitignore that is a link: have it ignore {' '.join(starter.PRIVATE)}")
        return
    before = file.read_text("utf-8-sig", "replace")
    rules = [line.rstrip(" ") for line in before.splitlines()]
    if missing := [pattern for pattern in starter.PRIVATE if not _is_ignored(pattern, rules)]:
        with file.open("a", encoding="utf-8") as end:
            end.write("\n".join(["", "# lark-trio's credentials and inbox", *missing, ""]))
        print(f"added  {' '.join(missing)} to .gitignore")


def _may_configure_pytest(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in starter.PYTEST_READS)


def _write_project(project: Project, domain: str) -> None:
    for name, text in project.files.items():
        _create(name, text)
    here = Path.cwd()
    if not _may_configure_pytest(here) and any(map(_may_configure_pytest, here.parents)):
        _create("pytest.ini", starter.PYTEST_INI)
    _complete_gitignore()
    _create(".env", starter.env_file(project, domain), 0o600)


def _save(project: Project, app: NewApp, blanks: list[str]) -> str:
    """The file that now holds the credentials. It is ``.env`` only if that was one of `blanks`."""
    for folder in (".", None):  # or else the system's temporary one
        with suppress(OSError):
            descriptor, path = tempfile.mkstemp(prefix=".env.new-", dir=folder)
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(starter.env_file(project, app.domain, app.app_id, app.secret))
            break
    else:
        page = console.app_page(app.domain, app.app_id)
        raise LarkError(f"the app exists, but no file can be written: copy its secret from {page}")
    with suppress(OSError, UnicodeError):
        if not Path(".env").is_symlink() and Path(".env").read_text("utf-8") in blanks:
            os.replace(path, ".env")
            return ".env"
    return path


def _draw(link: str) -> None:
    import segno

    drawn = io.StringIO()
    segno.make_qr(link, error="L").terminal(drawn, border=2, compact=True)
    for row in drawn.getvalue().splitlines():
        print(f"\x1b[97;40m{row}\x1b[0m")  # white on black, whatever the terminal's colours


async def _create_app(project: Project, domain: str, needs: Needs) -> None:
    async with aclosing(
        Http(Dialer(parts_of(Client("", domain=domain, inbox="memory")).settings))
    ) as http:
        offer = await Registration.begin(http, domain, needs)
        print(f"\nThe app will ask for:\n{listing(needs)}\n")
        _draw(offer.link)
        print(f"\nScan this with Feishu or Lark within {offer.lifetime / 60:.0f} minutes, or open:")
        print(printable(offer.link), flush=True)
        app = await offer.app()
        blanks = [starter.env_file(project, each) for each in (domain, FEISHU, LARK)]
        path = _save(project, app, blanks)
    print(printable(f"\nCreated the app {app.app_id}. Its credentials are in {path}"))
    if path != ".env":
        print("Your .env is as it was. Copy them there, or name that file with --env-file.")
    print("If the running bot hears nothing, choose the long connection at")
    print(console.events_page(app.domain, app.app_id))


async def _wants_app(has_one: bool) -> bool | None:
    question = "There is an app in .env. Create another" if has_one else "Create the bot's app now"
    async with aclosing(typed_lines()) as lines:
        return await ask(lines, f"\n{question}, by QR code?", default=not has_one)


def _needs() -> Needs:
    """The agent cannot be imported until `openai` is installed."""
    with suppress(OSError, UnicodeError):
        if Path("bot.py").read_text("utf-8") == starter.AGENT.bot:
            return starter_agent.needs()
    return manifest_of(load_handlers("bot"))


def _offer_app(project: Project, domain: str, has_one: bool) -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty() and trio.run(_wants_app, has_one)):
        return False
    sys.dont_write_bytecode = True
    try:
        load_env_file()  # for a bot.py that was there already
        trio.run(_create_app, project, domain, _needs())
    except LarkError as error:
        raise LarkError(f"{error}. The project is written. {_BY_HAND.format(domain)}") from None
    return True


def main(args: argparse.Namespace) -> int:
    folder, started_in = os.path.expanduser(args.folder or "."), os.getcwd()
    plain = starter.ON_ASYNCIO if args.asyncio else starter.ON_TRIO
    project = starter.AGENT if args.agent else plain
    named = args.domain or os.environ.get(VARIABLES["domain"], "").strip()
    domain = parse_domain(named) if named else ""
    try:
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
        saved = read_env_file()
        domain = domain or parse_domain(saved.get(VARIABLES["domain"]) or "feishu")
        if "MODEL_URL" in saved and not args.asyncio:  # it is run again, for an agent's app
            project = starter.AGENT
        _write_project(project, domain)
    except OSError as error:
        raise ConfigError(
            f"cannot write a project in {folder} ({error.strerror}): name another directory"
        ) from None
    has_app = bool(saved.get(VARIABLES["app_id"]))
    is_overruled = bool(os.environ.get(VARIABLES["app_id"]))
    created = not args.no_app and _offer_app(project, domain, has_app)
    if created and is_overruled:
        print("Unset LARK_APP_ID and LARK_APP_SECRET in your shell, as they name another app.")
    print("\nNext:")
    if os.getcwd() != started_in:
        print(printable(f"  cd {shlex.quote(folder)}"))
    for command, purpose in ((_FOR_AGENT if args.agent else {}) | _NEXT).items():
        print(f"  {command:<37}# {purpose}")
    if not (created or has_app):
        print(f"The last two need an app. {_BY_HAND.format(domain)}")
    return 0
