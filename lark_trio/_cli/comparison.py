"""For ``lark-trio doctor``: what a bot needs, against what the API says that its app has."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from .._api.paths import fill, with_query
from .._api.scopes import SCOPE_MISSING
from .._api.transport import Transport
from .._base.errors import LarkError
from .._base.json import Object, as_list, as_object, as_text
from .._bot.routing.manifest import HEARING, lacking
from .._wire.needs import Needs
from . import console

_SELF_MANAGE = "application:application:self_manage"
_GRANTED = 1


class Outcome(NamedTuple):
    #: ``ok``, ``warn``, ``FAIL``, or ``skip`` where the API does not tell.
    verdict: str
    words: str
    link: str = ""


class Comparison:
    def __init__(self, transport: Transport, needs: Needs) -> None:
        self._transport = transport
        self._needs = needs
        self._app = transport.settings.domain, transport.settings.app_id

    async def scopes(self) -> Outcome:
        own, users = self._needs.scopes, self._needs.user_scopes
        if not own | users:
            return Outcome("ok", "the bot needs none")
        try:
            listed = _list_in(await self._get("/application/v6/scopes"), "scopes")
        except LarkError as error:
            link = console.scopes_page(*self._app, sorted(own | users))
            return _untold(str(error), own | users, link)

        def granted(kind: str) -> frozenset[str]:
            """The documentation has no ``scope_type``, so a scope without one counts as both."""
            return frozenset(
                as_text(scope.get("scope_name"))
                for scope in map(as_object, listed)
                if scope.get("grant_status") == _GRANTED and scope.get("scope_type") in (kind, None)
            )

        missing, of_users = lacking(own, granted("tenant")), lacking(users, granted("user"))
        if not (missing or of_users):
            return Outcome("ok", f"the app has all {len(own) + len(users)} that the bot needs")
        link = console.scopes_page(*self._app, sorted({*missing, *of_users}))
        if not of_users and len(missing) == 1 and missing[0] in HEARING and HEARING.keys() <= own:
            return Outcome("warn", f"with no {missing[0]}, it gets no {HEARING[missing[0]]}", link)
        names = ", ".join([*missing, *(f"{scope} (for users)" for scope in of_users)])
        return Outcome("FAIL", f"grant {names}, and publish a version", link)

    async def events(self) -> Outcome:
        return await self._subscriptions(self._needs.events, self._published_events)

    async def callbacks(self) -> Outcome:
        return await self._subscriptions(self._needs.callbacks, self._subscribed_callbacks)

    async def _subscriptions(
        self, wanted: frozenset[str], look_up: Callable[[], Awaitable[list[object]]]
    ) -> Outcome:
        if not wanted:
            return Outcome("ok", "the bot needs none")
        link = console.events_page(*self._app)
        try:
            missing = ", ".join(sorted(wanted - set(map(as_text, await look_up()))))
        except LarkError as error:
            shut = error.code == SCOPE_MISSING
            why = f"the API tells them only with {_SELF_MANAGE}" if shut else str(error)
            return _untold(why, wanted, link)
        if missing:
            return Outcome("FAIL", f"subscribe to {missing}, and publish a version", link)
        return Outcome("ok", f"the app subscribes to all {len(wanted)} that the bot needs")

    async def _published_events(self) -> list[object]:
        if not (version := as_text((await self._application()).get("online_version_id"))):
            return []  # nothing is published yet
        ids = {"app_id": self._transport.settings.app_id, "version_id": version}
        path = fill("/application/v6/applications/{app_id}/app_versions/{version_id}", ids)
        found = as_object((await self._get(with_query(path, {"lang": "en_us"}))).get("app_version"))
        return [as_object(event).get("event_type") for event in _list_in(found, "event_infos")]

    async def _subscribed_callbacks(self) -> list[object]:
        app = await self._application()
        found = as_object(app.get("callback_info") or app.get("callback"))
        return _list_in(found, "subscribed_callbacks")

    async def _application(self) -> Object:
        return as_object((await self._get("/application/v6/applications/me?lang=en_us")).get("app"))

    async def _get(self, path: str) -> Object:
        return await self._transport.call("GET", path, safe=True)


def _list_in(answer: Object, name: str) -> list[object]:
    """A list that is left out is not known to be empty."""
    if not isinstance(answer.get(name), list):
        raise LarkError(f"the API's answer has no {name}")
    return list(as_list(answer[name]))


def _untold(why: str, wanted: frozenset[str], link: str) -> Outcome:
    return Outcome("skip", f"look for {', '.join(sorted(wanted))} yourself ({why})", link)
