"""Creating an app: the user confirms on the platform's page, and we poll for the credentials."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from urllib.parse import urlencode

import trio

from .._base.errors import LarkError, NetworkError, quoted
from .._base.json import Object, as_list, as_text, load_object
from .._base.settings import FEISHU, LARK, USER_AGENT
from .._net.http import Http
from .._wire import registration
from .._wire.needs import Needs
from .._wire.registration import NewApp
from .auth.login import accounts_of
from .users.oauth import seconds

log = logging.getLogger("lark_trio.api")

_HEADERS = {"content-type": "application/x-www-form-urlencoded", "user-agent": USER_AGENT}
_TIMEOUT = 30.0


async def _post(http: Http, domain: str, fields: dict[str, str]) -> Object:
    """The answer, whatever its status below 500: a poll that must go on is an OAuth error."""
    host = accounts_of(domain)
    form = urlencode(fields).encode()
    response = await http.request("POST", host + registration.PATH, _HEADERS, form, _TIMEOUT)
    answer = load_object(response.body)
    if answer is None or response.status >= 500:
        raise NetworkError(f"{host} gave no usable answer (HTTP {response.status})")
    return answer


@dataclass(frozen=True)
class Registration:
    """One offer to create an app."""

    #: For the user to open.
    link: str = field(repr=False)
    lifetime: float
    _http: Http
    _domain: str
    _device_code: str = field(repr=False)
    _interval: float

    @classmethod
    async def begin(cls, http: Http, domain: str, needs: Needs) -> Registration:
        """As in the official SDKs, Lark's users begin on Feishu too, and the poll tells which."""
        domain = FEISHU if domain == LARK else domain
        answer = await _post(http, domain, {"action": "init"})
        if "client_secret" in as_list(answer.get("supported_auth_methods")):
            answer = await _post(http, domain, registration.BEGIN)
        page, code = (as_text(answer.get(n)) for n in ("verification_uri_complete", "device_code"))
        if not code or not page.startswith(("https://", "http://")):
            words = quoted(answer.get("error_description") or answer.get("msg") or "no link came")
            raise LarkError(f"{accounts_of(domain)} does not offer to create an app ({words})")
        link, lifetime = registration.link_for(page, needs), seconds(answer.get("expires_in"), 600)
        return cls(link, lifetime, http, domain, code, seconds(answer.get("interval"), 5))

    async def app(self) -> NewApp:
        """Wait for the user. It survives a poll that fails, and never cuts one short."""
        domain, interval = self._domain, self._interval
        fields = {"action": "poll", "device_code": self._device_code}
        end = trio.current_time() + self.lifetime
        while trio.current_time() < end:
            await trio.sleep(interval)
            try:
                answer = await _post(self._http, domain, fields)
            except NetworkError as error:
                log.warning("still waiting for the app, despite this: %s", error)
                continue
            moved = domain == FEISHU and registration.is_lark(answer)
            domain = LARK if moved else domain
            if app := registration.app_in(answer, domain):
                return app
            if not moved:
                interval += registration.extra_wait(answer, self._device_code)
        raise LarkError(registration.EXPIRED)
