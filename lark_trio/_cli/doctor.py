"""``lark-trio doctor``: each step of connecting, short of the long connection itself."""

from __future__ import annotations

import argparse
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from .._api.transport import Transport
from .._base.errors import ConfigError, LarkError, LoginError, NetworkError, WrongDomainError
from .._base.host import Host
from .._base.secret_file import SecretFile
from .._base.settings import Settings
from .._base.stats import ApiCounters
from .._base.status import LiveStatus
from .._bot.routing.manifest import manifest_of
from .._client.client import Client
from .._client.parts import parts_of
from .._net.dial import Dialer, close, resolve
from .._sources.link.discovery import discover
from .._sources.link.options import LinkOptions
from .._store.values import StoredValues
from .._wire.endpoint import Endpoint
from .._wire.needs import Needs
from .bots import load
from .comparison import Comparison, Outcome
from .terminal import printable


class _Checks:
    """Each step returns what it found, or raises an error that says how to fix it."""

    _endpoint: Endpoint

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dialer = Dialer(settings)
        self.transport = Transport(
            settings, Host(), ApiCounters(), StoredValues(lambda: settings), LiveStatus()
        )
        url = urlsplit(settings.domain)
        self._secure = url.scheme == "https"
        self._host, self._port = url.hostname or "", url.port or (443 if self._secure else 80)

    async def settings(self) -> str:
        self._settings.require_credentials()
        await self.transport.login.secret.get()
        self._proxy = self._dialer.proxy_for(self._host, self._port, self._secure)
        return f"app {self._settings.app_id} at {self._settings.domain}"

    async def dns(self) -> str:
        host = self._proxy.host if self._proxy else self._host  # a proxy resolves the rest
        return f"{host} is {', '.join((await resolve(host, self._port))[:3])}"

    async def proxy(self) -> str:
        await self._reach(self._host, self._port, self._secure, tls=False)
        return f"{self._proxy} reaches {self._host}" if self._proxy else "none; connected directly"

    async def tls(self) -> str:
        if not self._secure:
            return "not used: the domain is http://"
        await self._reach(self._host, self._port, True, tls=True)
        return f"the certificate of {self._host} is trusted"

    async def credentials(self) -> str:
        try:
            await self.transport.try_credentials()
        except LoginError:
            # An app on the other brand may look unknown here. Discovery tells the two apart.
            with suppress(NetworkError):
                try:
                    if not self._settings.store_app:
                        await self.brand()
                except WrongDomainError:
                    return "cannot be checked on this domain"
            raise
        if self._settings.store_app:
            return "the platform agreed to send an app_ticket"
        return "the platform gave a token"

    async def brand(self) -> str:
        timeout = self._settings.timing.connect_timeout
        secret = self.transport.login.secret
        self._endpoint, _ = await discover(self._settings, LinkOptions(), Host(), timeout, secret)
        return f"{self._settings.domain} offers this app a long connection"

    async def bot(self) -> str:
        fix = "add the Bot capability in the developer console, and publish a version"
        try:
            bot = await self.transport.identify()
        except LarkError as error:
            raise LarkError(f"{error}: {fix}") from None
        if not bot.get("open_id"):
            raise LarkError(f"the app has no bot: {fix}")
        return f"{bot.get('app_name')} ({bot['open_id']})"

    async def gateway(self) -> str:
        gateway = self._endpoint
        await self._reach(gateway.host, gateway.port, gateway.secure, tls=gateway.secure)
        return f"{gateway.authority} is reachable; no long connection was opened"

    async def _reach(self, host: str, port: int, secure: bool, tls: bool) -> None:
        try:
            stream = await self._dialer.connect(host, port, secure)
        except NetworkError as error:
            if self._dialer.proxy_for(host, port, secure):
                raise
            raise NetworkError(f"{error}: allow it in the firewall, or set HTTPS_PROXY") from None
        await close(await self._dialer.start_tls(stream, host) if tls else stream)


async def _compare(comparison: Comparison, timeout: float) -> bool:
    """False if the app surely lacks something. It shows all of that, for one console visit."""
    verdicts = []
    for step in (comparison.scopes, comparison.events, comparison.callbacks):
        outcome = Outcome("skip", f"no answer in {timeout:g} s")
        with trio.move_on_after(timeout):
            outcome = await step()
        link = outcome.link and f"\n{'':18}{outcome.link}"
        print(
            printable(f"{outcome.verdict:<6}{step.__name__:<12}{outcome.words}{link}"), flush=True
        )
        verdicts.append(outcome.verdict)
    return "FAIL" not in verdicts


async def _doctor(settings: Settings, needs: Needs | None) -> int:
    checks = _Checks(settings)
    steps = ["settings", "dns", "proxy", "tls", "credentials"]
    if settings.store_app:
        last_word = "set the request URL of this store app's webhook, and subscribe to them"
    else:
        steps += ["brand", "bot", "gateway"]
        last_word = "choose the long connection and subscribe to them"
    timeout = 1.5 * settings.timing.connect_timeout
    async with checks.transport.open():
        for step in steps:
            problem = f"no answer in {timeout:g} s: check the firewall and HTTPS_PROXY"
            with trio.move_on_after(timeout):
                try:
                    print(printable(f"ok    {step:<12}{await getattr(checks, step)()}"), flush=True)
                    continue
                except LarkError as error:
                    problem = str(error)
            print(printable(f"FAIL  {step:<12}{problem}"))
            return 1
        fine = True
        if needs is not None and settings.store_app:
            print(f"skip  {'manifest':<12}the API tells of a store app only within a tenant")
        elif needs is not None:
            fine = await _compare(Comparison(checks.transport, needs), timeout)
    print(f"If no events come: in the console, {last_word}.")
    return 0 if fine else 1


def main(args: argparse.Namespace) -> int:
    client = load(args.target) if args.target else Client.from_env(inbox="memory")
    parts_of(client).use_inbox("memory")  # a check leaves no file, and touches no real one
    settings = parts_of(client).settings
    provider = settings.assertion or settings.secret_provider
    if provider and not isinstance(provider, SecretFile) and not isinstance(client, Client):
        what = "assertion" if settings.assertion else "secret"
        raise ConfigError(f"doctor runs on Trio, so it cannot call an aio client's {what} provider")
    return trio.run(_doctor, settings, manifest_of(client) if args.target else None)
